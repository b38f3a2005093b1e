// A run's steps on one time line, each below the step that it ran in.
import { badge, h } from "../dom.js";
import { count, duration } from "../text.js";
import { cost, statusBadge, statusOf, tokens } from "./format.js";

/** Each step with its depth, in the order to draw them. A step whose parent was not kept is at the top. */
function nested(steps) {
  const ids = new Set(steps.map((step) => step.id));
  const children = Map.groupBy(steps, (step) => (ids.has(step.parent) ? step.parent : null));
  const below = (parent, depth) => (children.get(parent) ?? []).flatMap((step) => [{ step, depth }, ...below(step.id, depth + 1)]);
  return below(null, 0);
}

function row({ step, depth, start, length, whole }) {
  const bar = h("i", { class: step.status === "success" ? step.kind : statusOf(step)[1] });
  bar.style.left = `min(${(100 * start) / whole}%, 100% - 3px)`;
  bar.style.width = `${(100 * length) / whole}%`;
  const usage = step.usage && (step.kind === "model" || step.usage.input_tokens > 0) ? step.usage : null;
  const about = h(
    "div",
    { class: "about" },
    h("div", { class: "row" }, h("span", { class: "label" }, step.kind), h("code", {}, step.name), step.status !== "success" && statusBadge(step), step.attempts > 1 && badge(count(step.attempts, "attempt"), "warn")),
    usage && h("small", { class: "muted" }, `${tokens(usage)} · ${cost(usage)}`),
  );
  const error = step.error ? h("div", { class: "error" }, step.error) : null;
  for (const each of [about, error]) each?.style.setProperty("--depth", Math.min(depth, 6));
  const when = `Starts at ${duration(start)}`;
  return h(
    "li",
    { class: "step", "aria-level": depth + 1 },
    about,
    h("div", { class: "track", role: "img", title: when, "aria-label": when }, bar),
    h("small", { class: "muted time" }, duration(step.duration_ms)),
    error,
  );
}

/** The parts of the list, for `patch`, and the time that they span. */
export function waterfall(run) {
  const starts = run.steps.map((step) => Date.parse(step.started_at));
  const first = starts.reduce((a, b) => Math.min(a, b), Infinity);
  const now = run.status === "running" ? Date.now() : Date.parse(run.updated_at);
  const placed = nested(run.steps).map(({ step, depth }) => {
    const began = Date.parse(step.started_at);
    return { step, depth, start: began - first, length: step.duration_ms ?? Math.max(0, now - began) };
  });
  const whole = placed.reduce((end, each) => Math.max(end, each.start + each.length), 1);
  return { whole, parts: placed.map((each) => [each.step.id, { ...each, whole }, row]) };
}
