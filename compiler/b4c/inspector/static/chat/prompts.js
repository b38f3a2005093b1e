// The interrupts that a thread waits on, as cards.
import { badge, fill, h, json, notice } from "../dom.js";
import { labelled, pretty } from "./cards.js";
import { jsonEditor } from "./editors.js";

const QUESTIONS = {
  tool: (detail) => [["Run ", h("code", {}, detail.toolName), "?"], pretty(detail.argsPreview)],
  repeat: (detail) => [["Run ", h("code", {}, detail.toolName), " again? It may have run already."], pretty(detail.argsPreview)],
  command: (detail) => ["Run this command?", h("pre", {}, detail.command)],
  path: (detail) => [["Allow ", h("code", {}, detail.operation), " outside the workspace?"], h("pre", {}, detail.path)],
  subagent: (detail) => [["Hand this to ", h("code", {}, detail.subagentName), "?"], detail.reason, h("pre", {}, detail.inputPreview)],
  memory: (detail) => ["Change this memory?", labelled("From", h("pre", {}, detail.oldContent)), labelled("To", h("pre", {}, detail.newContent))],
};

const EDITABLE = ["tool", "command", "subagent"];
const resolved = (payload) => ({ status: "resolved", payload });

// A live permission prompt is the event itself, and a stored one is under `value`.
const valueOf = (interrupt) => ("value" in interrupt ? interrupt.value : interrupt);
const isPermission = (interrupt) => valueOf(interrupt)?.type === "permission-request" && valueOf(interrupt).interruptId === interrupt.interruptId;

/** Whether only someone else can answer it. `listed` has, by id, the prompts that the server offers this caller. */
export const isForOthers = (interrupt, listed) => isPermission(interrupt) && Boolean(valueOf(interrupt).detail.by) && !listed.has(interrupt.interruptId);

function heading({ kind, detail }, input) {
  const whole = input ? { argsPreview: JSON.stringify(input) } : {};
  const [question, ...body] = QUESTIONS[kind]?.({ ...detail, ...whole }) ?? ["Allow this?", json(detail)];
  return [h("div", { class: "row" }, badge("Approval", "warn"), h("h3", {}, question)), body];
}

const needsRole = (roles) => ["Someone other than the requester must answer, with the role ", roles.map((role, at) => [at > 0 && " or ", h("code", {}, role)]), "."];

function permission(value, choice, input) {
  const { kind, detail } = value;
  const offersAlways = detail.always !== false;
  const editor = input && EDITABLE.includes(kind) && jsonEditor("Arguments, as JSON", JSON.stringify(input, null, 2));
  const edited = () => editor.element.reportValidity() && resolved({ decision: "once", input: editor.read() });
  const reason = h("input", { "aria-label": "Reason", placeholder: "What the model is told", maxlength: 2000, required: true });
  const denied = () => reason.reportValidity() && resolved({ decision: "deny", reason: reason.value });
  const more = (title, ...content) => h("details", {}, h("summary", {}, title), h("div", { class: "stack" }, content));
  return [
    heading(value, input),
    h(
      "div",
      { class: "row" },
      choice("Once", () => resolved("once"), "primary"),
      offersAlways && choice("Always", () => resolved("always")),
      choice("Deny", () => resolved("deny"), "danger"),
      offersAlways && h("small", { class: "muted" }, "Always allows ", h("code", {}, detail.suggestedPattern), " for this thread’s owner, who is everyone in an app with no gate on users."),
      detail.by && h("small", { class: "muted" }, "It is meant for the role ", detail.by.join(" or "), "."),
    ),
    editor && more("Edit the arguments", editor.element, h("div", {}, choice("Run as edited", edited, "primary"))),
    more("Give a reason", reason, h("div", {}, choice("Refuse with this reason", denied, "danger"))),
  ];
}

