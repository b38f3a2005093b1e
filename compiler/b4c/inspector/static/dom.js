// Building the page. A string always becomes a text node, never markup.

/** `h("button", {class: "primary", onclick}, "Send")`. A child or attribute that is null or false is left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const byId = (id) => document.getElementById(id);

export const code = (text) => h("code", {}, text);

export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

export const json = (value) => h("pre", { tabindex: 0 }, JSON.stringify(value, null, 2));

export const empty = (title, ...advice) => h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, advice));

export const notice = (tone, title, ...advice) =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, h("strong", {}, title), advice);

/** Whether the person agrees. Escape declines. */
export function confirmed(title, text, action) {
  const buttons = h(
    "form",
    { method: "dialog", class: "row end" },
    h("button", { value: "", autofocus: true }, "Cancel"),
    h("button", { value: "yes", class: "danger" }, action),
  );
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), h("p", {}, text), buttons);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}
