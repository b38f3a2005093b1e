// The interrupts that a thread waits on. The server takes all of their answers in one request.
import { badge, fill, h, json } from "../dom.js";
import { labelled, pretty } from "./cards.js";
import { jsonEditor } from "./editors.js";

const QUESTIONS = {
  tool: (detail) => [["Run ", h("code", {}, detail.toolName), "?"], pretty(detail.argsPreview)],
  command: (detail) => ["Run this command?", h("pre", {}, detail.command)],
  path: (detail) => [["Allow ", h("code", {}, detail.operation), " outside the workspace?"], h("pre", {}, detail.path)],
  subagent: (detail) => [["Hand this to ", h("code", {}, detail.subagentName), "?"], detail.reason, h("pre", {}, detail.inputPreview)],
  memory: (detail) => ["Change this memory?", labelled("From", h("pre", {}, detail.oldContent)), labelled("To", h("pre", {}, detail.newContent))],
};

function permission({ kind, detail }, choice) {
  const [question, ...body] = QUESTIONS[kind]?.(detail) ?? ["Allow this?", json(detail)];
  const resolved = (payload) => () => ({ status: "resolved", payload });
  return [
    h("div", { class: "row" }, badge("Approval", "warn"), h("h3", {}, question)),
    body,
    h(
      "div",
      { class: "row" },
      choice("Once", resolved("once"), "primary"),
      choice("Always", resolved("always")),
      choice("Deny", resolved("deny"), "danger"),
      h("small", { class: "muted" }, "Always allows ", h("code", {}, detail.suggestedPattern), " for every thread and user."),
    ),
  ];
}

function question(value, choice) {
  const editor = jsonEditor("Answer, as JSON", "true");
  const answer = () => (editor.element.reportValidity() ? { status: "resolved", payload: editor.read() } : null);
  return [
    h("div", { class: "row" }, badge("Interrupt", "warn"), h("h3", {}, "The graph waits for an answer")),
    typeof value === "string" ? h("div", { class: "plain" }, value) : json(value),
    labelled("Answer, as JSON", editor.element),
    h("div", { class: "row" }, choice("Answer", answer, "primary"), choice("Skip", () => ({ status: "cancelled" }))),
  ];
}

/** Calls `resume` once each has an answer. Until then an answer can be changed. */
export function prompts(interrupts, resume) {
  const answers = new Map();
  const progress = h("div", { class: "muted", role: "status" });
  const count = () => fill(progress, `${answers.size} of ${interrupts.length} answered. The run continues when all are.`);
  const cards = interrupts.map((interrupt) => {
    const card = h("section", { class: "notice warn stack prompt" });
    const choice = (label, read, tone) => {
      const onclick = ({ currentTarget }) => {
        const answer = read();
        if (!answer) return;
        answers.set(interrupt.interruptId, { interruptId: interrupt.interruptId, ...answer });
        for (const button of card.querySelectorAll("button")) button.setAttribute("aria-pressed", button === currentTarget);
        count();
        if (answers.size === interrupts.length) resume([...answers.values()]);
      };
      return h("button", { type: "button", class: tone, onclick }, label);
    };
    // A live permission prompt is the event itself, and a stored one is under `value`.
    const value = "value" in interrupt ? interrupt.value : interrupt;
    const isPermission = value?.type === "permission-request" && value.interruptId === interrupt.interruptId;
    return fill(card, (isPermission ? permission : question)(value, choice));
  });
  return [cards, interrupts.length > 1 && count()];
}
