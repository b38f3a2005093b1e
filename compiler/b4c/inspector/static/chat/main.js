// The chat page: ties the route, the thread in the address, and the composer together.
import { api, poll } from "../api.js";
import { badge, byId, confirmed, empty, fill, h, json, notice } from "../dom.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { Attachments, drawFiles } from "./files.js";
import { problems } from "./health.js";
import { ThreadList, titleOf } from "./threads.js";
import { messagesOf, threadPath } from "./wire.js";

const inAddress = (name) => new URLSearchParams(location.search).get(name);
const STATUS = { running: ["Running", "accent"], waiting: ["Waiting for you", "warn"], pending: ["Waiting for an approver", "warn"], lost: ["Reconnecting", ""] };

const composer = new Composer();
const attachments = new Attachments();
const list = new ThreadList(byId("threads"), { open: (thread) => go({ thread }), remove });
let app = null;
let appText = null;
let talk = null;
let routeName = null; // the chosen route's key or id, which stays while the app lacks that route
let pinned = true; // to the end of the transcript

const route = () => app?.routes.find((each) => each.key === routeName || each.id === routeName);

function go(query) {
  history.pushState(null, "", `/?${new URLSearchParams(query)}`);
  toggle("rail", false);
  open();
}

/** Shows what the address names. */
async function open() {
  talk?.close();
  const opened = (talk = new Conversation(changed));
  talk.id = inAddress("thread");
  pinned = true;
  fill(byId("transcript"), talk.element);
  fill(byId("refusal"));
  chooseRoute(inAddress("route"));
  if (talk.id) talk.status = app?.running ? "loading" : "lost";
  draw();
  if (!talk.id) composer.focus();
  if (talk.status !== "loading") return;
  try {
    const thread = await api(threadPath(talk.id));
    if (opened !== talk) return;
    talk.route = thread.metadata.route;
    chooseRoute(talk.route, thread);
    composer.focus(); // only now is it the editor of the thread's route
    return await talk.attach();
  } catch (error) {
    if (opened !== talk) return;
    fill(byId("refusal"), notice("bad", "The thread cannot be opened", `${error.message} Choose another, or start a new one below.`));
    talk.id = null;
  }
  talk.status = "idle";
  draw();
}

function chooseRoute(wanted, thread) {
  if (typeof wanted === "string" && wanted) routeName = wanted;
  composer.setThread(thread);
  drawRoutes();
}

function drawRoutes() {
  const rank = (each) => (each.is_subagent ? 2 : Number(each.kind !== "agent"));
  const routes = app?.routes.toSorted((a, b) => rank(a) - rank(b)) ?? [];
  routeName = route()?.key ?? routeName ?? routes[0]?.key ?? null;
  const missing = routeName && !route() && routeName.split("#")[0];
  const option = (each) => h("option", { value: each.key }, `${each.id} · ${each.is_subagent ? "subagent" : each.kind}`);
  fill(byId("route"), missing ? h("option", { value: routeName }, `${missing} · not available`) : null, routes.map(option));
  byId("route").value = routeName;
  byId("route").hidden = !routeName;
  const advice = "Its source has an error, or it was removed. You can go on once it is back, or choose another route for a new thread.";
  fill(byId("missing"), missing && (routes.length || app?.error_count) ? notice("warn", `The route ${missing} is not available`, advice) : null);
  composer.setRoute(route());
  loadSchema();
}

function loadSchema() {
  if (app?.running && route()) composer.loadSchema();
}

function changed() {
  if (talk.route && talk.route !== routeName) {
    routeName = talk.route; // only its record tells the route of a run that could not start
    drawRoutes();
  }
  if (talk.id && talk.id !== inAddress("thread")) history.replaceState(null, "", `/?${new URLSearchParams({ thread: talk.id })}`);
  draw();
  if (app.running && talk.status !== "lost") list.refresh();
}

function draw() {
  const running = talk.status === "running";
  byId("stop").hidden = !running;
  byId("send").hidden = running;
  byId("send").disabled = talk.status !== "idle" || !app?.running || !route();
  const status = talk.status === "waiting" && talk.isForOthers ? "pending" : talk.status;
  composer.setWaiting(status === "waiting");
  fill(byId("status"), status in STATUS && badge(...STATUS[status]));
  byId("welcome").hidden = Boolean(talk.id) || !app || byId("missing").hasChildNodes();
  fill(byId("welcome"), welcome(route()));
  if (app?.running) list.draw(talk.id);
  drawState();
  drawFiles(talk);
}

function welcome(chosen) {
  if (!chosen && (app?.routes_unknown || app?.error_count)) return null;
  if (!chosen) return empty("No routes", "Add one in ", h("code", {}, "src/app/<name>/index.py"), ". It appears here when you save.");
  const advice = chosen.kind === "agent" ? "Send a message to see its answer, and each step on the way." : "Give it an input below, and run it.";
  const needed = chosen.params.filter((each) => each.kind !== "optional_rest").map((each, index) => [index > 0 && ", ", h("code", {}, each.name)]);
  return empty(chosen.id, chosen.description && [chosen.description, h("br")], needed.length > 0 && ["First fill in ", needed, " above. "], advice);
}

