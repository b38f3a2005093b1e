// The three ways to list records, as parts for `patch`.

import { badge, h } from "../dom.js";
import { duration } from "../text.js";
import { clock, day, happened, isExpired, moment, toned } from "./format.js";

const button = (record, kind, ...children) => h("button", { type: "button", class: `record ${kind}`, "data-id": record.id }, children);
const content = (record) => h("span", { class: "content" }, record.content.slice(0, 600));
const heading = (key, text, kind) => [key, text, () => h("h2", { class: `group ${kind}` }, text)];

const row = ({ record, rank, expired }) =>
  button(
    record,
    "listed",
    content(record),
    h(
      "span",
      { class: "facts muted" },
      rank ? badge(`#${rank}`, "accent") : null,
      toned(record.status),
      expired && badge("expired", "bad"),
      h("span", {}, record.kind),
      h("code", { class: "clip" }, rank ? "" : record.namespace),
      h("time", { datetime: record.updatedAt }, moment(record.updatedAt)),
    ),
  );

function episode(record) {
  const { outcome, durationMs } = record.data;
  const isRun = record.source.type === "run" && ["ok", "error"].includes(outcome);
  return button(
    record,
    "episode",
    h("time", { class: "muted", datetime: happened(record) }, clock(happened(record))),
    h("span", {}, toned(isRun ? outcome : "authored")),
    content(record),
    h("span", { class: "muted" }, isRun ? duration(durationMs) : ""),
  );
}

const part = (record, rank) => [`=${record.id}`, { record, rank, expired: isExpired(record) }, row];

export const listed = (records) => records.map((record) => part(record));

export const ranked = (groups) =>
  groups.flatMap(({ namespace, records }) => [
    heading(`in ${namespace}`, namespace, "mono"),
    ...records.map((record, at) => part(record, at + 1)),
  ]);

export function timeline(records) {
  const newestFirst = records.toSorted((one, other) => happened(other).localeCompare(happened(one)));
  return [...Map.groupBy(newestFirst, (record) => day(happened(record)))].flatMap(([name, episodes]) => [
    heading(`on ${name}`, name, ""),
    ...episodes.map((record) => [`episode ${record.id}`, record, episode]),
  ]);
}