function forOthers(value, withdraw) {
  const roles = value.detail.by;
  return [
    heading(value),
    h("div", {}, needsRole(roles)),
    h("small", { class: "muted" }, "They can do so with ", h("code", {}, "b4c run ROUTE --thread ID --resume"), ". This page follows when they have."),
    h("div", {}, h("button", { type: "button", onclick: withdraw }, "Withdraw the request")),
  ];
}

function question(value, choice) {
  const editor = jsonEditor("Answer, as JSON", "true");
  const answer = () => (editor.element.reportValidity() ? resolved(editor.read()) : null);
  return [
    h("div", { class: "row" }, badge("Interrupt", "warn"), h("h3", {}, "The graph waits for an answer")),
    typeof value === "string" ? h("div", { class: "plain" }, value) : json(value),
    labelled("Answer, as JSON", editor.element),
    h("div", { class: "row" }, choice("Answer", answer, "primary"), choice("Skip", () => ({ status: "cancelled" }))),
  ];
}

const DECISIONS = { once: ["Allowed once", "good"], always: ["Always allowed", "good"], deny: ["Denied", "warn"] };

/** A past question with its answer. Either is undefined if it was not kept, or not given. */
export function answered(interrupt, answer) {
  const value = interrupt && valueOf(interrupt);
  const card = (mark, title, ...body) => h("section", { class: "card stack answered" }, h("div", { class: "row" }, badge(...mark), h("span", {}, title)), body);
  const unanswered = answer === undefined && ["Not answered"];
  if (interrupt && isPermission(interrupt)) {
    const [question, ...body] = QUESTIONS[value.kind]?.(value.detail) ?? ["Allow this?"];
    const mark = unanswered || (DECISIONS[answer?.decision ?? answer] ?? DECISIONS.deny);
    const isOnItsCall = EDITABLE.includes(value.kind); // whose card shows the arguments
    return card(mark, question, !isOnItsCall && body, answer?.input && labelled("Edited to", json(answer.input)), answer?.reason && labelled("Reason", h("div", { class: "plain" }, answer.reason)));
  }
  const question = interrupt ? (typeof value === "string" ? h("div", { class: "plain" }, value) : json(value)) : h("div", { class: "muted" }, "The question was not kept.");
  return card(unanswered || ["Answered", "good"], "The graph asked", question, !unanswered && labelled("Answer", json(answer)));
}

/**
 * Calls `send` once each prompt that is this caller's has an answer. Until then an answer can be changed,
 * and so it can if the server refuses it, which `send` and `withdraw` say by throwing.
 */
export function prompts(interrupts, listed, send, withdraw) {
  const answers = new Map();
  const own = interrupts.filter((each) => !isForOthers(each, listed)).length;
  const progress = h("div", { class: "muted", role: "status" });
  const refusal = h("div");
  const count = () => fill(progress, `${answers.size} of ${interrupts.length} answered. The run continues when all are.`);
  const attempt = (action) => {
    fill(refusal);
    action().catch((error) => fill(refusal, notice("bad", "The server did not take this", error.message)));
  };
  const cards = interrupts.map((interrupt) => {
    const card = h("section", { class: "notice warn stack prompt" });
    const choice = (label, read, tone) => {
      const onclick = ({ currentTarget }) => {
        const answer = read();
        if (!answer) return;
        answers.set(interrupt.interruptId, { interruptId: interrupt.interruptId, ...answer });
        for (const button of card.querySelectorAll("button")) button.setAttribute("aria-pressed", button === currentTarget);
        count();
        if (answers.size === own) attempt(() => send([...answers.values()]));
      };
      return h("button", { type: "button", class: tone, onclick }, label);
    };
    const value = valueOf(interrupt);
    if (isForOthers(interrupt, listed)) return fill(card, forOthers(value, () => attempt(withdraw)));
    return fill(card, isPermission(interrupt) ? permission(value, choice, listed.get(interrupt.interruptId)?.detail.input) : question(value, choice));
  });
  return [cards, interrupts.length > 1 && count(), refusal];
}
