// Redrawing in place, so that a refresh keeps the focus, the scroll position and selected text.

const drawn = new WeakMap();

/** `parts` are `[key, data, make]`. An element is made again only if its data has changed. */
export function patch(parent, parts) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  const focused = [...before].find(([, { element }]) => element.contains(document.activeElement))?.[0];
  for (const [key, data, make] of parts.filter(Boolean)) {
    const text = JSON.stringify(data);
    const old = before.get(key);
    after.set(key, old && old.text === text ? old : { text, element: make(data) });
  }
  for (const [key, old] of before) if (after.get(key) !== old) old.element.remove();
  let place = parent.firstChild;
  for (const { element } of after.values()) {
    if (element === place) place = place.nextSibling;
    else parent.insertBefore(element, place);
  }
  drawn.set(parent, after);
  if (focused !== undefined && !parent.contains(document.activeElement)) after.get(focused)?.element.focus({ preventScroll: true });
}
