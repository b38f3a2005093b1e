// Cost and failures by day. The server sums them by UTC day.
import { h } from "../dom.js";
import { count, number } from "../text.js";
import { cost, dollars } from "./format.js";

const DAY = 86_400_000;
const DAYS = 30;

export const chartDays = () => Array.from({ length: DAYS }, (_, at) => new Date(Date.now() - (DAYS - 1 - at) * DAY).toISOString().slice(0, 10));

const dayName = (day) => new Date(day).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
const knownCost = (row) => row.cost_usd ?? row.known_cost_usd ?? 0;
const sum = (rows, read) => rows.reduce((total, row) => total + read(row), 0);

function bars(title, total, scale, rows, read, describe, isUnknown = () => false) {
  const most = Math.max(...rows.map(read));
  const tallest = rows.some(isUnknown) ? 75 : 100; // which leaves room for the hatching
  const columns = rows.map((row) => {
    const bar = read(row) > 0 && h("i");
    if (bar) bar.style.height = `${(tallest * read(row)) / most}%`;
    const label = `${dayName(row.key)}: ${describe(row)}`;
    return h("div", { class: isUnknown(row) ? "day unknown" : "day", role: "img", title: label, "aria-label": label, "aria-hidden": row.runs ? null : "true" }, bar);
  });
  return h(
    "figure",
    { class: title.toLowerCase() },
    h("figcaption", { class: "row" }, h("span", { class: "label" }, title), h("strong", {}, total), most > 0 && h("small", { class: "muted" }, "Peak: ", scale(most))),
    h("div", { class: "days" }, columns),
    h("small", { class: "row muted" }, h("span", {}, dayName(rows[0].key)), h("span", {}, dayName(rows.at(-1).key))),
  );
}

export function chart({ days, usage }) {
  const rows = days.map((key) => usage.find((each) => each.key === key) ?? { key, runs: 0, failed: 0, cost_usd: 0 });
  const isUnknown = (row) => row.cost_usd == null;
  const hasUnknown = rows.some(isUnknown);
  const total = cost({ [hasUnknown ? "known_cost_usd" : "cost_usd"]: sum(rows, knownCost) });
  const failures = ({ failed, runs }) => `${number(failed)} of ${count(runs, "run")}`;
  const failed = (row) => row.failed;
  return h(
    "div",
    { class: "charts" },
    bars("Cost", total, (most) => `${hasUnknown ? "at least " : ""}${dollars(most)}`, rows, knownCost, cost, isUnknown),
    bars("Failures", failures({ failed: sum(rows, failed), runs: sum(rows, (row) => row.runs) }), number, rows, failed, (row) => `${failures(row)} failed`),
    h("small", { class: "muted" }, `The last ${DAYS} days in UTC, whatever the filters.`, hasUnknown && " A hatched day used a model that has no price, so its cost is not known in full."),
  );
}
