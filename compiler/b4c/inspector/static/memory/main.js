// The memory page: what is chosen, and loading it again as it changes.

import { api, poll } from "../api.js";
import { byId, confirmed, fill, notice } from "../dom.js";
import { readDraft, saveDraft } from "../drafts.js";
import { count, number } from "../text.js";
import { drawDetail, drawLoading } from "./detail.js";
import { drawFilters } from "./filters.js";
import { listenToKeys } from "./keys.js";
import { patch } from "../patch.js";
import { listed, ranked, timeline } from "./rows.js";
import { queue, store } from "./source.js";
import * as states from "./states.js";

const FILTERS = ["status", "kind", "source", "namespace"];

// Kept in the address, so that a reload or a link shows the same.
const address = new URLSearchParams(location.search);
const chosen = Object.fromEntries([...FILTERS, "q", "view", "hours", "expired", "id"].map((name) => [name, address.get(name) ?? ""]));
let source = null;
const place = readDraft("memory place"); // as the page was left
const isBack = place.address === location.search;
let trail = isBack ? place.trail : []; // the cursor and clock of each page after the first
let hasDrawn = false;
let detailId = ""; // of the record that the panel has drawn
let resumeId = null; // of the row to go on from, after a review has moved or removed the open one
let following = null;
let counts = null;
let isActing = false;
const problems = new Map();

const filters = () => (chosen.view ? { ...chosen, id: "", q: "", kind: chosen.kind || "episodic" } : { ...chosen, id: "", hours: "" });
const isFiltered = () => FILTERS.some((name) => chosen[name]);

function showProblem(name, error) {
  if (error) problems.set(name, error.message);
  else problems.delete(name);
  const parts = [...new Set(problems.values())].map((text) => [text, text, () => notice("bad", "Memories could not be read", text)]);
  patch(byId("problem"), parts);
}

/** Only the latest call draws. `due()` is the call for polling: it rests longer after a slow read, to spare a large store. */
function loader(name, read, draw) {
  let latest = 0;
  let restUntil = 0;
  async function load() {
    const [mine, start] = [++latest, performance.now()];
    restUntil = Infinity;
    const { result, error } = await read().then((result) => ({ result }), (error) => ({ error }));
    if (mine !== latest) return;
    restUntil = performance.now() + Math.min(10 * (performance.now() - start), 10_000);
    showProblem(name, error);
    if (!error) await draw(result);
  }
  return Object.assign(load, { due: () => performance.now() >= restUntil && load() });
}

const loadCounts = loader(
  "counts",
  async () => source.counts?.({ find: byId("find").value, namespace: chosen.namespace }),
  (result) => (counts = result) && drawFilters(counts, filters(), choose),
);

const loadRows = loader(
  "rows",
  () => source.records({ ...filters(), ...trail.at(-1) }),
  (result) => {
    if (!result.records.length && trail.length) return turn(trail.slice(0, -1));
    const { parts, range, blank, note } = page(result);
    patch(byId("rows"), parts.length ? parts : [["blank", blank, states.nothing]]);
    patch(byId("note"), [note]);
    if (byId("range").textContent !== range) byId("range").textContent = range;
    byId("previous").hidden = byId("next").hidden = !trail.length && !following;
    byId("previous").disabled = !trail.length;
    byId("next").disabled = !following;
    byId("previous").textContent = result.ranking ? "Previous" : "Newer";
    byId("next").textContent = result.ranking ? "Next" : "Older";
    markOpen();
    if (!hasDrawn && isBack) byId("scroller").scrollTop = place.scrollTop;
    hasDrawn = true;
  },
);

function page({ records, total, next, now, size, ranking }) {
  const start = trail.length * size;
  const end = start + records.length;
  following = next && records.length === size && (end < total || (trail.length && end > total)) ? { cursor: next, now } : null;
  const shown = `${number(start + 1)}–${number(end)} of `;
  if (ranking) {
    const note = ["search", { ranking, status: chosen.status }, states.aboutSearch];
    return { parts: ranked(records), range: (total > size ? shown : "") + count(total, "result"), blank: "search", note };
  }
  return {
    parts: chosen.view ? timeline(records) : listed(records),
    range: total > size ? shown + number(total) : count(total, "record"),
    blank: source === queue ? "queue" : chosen.view ? "timeline" : isFiltered() || counts?.total ? "filtered" : "store",
    note: source === queue && ["attached", null, states.attached],
  };
}

const loadDetail = loader(
  "detail",
  async () => chosen.id && source.record(chosen.id),
  (result) => {
    detailId = chosen.id;
    byId("detail").hidden = !result;
    if (result) drawDetail(byId("detail"), result, actions);
  },
);

const allRows = () => [...byId("rows").querySelectorAll(".record")];
const rowOf = (id) => allRows().find((row) => row.dataset.id === id);

/** Where the keyboard goes on when no row has the focus. */
function resumeRow() {
  const top = byId("scroller").getBoundingClientRect().top;
  return rowOf(resumeId) ?? allRows().find((row) => row.getBoundingClientRect().top >= top);
}

function markOpen() {
  for (const row of allRows()) row.ariaCurrent = row.dataset.id === chosen.id ? "true" : null;
}

