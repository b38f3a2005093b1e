// Not a module, so that it runs before the first paint.
{
  const root = document.documentElement;
  root.dataset.theme = localStorage.getItem("theme") ?? "";
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (root.dataset.theme || (systemIsDark.matches && "dark")) === "dark";
  addEventListener("DOMContentLoaded", () => {
    const button = document.getElementById("theme");
    const label = () => (button.textContent = isDark() ? "Light" : "Dark");
    label();
    systemIsDark.addEventListener("change", label);
    button.addEventListener("click", () => {
      localStorage.setItem("theme", (root.dataset.theme = isDark() ? "light" : "dark"));
      label();
    });
  });
}
