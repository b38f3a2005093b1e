// The picture: a tree for each route, with its tools and its subagents as branches.

import { badge, empty, h } from "../dom.js";
import { count } from "../text.js";
import { ACCESS, kind, link, toolKey } from "./parts.js";

const ORIGINS = { authored: "Tools", "built-in": "Built in", toolset: "Toolsets" };
const UNFOLDED = 6; // with more routes than this, only the selected one shows its tools

/** `view` is the filter and the selection. */
export function drawMap(app, view) {
  const byId = new Map(app.routes.map((route) => [route.id, route]));
  const words = view.filter.toLowerCase().split(/\s+/).filter(Boolean);
  const names = (text) => words.some((word) => text.toLowerCase().includes(word));
  const matches = (route) => {
    const text = [route.key, route.description, ...[...route.tools, ...route.subagents].map((each) => each.name)].join(" ");
    return words.every((word) => text.toLowerCase().includes(word));
  };
  const matching = new Set(app.routes.filter(matches));
  // Only folders nest. Registrations may form a cycle, so they are drawn as links.
  const nested = (route) => route.subagents.filter((each) => each.in_folder && each.route).map((each) => byId.get(each.route));
  const shown = (route) => matching.has(route) || nested(route).some(shown);

  function chip(route, use) {
    const { tag, tone } = ACCESS[use.access];
    const current = view.route === route.id && view.tool === toolKey(use);
    return link(
      { route: route.id, tool: toolKey(use) },
      { class: `chip ${use.access}`, "aria-current": current && "true" },
      h("code", {}, names(use.name) ? h("mark", {}, use.name) : use.name),
      tag && badge(tag, tone),
      app.tools[use.id].deferred && badge("deferred"),
    );
  }

  function toolBranches(route) {
    const isOpen = matching.size <= UNFOLDED || view.route === route.id;
    const uses = route.tools.filter((use) => isOpen || names(use.name));
    return Object.entries(ORIGINS).map(([origin, title]) => {
      const chips = uses.filter((use) => app.tools[use.id].origin === origin).map((use) => chip(route, use));
      return chips.length > 0 && h("li", { class: "tools" }, h("span", { class: "label" }, title), h("div", { class: "chips" }, chips));
    });
  }

  function subagentBranch(child) {
    const route = byId.get(child.route);
    if (route && child.in_folder) return shown(route) && h("li", {}, tree(route, child.name));
    const name = h("strong", {}, child.name ?? "Computed subagents");
    const target = route
      ? link({ route: route.id }, { class: "node" }, name, badge("registered"), h("span", { class: "muted" }, `→ ${route.id}`))
      : h("span", { class: "node" }, name, child.in_folder ? badge("has an error", "bad") : badge("found at start-up"));
    return h("li", { class: "registered" }, target);
  }

  function tree(route, name) {
    const parts = [route.tools.length && count(route.tools.length, "tool"), route.schedule && "scheduled"];
    const branches = [...toolBranches(route), ...route.subagents.map(subagentBranch)].filter(Boolean);
    const node = link(
      { route: route.id },
      { class: "node", "aria-current": view.route === route.id && !view.tool && "true" },
      h("strong", {}, name ?? route.id),
      kind(route),
      h("span", { class: "muted" }, parts.filter(Boolean).join(" · ")),
    );
    return [node, branches.length > 0 && h("ul", { class: "branches" }, branches)];
  }

  const inner = new Set(app.routes.flatMap(nested));
  const trees = app.routes.filter((route) => !inner.has(route) && shown(route)).map((route) => h("li", {}, tree(route)));
  const total = count(app.routes.length, "route");
  return {
    summary: words.length ? `${matching.size} of ${total}` : total,
    picture: trees.length ? h("ul", { class: "trees" }, trees) : nothing(app),
  };
}

function nothing(app) {
  if (app.routes.length) return empty("Nothing matches", "No route, subagent or tool has those words. Escape clears the filter.");
  return empty("No routes to show", "A route is a folder in ", h("code", {}, "src/app"), " with an ", h("code", {}, "index.py"), ". It appears here once it compiles.");
}
