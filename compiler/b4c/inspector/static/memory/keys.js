// `/` searches, the arrows or j and k move through the records, Enter opens one, and Escape closes it.

const STEPS = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

export function listenToKeys({ search, allRows, openRow, resumeRow, close }) {
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || document.querySelector("dialog")) return;
    if (target.matches("input[type=search], select") && !(target === search && key === "ArrowDown")) return;
    if (key === "Escape") return close();
    if (key === "/") {
      event.preventDefault();
      search.select();
      search.focus();
    } else if (key in STEPS && !(key.startsWith("Arrow") && target.closest("aside"))) {
      event.preventDefault();
      const all = allRows();
      const from = all.includes(target) ? target : openRow();
      (target === search ? all[0] : from ? all[all.indexOf(from) + STEPS[key]] : resumeRow())?.focus();
    }
  });
}
