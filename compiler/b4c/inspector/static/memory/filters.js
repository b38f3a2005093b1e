// The filters, each choice with its count.

import { h } from "../dom.js";
import { number } from "../text.js";
import { patch } from "../patch.js";

const CHOICES = {
  status: ["candidate", "active", "superseded"],
  kind: ["semantic", "episodic", "procedural", "reflection"],
  source: ["run", "user", "tool", "eval", "human"],
};

export function drawFilters(counts, chosen, choose) {
  for (const name of [...Object.keys(CHOICES), "namespace"]) {
    const entries = CHOICES[name]?.map((value) => [value, counts[name][value] ?? 0]) ?? counts.namespace;
    const button = ({ value, size, on }) =>
      h(
        "button",
        { type: "button", class: size ? "facet" : "facet muted", "aria-pressed": String(on), onclick: () => choose({ [name]: on ? "" : value }) },
        h("span", {}, value),
        " ",
        h("span", { class: "muted" }, number(size)),
      );
    const parts = entries.map(([value, size]) => [`=${value}`, { value, size, on: chosen[name] === value }, button]);
    if (name === "namespace" && (counts.moreNamespaces || !entries.length)) {
      const text = entries.length ? `${number(counts.moreNamespaces)} more. Type to find one.` : "None found.";
      parts.push(["more", text, () => h("p", { class: "muted small" }, text)]);
    }
    patch(document.getElementById(`facet-${name}`), parts);
  }
}
