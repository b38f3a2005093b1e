// The runs page. The address holds the filters, the page and the open run.
import { api, poll } from "../api.js";
import { byId, code, empty, fill, h, notice } from "../dom.js";
import { patch } from "../patch.js";
import { count, duration, moment, ownerName } from "../text.js";
import { chart, chartDays } from "./chart.js";
import { drawDetail } from "./detail.js";
import { cost, isUnderWay, statusBadge, tokens } from "./format.js";

const PAGE = 50;
const FILTERS = ["status", "route", "owner", "since"];
const fields = byId("filters").elements;

let page = null; // the server's answer for the address
let opened = null;

const inAddress = (name) => new URLSearchParams(location.search).get(name) ?? "";
const isFiltered = () => FILTERS.some(inAddress);
const earlierCursors = () => history.state?.cursors ?? [];

function addressWith(changes) {
  const query = { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes };
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return text ? `/runs?${text}` : "/runs";
}

function go(changes, cursors = earlierCursors()) {
  history.pushState({ cursors }, "", addressWith(changes));
  return follow();
}

function listQuery() {
  const query = Object.fromEntries([...FILTERS, "cursor"].map((name) => [name, inAddress(name)]).filter(([, value]) => value));
  const midnight = new Date(`${query.since}T00:00`); // the list shows local times, so the day is local too
  if (!Number.isNaN(midnight.getTime())) query.since = midnight.toISOString();
  return String(new URLSearchParams({ ...query, limit: PAGE }));
}

function runRow({ run, href, isOpen }) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go({ run: run.run_id });
    byId("detail").focus();
  };
  return h(
    "a",
    { class: "run", href, "aria-current": isOpen && "true", onclick },
    h("span", { class: "status" }, statusBadge(run)),
    h("span", { class: "route clip" }, code(run.route), run.owner ? h("span", { class: "muted" }, " ", ownerName(run.owner)) : null),
    h("span", { class: "figures muted" }, [moment(run.created_at), duration(run.duration_ms), tokens(run.usage), cost(run.usage)].map((text) => h("span", {}, text))),
    run.error ? h("span", { class: "error clip" }, run.error) : null,
  );
}

function drawList() {
  const runs = page?.runs ?? [];
  const blank = (filtered) =>
    filtered ? empty("No runs match", "Clear a filter, or go to the newest runs.") : empty("No runs yet", "Send something in ", h("a", { href: "/" }, "Chat"), ". Each run shows here as it starts.");
  const rows = runs.map((run) => [run.run_id, { run, href: addressWith({ run: run.run_id }), isOpen: run.run_id === inAddress("run") }, runRow]);
  patch(byId("rows"), page && !runs.length ? [["blank", isFiltered() || Boolean(inAddress("cursor")), blank]] : rows);
  fill(byId("range"), page?.fresh ? `${count(page.fresh, "newer run")}${page.fresh === PAGE ? " or more" : ""}` : runs.length > 0 && count(runs.length, "run"));
  byId("older").disabled = !page?.next;
  byId("newer").disabled = earlierCursors().length === 0;
  byId("newest").disabled = !inAddress("cursor") && !page?.fresh;
}

/** New runs would push the rows from under someone who has scrolled down or is on a row, so they wait. */
function merged(latest) {
  const isReading = byId("overview").scrollTop > 0 || byId("rows").contains(document.activeElement);
  if (page?.query !== latest.query || !page.runs.length || !isReading) return latest;
  const now = new Map(latest.runs.map((run) => [run.run_id, run]));
  const shown = new Set(page.runs.map((run) => run.run_id));
  const fresh = latest.runs.filter((run) => !shown.has(run.run_id) && run.created_at >= page.runs[0].created_at).length;
  return fresh ? { ...page, runs: page.runs.map((run) => now.get(run.run_id) ?? run), fresh } : latest;
}

async function refreshList() {
  const query = listQuery();
  const answer = await api(`/server/b4/runs?${query}`).catch((error) => ({ problem: error.message }));
  if (query !== listQuery()) return;
  if (!answer.problem) page = merged({ ...answer, query });
  else if (page?.query !== query) page = null;
  patch(byId("problem"), [answer.problem && ["problem", answer.problem, (text) => notice("bad", "The runs cannot be read", text)]]);
  drawList();
}

async function refreshDetail() {
  const id = inAddress("run");
  if (!id || (opened?.run_id === id && !isUnderWay(opened))) return;
  const answer = await api(`/server/b4/runs/${encodeURIComponent(id)}`).catch((error) => ({ problem: error.message }));
  if (id !== inAddress("run")) return;
  if (!answer.problem) opened = answer;
  drawDetail(opened, answer.problem, closeDetail);
}

async function refreshChart() {
  const days = chartDays();
  const answer = await api(`/server/b4/usage?by=day&since=${days[0]}T00:00:00Z`).catch((error) => ({ problem: error.message }));
  const failed = (text) => h("div", { class: "muted" }, "The chart cannot be drawn. ", text);
  patch(byId("chart"), [answer.problem ? ["problem", answer.problem, failed] : ["chart", { days, usage: answer.usage }, chart]]);
}

function offerRoute(key) {
  if (key && ![...fields.route.options].some((each) => each.value === key)) fields.route.append(h("option", { value: key }, key));
}

/** Shows what the address names. */
function follow() {
  offerRoute(inAddress("route")); // it may have been removed since it ran
  for (const name of FILTERS) if (fields[name].value !== inAddress(name)) fields[name].value = inAddress(name);
  byId("clear").hidden = !isFiltered();
  byId("detail").hidden = !inAddress("run");
  if (opened?.run_id !== inAddress("run")) drawDetail((opened = null), null, closeDetail);
  if (page?.query === listQuery()) drawList();
  else byId("overview").scrollTop = 0;
  return Promise.all([refreshList(), refreshDetail()]);
}

function closeDetail() {
  const at = page?.runs.findIndex((run) => run.run_id === inAddress("run"));
  go({ run: "" });
  (byId("rows").children[at] ?? byId("main")).focus();
}

const filter = (values) => go({ ...values, cursor: "" }, []);

byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("filters").addEventListener("change", ({ target }) => filter({ [target.name]: target.value }));
byId("clear").addEventListener("click", () => {
  filter(Object.fromEntries(FILTERS.map((name) => [name, ""])));
  fields.status.focus();
});
byId("older").addEventListener("click", () => page.query === listQuery() && go({ cursor: page.next }, [...earlierCursors(), inAddress("cursor")]));
byId("newer").addEventListener("click", () => go({ cursor: earlierCursors().at(-1) }, earlierCursors().slice(0, -1)));
byId("newest").addEventListener("click", () => {
  page = null;
  filter({});
});
addEventListener("popstate", follow);
addEventListener("keydown", (event) => {
  if (document.querySelector("dialog") || event.target.matches("input, select")) return;
  if (event.key === "Escape" && inAddress("run")) return closeDetail();
  const neighbour = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!neighbour || !event.target.matches(".run")) return;
  event.preventDefault();
  event.target[neighbour]?.focus();
});

api("/app").then((app) => app.routes.forEach((route) => offerRoute(route.key)), () => {}); // the list reports a stopped inspector
follow().then(() => poll(() => Promise.all([refreshList(), refreshDetail(), refreshChart()])));
