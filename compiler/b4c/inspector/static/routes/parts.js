// What the map and the details share.

import { badge, h } from "../dom.js";

/** The page's address with this selection. The filter stays. */
export function address({ route, tool } = {}) {
  const filter = new URLSearchParams(location.search).get("q");
  const query = new URLSearchParams(Object.entries({ q: filter, route, tool }).filter(([, value]) => value)).toString();
  return query ? `/routes?${query}` : "/routes";
}

/** `data-key` finds the link again after the page is redrawn, to keep the focus on it. */
export const link = (selection, attributes, ...children) =>
  h("a", { href: address(selection), "data-key": JSON.stringify(selection), ...attributes }, children);

/** The compiler's messages put code between backticks. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

export const sentence = (text) => prose(text.charAt(0).toUpperCase() + text.slice(1));

export const place = (source) => source && h("code", { class: "muted" }, source.line ? `${source.file}:${source.line}` : source.file);

export const section = (title, ...content) => h("section", { class: "part" }, h("h3", { class: "label" }, title), content);

export const kind = (route) => badge(route.is_subagent ? "subagent" : route.kind, route.kind === "agent" ? "accent" : "");

/** A tool is selected by name. A toolset may have the name of a tool. */
export const toolKey = (use) => (use.access === "toolset" ? `toolset:${use.name}` : use.name);

export const ACCESS = {
  open: { tone: "", title: "Offered to the model", text: "The agent's `tools` option asks for no approval." },
  approve: { tag: "asks", tone: "warn", title: "Needs approval", text: "A call waits for a person, unless a saved permission already decides it." },
  constrain: { tag: "constrained", tone: "warn", title: "Constrained", text: "A predicate sees each call's arguments, and allows it, denies it or asks a person." },
  denied: { tag: "denied", tone: "bad", title: "Denied", text: "The model is not offered this tool." },
  withheld: { tag: "withheld", tone: "", title: "Withheld from this subagent", text: "A subagent is offered a built-in tool only if its `tools.allow` names it." },
  undecided: { tag: "undecided", tone: "", title: "Decided at start-up", text: "Part of the agent's `tools` option is computed, and may name this tool." },
  toolset: { tone: "", title: "Listed at start-up", text: "A toolset's tools and their schemas are known only when the app runs." },
};
