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

function episode({ record, expired }) {
  const { outcome, durationMs } = record.data;
  const isRun = record.source.type === "run" && ["ok", "error"].includes(outcome);
  return button(
    record,
    `episode ${record.status}`,
    h("time", { class: "muted", datetime: happened(record) }, clock(happened(record))),
    h("span", {}, toned(isRun ? outcome : record.tags.includes("consolidated") ? "summary" : "authored")),
    content(record),
    h("span", { class: "facts muted" }, record.status !== "active" && toned(record.status), expired && badge("expired", "bad"), isRun && duration(durationMs)),
  );
}

const part = (record, rank) => [`=${record.id}`, { record, rank, expired: isExpired(record) }, row];

export const listed = (records) => records.map((record) => part(record));

/** A namespace can come twice: with its best records, and later with the rest. */
export const ranked = (records) =>
  records.flatMap((record, at) => [
    record.namespace !== records[at - 1]?.namespace && heading(`in ${record.namespace} from ${record.rank}`, record.namespace, "mono"),
    part(record, record.rank),
  ]);

export const timeline = (records) =>
  [...Map.groupBy(records, (record) => day(happened(record)))].flatMap(([name, episodes]) => [
    heading(`on ${name}`, name, ""),
    ...episodes.map((record) => [`episode ${record.id}`, { record, expired: isExpired(record) }, episode]),
  ]);
