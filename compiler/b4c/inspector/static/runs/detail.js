// The open run.
import { badge, byId, code, h, json, notice } from "../dom.js";
import { patch } from "../patch.js";
import { count, duration, moment, ownerName } from "../text.js";
import { cost, isUnderWay, statusBadge, tokens } from "./format.js";
import { saveAsTest } from "./saving.js";
import { waterfall } from "./waterfall.js";

function facts(run) {
  const entries = [
    ["Started", moment(run.created_at)],
    ["Took", duration(run.duration_ms)],
    ["Tokens", tokens(run.usage)],
    ["Cost", run.usage.cost_usd == null ? "Unknown: a call has no price" : cost(run.usage)],
    ["Owner", run.owner && ownerName(run.owner)],
    ["Run", code(run.run_id)],
    ["Thread", code(run.thread_id)],
  ];
  return h("dl", {}, entries.filter(([, value]) => value).map(([name, value]) => h("div", {}, h("dt", { class: "label" }, name), h("dd", {}, value))));
}

const actions = ({ id, thread, isOver }) =>
  h(
    "div",
    { class: "row" },
    h("button", { type: "button", disabled: !isOver, onclick: () => saveAsTest(id) }, "Save as test"),
    h("a", { href: `/?${new URLSearchParams({ thread })}` }, "Open the thread in chat"),
  );

const content = ([name, value]) => h("details", {}, h("summary", {}, name), json(value));

/** With neither `run` nor `problem`, it is loading. */
export function drawDetail(run, problem, close) {
  const header = (about) =>
    h(
      "header",
      { class: "row" },
      h("h2", {}, about?.route ?? "Run"),
      about && statusBadge(about),
      about?.background ? badge("Background") : null,
      h("button", { type: "button", class: "quiet", onclick: close }, "Close"),
    );
  const { steps = [], input, output, ...summary } = run ?? {};
  const { whole, parts } = waterfall({ ...summary, steps });
  const scale = (end) => h("div", { class: "row scale" }, h("h3", {}, "Steps"), h("small", { class: "muted" }, steps.length ? `0 to ${duration(end)}` : "None are recorded"));
  patch(byId("detail"), [
    ["header", run && { route: run.route, status: run.status, outcome: run.outcome, background: run.background }, header],
    problem && ["problem", problem, () => notice("bad", "The run cannot be read", problem)],
    ...(run
      ? [
          ["actions", { id: run.run_id, thread: run.thread_id, isOver: !isUnderWay(run) }, actions],
          run.error && ["error", run.error, (text) => notice("bad", "The run failed", text)],
          ["facts", summary, facts],
          ["scale", steps.length && whole, scale],
          ["steps", run.run_id, () => h("ol", { id: "steps" })],
          run.steps_omitted && ["omitted", run.steps_omitted, (more) => h("div", { class: "muted" }, `The record leaves out ${count(more, "more step")}. The tokens and the cost include them.`)],
          input != null && ["input", [run.first_message == null ? "Input" : "Input, apart from its messages", input], content],
          output != null && ["output", ["Output", output], content],
        ]
      : []),
  ]);
  if (run) patch(byId("steps"), parts);
}
