// The app as a whole: its diagnostics, and the targets that can serve it.

import { badge, h, notice } from "../dom.js";
import { count } from "../text.js";
import { link, place, prose, section, sentence } from "./parts.js";

const isError = (each) => each.severity === "error";
const errorsFirst = (diagnostics) => diagnostics.toSorted((a, b) => isError(b) - isError(a));

export function drawDiagnostic(found) {
  const [before, fault, after] = found.excerpt ?? [];
  const tone = isError(found) ? "bad" : "warn";
  return h(
    "article",
    { class: `diagnostic ${tone}` },
    h("div", { class: "row" }, badge(`${found.severity} ${found.code}`, tone), place(found.source)),
    h("p", {}, sentence(found.message)),
    found.excerpt && h("pre", {}, before, h("mark", {}, fault), after),
    h("p", { class: "muted" }, prose(found.hint)),
  );
}

export function drawBanner(app) {
  const errors = app.diagnostics.filter(isError).length;
  if (!errors) return null;
  const more = link({}, { "data-shows": "detail" }, "See the diagnostics");
  return notice("bad", `The app has ${count(errors, "error")}`, "What does not compile is missing from this picture. ", more);
}

function drawTarget(target, isBroken) {
  const found = errorsFirst(target.diagnostics);
  const summary = target.serves ? count(found.length, "warning") : `Why not: ${count(found.filter(isError).length, "reason")}`;
  const verdict = !target.serves ? badge("cannot serve it", "bad") : isBroken ? badge("once the errors are fixed") : badge("can serve it", "good");
  return h(
    "div",
    { class: "target card part" },
    h("div", { class: "row" }, h("strong", {}, target.name), target.chosen && h("span", { class: "muted" }, "built by default"), verdict),
    found.length > 0 && h("details", { "data-key": target.name }, h("summary", {}, summary), found.map(drawDiagnostic)),
  );
}

export function drawHealth(app) {
  // One target's objection does not stop another.
  const objections = new Set(app.targets.flatMap((each) => each.diagnostics).map((each) => JSON.stringify(each)));
  const isBroken = app.fails_to_start || app.diagnostics.some((each) => isError(each) && !objections.has(JSON.stringify(each)));
  const sorted = errorsFirst(app.diagnostics);
  const verdict = app.fails_to_start ? notice("bad", "It compiles, but does not start") : notice("good", "No errors or warnings");
  return [
    h("h2", {}, "The app"),
    h("p", { class: "muted" }, "Select a route or a tool to see its details. This page follows the sources as you save them."),
    section("Diagnostics", sorted.length ? sorted.map(drawDiagnostic) : verdict),
    section("Targets", app.targets.toSorted((a, b) => b.chosen - a.chosen).map((each) => drawTarget(each, isBroken))),
  ];
}
