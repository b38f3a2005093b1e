// The selected route or tool.

import { badge, h, notice } from "../dom.js";
import { drawGraph } from "./graph.js";
import { drawDiagnostic, drawHealth } from "./health.js";
import { ACCESS, kind, link, place, prose, section, sentence, toolKey } from "./parts.js";
import { drawSchema } from "./schema.js";

const NOTES = {
  workspace: "The workspace's own rules, `permissions` in `b4_config.py`, also apply, and may ask a person.",
  subagents: "Only `delegation` governs this tool. A subagent that it denies is left out of the schema at start-up.",
};
const REMEMBER = "For a semantic or procedural memory, start-up adds a sentence that names the fields of a record's identity.";
const UNREAD_GRAPH = "Its nodes are known only when the app runs.";
const MCP = { command: "An MCP server, started by a command.", url: "An MCP server, reached at a URL." };
const CALLED_BY_CODE = { tone: "", title: "Called by code", text: "This route is no agent, so b4c offers its tools to no model." };

const note = (text) => text && h("p", { class: "muted" }, prose(text));
const routeLink = (id) => link({ route: id }, {}, id);
const lines = (items) => items.map((each) => h("div", {}, each));

function facts(entries) {
  const given = Object.entries(entries).filter(([, value]) => value && value.length !== 0);
  return given.length > 0 && h("dl", {}, given.map(([name, value]) => [h("dt", { class: "muted" }, name), h("dd", {}, value)]));
}

function diagnosticsIn(app, source, told = []) {
  const found = app.diagnostics.filter((each) => each.source.file === source?.file && !told.includes(each.message));
  return found.length > 0 && section("Diagnostics", found.map(drawDiagnostic));
}

function drawRoute(app, route) {
  const { schedule } = route;
  const parents = app.routes.filter((each) => each.subagents.some((child) => child.route === route.id));
  const guarded = route.tools.filter((use) => ACCESS[use.access].tag);
  const how = (child) => [child.in_folder && "folder", child.registered && "registered"].filter(Boolean).join(", ");
  const child = (each) => [
    each.route ? link({ route: each.route }, {}, each.name) : (each.name ?? "computed"),
    h("span", { class: "muted" }, ` (${how(each)})`),
  ];
  const rule = (use) =>
    h("div", { class: "row" }, link({ route: route.id, tool: toolKey(use) }, {}, use.name), badge(ACCESS[use.access].title, ACCESS[use.access].tone));
  return [
    h("div", { class: "row" }, h("h2", {}, route.id), kind(route)),
    route.description && h("p", {}, route.description),
    facts({
      Source: place(route.source),
      Key: h("code", {}, route.key),
      Provider: route.provider,
      "Falls back on": route.fallback_providers.join(", "),
      Parameters: route.params.join(", "),
      Schedule: schedule && `${schedule.cron ?? "computed at start-up"} (${schedule.timezone ?? "zone computed at start-up"})`,
      Skills: route.skills.join(", "),
      "Subagent of": lines(parents.map((each) => routeLink(each.id))),
      Subagents: lines(route.subagents.map(child)),
      Delegation: place(route.delegation),
    }),
    route.computed_rules.map((key) => note(`Part of \`tools.${key}\` is computed at start-up.`)),
    route.has_middleware && note("Its LangChain middleware may add tools and approvals at start-up."),
    guarded.length > 0 && section("Tool rules", guarded.map(rule)),
    route.kind === "graph" && section("Graph", route.graph ? drawGraph(route.graph) : note(UNREAD_GRAPH)),
    route.input && section("Input", drawSchema(route.input)),
    route.state && section("State", drawSchema(route.state)),
    diagnosticsIn(app, route.source),
  ];
}

function drawTool(app, route, use) {
  const tool = app.tools[use.id];
  const { description, parameters, deferred } = tool;
  const isToolset = tool.origin === "toolset";
  const access = route.kind === "agent" || isToolset ? ACCESS[use.access] : CALLED_BY_CODE;
  const users = app.routes.filter((each) => each.tools.some((other) => other.id === use.id));
  const rule = (each) => h("div", { class: "row" }, h("code", {}, `tools.${each.key}: ${each.name}`), place(each.source));
  return [
    h("div", { class: "row" }, h("h2", {}, use.name), badge(tool.origin, "accent")),
    description && h("p", { class: "described" }, description),
    facts({
      Route: routeLink(route.id),
      [tool.feature ? "Comes with" : "Source"]: place(tool.source) ?? (tool.feature && `the ${tool.feature}`),
      Server: MCP[tool.mcp],
      "Shared by": users.length > 1 && `${users.length} routes`,
      Delegation: tool.feature === "subagents" && place(route.delegation),
    }),
    section(
      "Access",
      notice(access.tone, access.title, prose(access.text)),
      isToolset && use.rules.length > 0 && note("These rules name no other tool of the route, so they may be about this toolset's:"),
      use.rules.map(rule),
      note(NOTES[tool.feature]),
    ),
    deferred &&
      section(
        "Deferred",
        note("Start-up completes this schema, so the model sees more than is shown here."),
        tool.deferred_because.map((why) => h("p", {}, sentence(why), ".")),
      ),
    parameters && section("Schema for the model", drawSchema(parameters, { deferred, exact: { name: use.name, description, parameters } })),
    tool.feature === "memory" && use.name === "remember" && note(REMEMBER),
    diagnosticsIn(app, tool.source, tool.deferred_because),
  ];
}

export function drawDetail(app, view) {
  if (!view.route) return drawHealth(app);
  const back = link({}, { class: "back" }, "← The whole app");
  const route = app.routes.find((each) => each.id === view.route);
  const use = route?.tools.find((each) => toolKey(each) === view.tool);
  if (route && !view.tool) return [back, drawRoute(app, route)];
  if (use) return [back, drawTool(app, route, use)];
  const gone = notice("warn", `${route ? view.tool : view.route} is not in the app now`, "It was renamed or removed, or it has an error.");
  return [back, gone, drawHealth(app)];
}
