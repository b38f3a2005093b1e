// What the page says when it has no records to show, or something to add about them.

import { code, empty, h, notice } from "../dom.js";

export const noMemory = () =>
  empty("This app has no long-term memory", "Add a ", code("memory.py"), " beside an agent's ", code("index.py"), ". The agent can then remember and recall, and its records show here.");

export const notRunning = () =>
  empty("The app is not running", "It is starting, or its sources have errors, which ", h("a", { href: "/routes" }, "Routes"), " lists. This page goes on once it runs.");

export const attached = () =>
  notice("accent", "Only candidates are reachable", "An attached server shares its review queue alone. To browse, search and forget, run ", code("b4c inspect"), " without ", code("--url"), ".");

export function nothing(kind) {
  if (kind === "queue") return empty("Nothing to review", "Memories that an agent proposes wait here for approval.");
  if (kind === "search") return empty("Nothing is recalled", "Try other words, another status or fewer filters.");
  if (kind === "filtered") return empty("No records match", "Clear a filter, or show expired records.");
  if (kind === "timeline") {
    return empty("No episodes in this window", "Widen it, or have runs recorded with ", code('Config(memory={"episodes": {"enabled": True}})'), ".");
  }
  return empty("No memories yet", "Ask the agent in ", h("a", { href: "/" }, "Chat"), " to remember something. It shows here as it is written.");
}

export function aboutSearch({ ranking, status }) {
  const how = { keyword: "keywords", hybrid: "keywords and meaning", degraded: "keywords alone: the embedder failed, and the terminal says why" };
  return h(
    "p",
    { class: "muted small" },
    `Ranked by ${how[ranking]}. `,
    !status && "Like recall, this finds active records; choose a status for others. ",
  );
}