async function drawState() {
  if (byId("state").hidden) return;
  const shown = talk;
  const show = (...content) => shown === talk && fill(byId("state"), h("h2", {}, "State"), content);
  if (!talk.route || !app?.running) return show(h("p", { class: "muted" }, "A thread has state once it has run."));
  if (!/#(agent|graph)$/.test(talk.route)) return show(h("p", { class: "muted" }, "A workflow or chain keeps no state."));
  // A first run may have no checkpoint yet.
  if (talk.status !== "idle" && talk.status !== "waiting") return show(h("p", { class: "muted" }, "It is shown when the run pauses or ends."));
  try {
    const { values, next } = await api(`${threadPath(talk.id)}/state`);
    const field = ([name, value]) =>
      h("details", { open: name !== "messages" }, h("summary", {}, h("code", {}, name), Array.isArray(value) && [" ", badge(String(value.length))]), json(value));
    const fields = values?.constructor === Object ? Object.entries(values).map(field) : json(values);
    show(h("code", { class: "muted" }, shown.id), next.length > 0 && h("div", {}, "Next: ", h("code", {}, next.join(", "))), fields);
  } catch (error) {
    show(notice("bad", "The state cannot be read", error.message));
  }
}

async function send(event) {
  event.preventDefault();
  const written = !byId("send").disabled && composer.read();
  if (!written) return;
  const { input, params } = written;
  const title = [...(messagesOf(input)[0]?.text.trim() || JSON.stringify(input)).slice(0, 200)].slice(0, 80).join("");
  const putBack = composer.take();
  const { files } = attachments;
  fill(byId("refusal"));
  pinned = true;
  try {
    await talk.start(route().key, route().kind === "agent" ? attachments.addTo(input) : input, { title, params }, files);
    attachments.remove(files);
  } catch (error) {
    putBack();
    fill(byId("refusal"), notice("bad", "The run did not start", error.message));
  }
}

async function remove(thread) {
  if (!(await confirmed("Delete this thread?", `“${titleOf(thread)}” and its state are deleted for good.`, "Delete"))) return;
  if (thread.thread_id === talk.id) go({ route: byId("route").value });
  try {
    await api(threadPath(thread.thread_id), { method: "DELETE" });
  } catch (error) {
    fill(byId("refusal"), notice("bad", "The thread was not deleted", error.message));
  }
  await list.refresh();
}

function toggle(panel, shown = byId(`show-${panel}`).ariaExpanded !== "true") {
  byId(`show-${panel}`).ariaExpanded = shown;
  if (panel === "rail") return byId("rail").classList.toggle("shown", shown);
  byId("state").hidden = !shown;
  drawState();
}

function setApp(now) {
  if (JSON.stringify(now) === appText) return;
  appText = JSON.stringify(now);
  app = now;
  fill(byId("health"), problems(app));
  list.setRoutes(app.routes);
  if (!talk) return;
  drawRoutes();
  draw();
}

async function refresh() {
  try {
    setApp(await api("/app"));
  } catch (error) {
    appText = null;
    return fill(byId("health"), notice("bad", "The app cannot be reached", error.message));
  }
  if (!talk || (app.running && talk.status === "lost" && !talk.route)) open();
  if (!app.running) return;
  list.poll();
  await talk.catchUp();
}

function onKey(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.form === byId("composer")) byId("composer").requestSubmit();
  if (event.key !== "Escape" || event.isComposing || document.querySelector("dialog[open]")) return;
  const panel = ["rail", "state"].find((each) => byId(`show-${each}`).ariaExpanded === "true");
  if (panel) toggle(panel, false);
  else if (talk?.status === "running") talk.stop();
}

const scroller = byId("scroll");
let scrolledTo = 0;
scroller.addEventListener("scroll", () => {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  pinned = atEnd || (pinned && scroller.scrollTop >= scrolledTo);
  scrolledTo = scroller.scrollTop;
});
new MutationObserver(() => pinned && scroller.scrollTo(0, scroller.scrollHeight)).observe(scroller, { childList: true, subtree: true });

byId("composer").addEventListener("submit", send);
byId("stop").addEventListener("click", () => talk.stop());
byId("new").addEventListener("click", () => go({ route: byId("route").value }));
byId("route").addEventListener("change", () => {
  go({ route: byId("route").value });
  byId("route").focus(); // the arrow keys change a closed list, one route at a time
});
for (const panel of ["rail", "state"]) byId(`show-${panel}`).addEventListener("click", () => toggle(panel));
addEventListener("keydown", onKey);
addEventListener("popstate", open);
addEventListener("focus", loadSchema); // a graph's state may have been edited meanwhile
poll(refresh);
