// The approvals inbox. A prompt that has gone stays on the page, closed, until it is cleared.
import { api, poll, request } from "../api.js";
import { parseExact, threadPath } from "../chat/wire.js";
import { byId, code, empty, fill, notice } from "../dom.js";
import { patch } from "../patch.js";
import { number } from "../text.js";
import { Card } from "./card.js";

const PAGE = 50;
const LONGEST_PAGE = 1000;
const GONE = "Someone else answered first, or the request was withdrawn.";
const DECISIONS = { once: "approved it", always: "approved it", deny: "denied it" };

const cards = new Map();
const keyOf = (prompt) => JSON.stringify([prompt.thread_id, prompt.interruptId]); // a thread's copy has the same ids
let wanted = PAGE;
let hasMore = false;
let reading = Promise.resolve();

/** The oldest prompts, and one more than is wanted if there is one. */
async function waitingPrompts() {
  const found = [];
  while (true) {
    const limit = Math.min(wanted + 1 - found.length, LONGEST_PAGE);
    const response = await request(`/server/b4/approvals?limit=${limit}&offset=${found.length}`);
    const { approvals } = parseExact(await response.text());
    found.push(...approvals);
    if (approvals.length < limit || found.length > wanted) return found;
  }
}

/** An approver may have no right to the thread, and then cannot learn who it was. */
async function whoAnswered({ thread_id, interruptId }) {
  const { approvals } = await api(`${threadPath(thread_id)}/approvals`).catch(() => ({ approvals: [] }));
  const entry = approvals.findLast((each) => each.interruptId === interruptId);
  if (!entry) return GONE;
  if (entry.status === "cancelled") return "The request was withdrawn.";
  const who = entry.answered_by ?? (entry.operator ? "The operator" : "Someone else");
  const decision = DECISIONS[entry.payload?.decision ?? entry.payload];
  return `${who} answered first${decision ? `, and ${decision}` : ""}.`;
}

async function answer(card, payload, words) {
  const { interruptId, thread_id } = card.prompt;
  card.show("sending", "Sending…");
  try {
    await api(`/server/b4/approvals/${encodeURIComponent(interruptId)}`, { body: { payload, thread_id } });
    await reading; // a list that was read before the answer would open the card again
    card.show("closed", words, "good");
  } catch (error) {
    // A 409 can also leave the prompt open, as when a deploy has removed its node.
    const isMissing = async () => (await waitingPrompts().catch(() => null))?.every((each) => keyOf(each) !== keyOf(card.prompt));
    const isGone = error.code === "approval_not_found" || (error.status === 409 && (await isMissing()));
    const isUnknown = error.status === 0 || error.status >= 500;
    if (isGone) card.show("closed", `Your answer was not used. ${await whoAnswered(card.prompt)}`, "warn");
    else card.show("open", `${isUnknown ? "Your answer may not have arrived." : "The server did not take this."} ${error.message}`, "bad");
  }
  draw();
}

async function read() {
  const found = await waitingPrompts();
  hasMore = found.length > wanted;
  for (const prompt of found.slice(0, wanted)) {
    const known = cards.get(keyOf(prompt));
    if (known && known.state !== "closed") continue;
    const card = new Card(prompt, answer);
    if (known) known.element.replaceWith(card.element); // a graph can ask again under the same id
    else byId("prompts").append(card.element);
    cards.set(keyOf(prompt), card);
  }
  const listed = new Set(found.map(keyOf));
  for (const [id, card] of cards) {
    const isPastThePage = hasMore && card.prompt.created_at >= found.at(-1).created_at;
    if (card.state === "open" && !listed.has(id) && !isPastThePage) card.show("closed", "This no longer waits. It was answered elsewhere, or withdrawn.", "warn");
  }
  draw();
}

function refresh() {
  const report = (message) => patch(byId("problem"), [message && ["problem", message, () => notice("bad", "The inbox cannot be read", message)]]);
  return (reading = reading.then(read).then(() => report(null), (error) => report(error.message)));
}

function draw() {
  const open = [...cards.values()].filter((each) => each.state !== "closed").length;
  const words = `${number(open)}${hasMore ? "+" : ""} waiting`;
  if (byId("waiting").textContent !== words) fill(byId("waiting"), words);
  byId("clear").disabled = open === cards.size;
  byId("more").hidden = !hasMore;
  const blank = () => empty("Nothing waits for you", "A call to a tool in ", code("tools.approve"), " shows here if you may answer it.");
  patch(byId("blank"), [cards.size === 0 && ["blank", null, blank]]);
}

byId("clear").addEventListener("click", () => {
  for (const [id, card] of cards) {
    if (card.state !== "closed") continue;
    card.element.remove();
    cards.delete(id);
  }
  draw();
  byId("main").focus();
});
byId("more").addEventListener("click", () => {
  wanted += PAGE;
  refresh();
});
poll(refresh);
