// One record in full, with what can be done to it.

import { badge, empty, h, json, notice } from "../dom.js";
import { count } from "../text.js";
import { isExpired, moment, toned } from "./format.js";
import { patch } from "../patch.js";

const section = (title, ...children) => h("section", {}, h("h3", { class: "label" }, title), children);

function headerPart(on) {
  const close = h("button", { type: "button", class: "quiet", onclick: () => on.open("") }, "Close");
  return ["header", null, () => h("header", { class: "row" }, h("h2", {}, "Memory"), close)];
}

export const drawLoading = (panel, on) => patch(panel, [headerPart(on), ["loading", null, () => h("p", { class: "muted" }, "Loading…")]]);

/** `on` has `open(id)`, `approve(record, superseded)`, `reject(record)` and `forget(record)`. */
export function drawDetail(panel, { record, supersedes, supersededBy, approval }, on) {
  const link = ({ id, content }) =>
    content === undefined
      ? h("p", { class: "muted" }, h("code", {}, id), " has been deleted.")
      : h("button", { type: "button", class: "link", onclick: () => on.open(id) }, content.slice(0, 600));
  const header = headerPart(on);
  if (!record) return patch(panel, [header, ["gone", null, () => empty("This memory is gone", "It was rejected, forgotten or pruned.")]]);
  const { id, status, kind, tags } = record;
  const expired = isExpired(record);
  const labels = () => h("div", { class: "row" }, toned(status), expired && badge("expired", "bad"), badge(kind), tags.map((tag) => badge(`#${tag}`, "accent")));
  patch(panel, [
    header,
    ["labels", [status, kind, tags, expired], labels],
    ["content", record.content, (text) => h("p", { class: "whole" }, text)],
    status === "candidate" && ["effect", [approval], () => effect(approval, link)],
    ["actions", [id, status, approval], () => actions(record, approval, on)],
    supersededBy && ["newer", supersededBy, (newer) => section("Superseded by", link(newer))],
    supersedes.length > 0 && ["older", supersedes, (older) => section("Supersedes", older.map(link))],
    Object.keys(record.data).length > 0 && ["data", record.data, (data) => section("Data", json(data))],
    ["facts", record, facts],
  ]);
}

function effect(approval, link) {
  if (!approval) return notice("", "Approving may supersede a memory", "This server does not say which until it is done.");
  const { same, supersedes } = approval;
  if (supersedes.length) {
    const title = `Approving supersedes ${count(supersedes.length, "active record")}`;
    return notice("warn", title, supersedes.map(link), "What is superseded is kept, but no longer recalled.");
  }
  if (same) return notice("accent", "This is known already", link(same), "Approving keeps that record and deletes the candidate.");
  return notice("", "Waiting for review", "The agent recalls it only once it is approved. It supersedes nothing.");
}

function actions(record, approval, on) {
  const button = (text, kind, onclick) => h("button", { type: "button", class: kind, onclick }, text);
  if (record.status !== "candidate") return h("div", { class: "row" }, button("Forget", "danger", () => on.forget(record)));
  const superseded = approval?.supersedes ?? [];
  return h(
    "div",
    { class: "row" },
    button(superseded.length ? "Approve and supersede" : "Approve", "primary", () => on.approve(record, superseded)),
    button("Reject", "danger", () => on.reject(record)),
  );
}

function facts(record) {
  const times = { Created: record.createdAt, Updated: record.updatedAt, Happened: record.effectiveAt, Expires: record.expiresAt };
  const entries = [
    ["Namespace", h("code", {}, record.namespace)],
    ["Source", [record.source.type, " ", h("code", { class: "muted" }, record.source.id)]],
    ["Confidence", String(record.confidence)],
    ...Object.entries(times).flatMap(([name, time]) => (time ? [[name, h("time", { title: time }, moment(time))]] : [])),
    ["Id", h("code", {}, record.id)],
  ];
  return h("dl", {}, entries.map(([name, value]) => [h("dt", { class: "muted" }, name), h("dd", {}, value)]));
}
