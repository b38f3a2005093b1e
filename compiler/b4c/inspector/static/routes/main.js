// The Routes page. The address holds the filter and the selection, and all else is drawn from them.

import { api, poll } from "../api.js";
import { badge, byId, empty, fill, h, notice } from "../dom.js";
import { drawDetail } from "./detail.js";
import { drawBanner } from "./health.js";
import { drawMap } from "./map.js";

const [trouble, loading, panes, filter, total, banner, map, detail] = "trouble loading panes filter count banner map detail"
  .split(" ")
  .map(byId);
const narrow = matchMedia("(max-width: 860px)");
let app = null;
let seen = "";

function currentView() {
  const query = new URLSearchParams(location.search);
  return { filter: query.get("q") ?? "", route: query.get("route"), tool: query.get("tool") };
}

/** Replaces the content, and keeps the focus and what is unfolded as they were. */
function redraw(pane, content) {
  const key = pane.contains(document.activeElement) && document.activeElement.dataset.key;
  const twins = () => [...pane.querySelectorAll("a")].filter((each) => each.dataset.key === key);
  const which = twins().indexOf(document.activeElement);
  const open = [...pane.querySelectorAll("details[open]")].map((each) => each.dataset.key);
  fill(pane, content);
  pane.querySelectorAll("details").forEach((each) => (each.open = open.includes(each.dataset.key)));
  if (key) (twins()[which] ?? detail).focus({ preventScroll: true });
}

function draw() {
  if (!app?.routes) return;
  const view = currentView();
  const { summary, picture } = drawMap(app, view);
  if (filter.value !== view.filter) filter.value = view.filter;
  total.textContent = summary;
  panes.classList.toggle("selected", Boolean(view.route));
  redraw(banner, drawBanner(app));
  redraw(map, picture);
  redraw(detail, drawDetail(app, view));
}

function reveal() {
  detail.scrollTop = 0;
  map.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
}

/** A server tells its routes, but not their tools. */
function drawAttached({ routes }) {
  const row = (route) => h("li", {}, h("span", { class: "node" }, h("strong", {}, route.id), badge(route.kind)));
  const advice = ["Run ", h("code", {}, "b4c inspect"), " in the app's folder to see its tools, rules, diagnostics and targets."];
  return [empty("The app's sources are not here", advice), h("ul", { class: "trees attached" }, (routes ?? []).map(row))];
}

async function refresh() {
  try {
    const next = await api("/routes");
    const attached = next.routes ? null : await api("/app");
    const text = JSON.stringify([next, attached]);
    if (text === seen) return;
    const isFirst = !app;
    [app, seen] = [next, text];
    fill(trouble, attached && drawAttached(attached)).hidden = !attached;
    panes.hidden = Boolean(attached);
    draw();
    if (isFirst) reveal();
  } catch (error) {
    if (seen !== error.message) fill(trouble, notice("bad", "The routes could not be read", error.message)).hidden = false;
    seen = error.message;
  } finally {
    loading.hidden = true;
  }
}

function setFilter(text) {
  const url = new URL(location);
  if (text) url.searchParams.set("q", text);
  else url.searchParams.delete("q");
  history.replaceState(null, "", url);
  draw();
}

filter.addEventListener("input", () => setFilter(filter.value));
addEventListener("popstate", draw);

panes.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-key]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.href !== location.href) history.pushState(null, "", link.href);
  draw();
  reveal();
  if (link.dataset.shows) detail.focus();
  else if (narrow.matches) {
    detail.focus({ preventScroll: true });
    panes.scrollIntoView();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const stops = [filter, ...map.querySelectorAll("a")];
  if (event.key === "/" && event.target !== filter) filter.focus();
  else if (event.key === "Escape" && filter.value) setFilter("");
  else if (step && stops.includes(event.target)) stops[stops.indexOf(event.target) + step]?.focus();
  else return;
  event.preventDefault();
});

poll(refresh);