function keep(changes) {
  Object.assign(chosen, changes);
  const kept = new URLSearchParams(Object.entries(chosen).filter(([, value]) => value));
  history.replaceState(null, "", kept.size ? `?${kept}` : location.pathname);
  if (byId("q").value.trim() !== chosen.q) byId("q").value = chosen.q;
  byId("hours").value = chosen.hours;
  byId("expired").checked = Boolean(chosen.expired);
  byId("expired").disabled = Boolean(filters().q);
  byId("q").hidden = Boolean(chosen.view);
  byId("hours").hidden = !chosen.view;
  byId("clear").hidden = !isFiltered();
  for (const button of document.querySelectorAll("[data-view]")) button.ariaPressed = String(button.dataset.view === chosen.view);
}

function choose(changes) {
  keep(changes);
  if (counts) drawFilters(counts, filters(), choose);
  return turn([]);
}

async function turn(pages) {
  [trail, following, resumeId] = [pages, null, null];
  byId("rows").ariaBusy = "true";
  await loadRows();
  byId("rows").ariaBusy = null;
  byId("scroller").scrollTop = 0;
}

async function open(id, nextRowId = null) {
  resumeId = nextRowId ?? (id ? null : (resumeId ?? chosen.id));
  keep({ id });
  markOpen();
  if (id !== detailId) {
    // At once, or the buttons of the record before would seem to belong to this one.
    detailId = null;
    byId("detail").hidden = !id;
    drawLoading(byId("detail"), actions);
  }
  await loadDetail();
  if (id !== chosen.id) return;
  byId("detail").scrollTop = 0;
  (id ? byId("detail") : resumeRow())?.focus();
}

let fading;
/** `change` gives what to say, and the record to show next. */
async function act(change) {
  if (isActing) return;
  isActing = true;
  const [acted, rows] = [chosen.id, allRows().map((row) => row.dataset.id)];
  const at = rows.indexOf(acted);
  const { said, id, error } = await change().catch((error) => ({ error, id: acted }));
  fill(byId("done"), error ? notice("bad", "That did not work", error.message) : notice("good", said));
  clearTimeout(fading);
  fading = setTimeout(() => fill(byId("done")), error ? 10_000 : 4000);
  loadCounts();
  await loadRows().finally(() => (isActing = false));
  const neighbour = error || at < 0 ? null : (rows[at + 1] ?? rows[at - 1]);
  if (chosen.id === acted) await open(id, neighbour); // unless another record was opened meanwhile
}

const deleting = (verb, said) => async ({ id, content }) => {
  const text = `“${content.slice(0, 200)}${content.length > 200 ? "…" : ""}” will be deleted. This cannot be undone.`;
  if (await confirmed(`${verb} this memory?`, text, verb)) await act(() => source[verb.toLowerCase()](id).then(() => ({ said, id: "" })));
};

const actions = {
  open,
  reject: deleting("Reject", "Rejected"),
  forget: deleting("Forget", "Forgotten"),
  approve: ({ id }, shown) =>
    act(async () => {
      const { record, action, superseded } = await source.approve(id, shown);
      const said = { activated: "Approved", deduped: "Approved: it was known already", superseded: `Approved, superseding ${count(superseded.length, "record")}` };
      return { said: said[action], id: source === queue ? "" : record.id };
    }),
};

function afterTyping(input, then) {
  let timer;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(then, 300);
  });
}

afterTyping(byId("q"), () => choose({ q: byId("q").value.trim() }));
afterTyping(byId("find"), loadCounts);
byId("hours").onchange = () => choose({ hours: byId("hours").value });
byId("expired").onchange = () => choose({ expired: byId("expired").checked ? "1" : "" });
byId("clear").onclick = () => choose(Object.fromEntries(FILTERS.map((name) => [name, ""])));
byId("previous").onclick = () => turn(trail.slice(0, -1));
byId("next").onclick = () => following && turn([...trail, following]);
byId("rows").onclick = ({ target }) => target.closest(".record") && open(target.closest(".record").dataset.id);
byId("show-filters").onclick = ({ target }) => (target.ariaExpanded = String(byId("memory").classList.toggle("filtering")));
for (const button of document.querySelectorAll("[data-view]")) button.onclick = () => choose({ view: button.dataset.view });
listenToKeys({ search: byId("q"), allRows, openRow: () => !resumeId && rowOf(chosen.id), resumeRow, close: () => chosen.id && open("") });
addEventListener("pagehide", () => hasDrawn && saveDraft("memory place", { address: location.search, trail, scrollTop: byId("scroller").scrollTop }));
keep({});

poll(async () => {
  const app = await api("/app").catch((error) => ({ error: error.message }));
  const stopped = () => notice("bad", "No connection", app.error);
  const blank = app.error ? stopped : app.attached ? null : !app.running ? states.notRunning : app.has_memory ? null : states.noMemory;
  // A restart after an edit is brief, so what is on show stays.
  const isPaused = source && blank === states.notRunning && !app.error_count;
  if (isPaused || isActing) return;
  patch(byId("blank"), [blank && [blank.name, app.error, blank]]);
  byId("blank").hidden = !blank;
  byId("memory").hidden = Boolean(blank);
  if (blank) return;
  source = app.attached ? queue : store;
  byId("memory").classList.toggle("attached", Boolean(app.attached));
  if (app.attached) keep({ ...Object.fromEntries(FILTERS.map((name) => [name, ""])), view: "", q: "" });
  await loadRows.due();
  await Promise.all([loadDetail.due(), loadCounts.due()]);
});
