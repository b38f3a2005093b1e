// One prompt, with the ways to answer it.
import { jsonEditor } from "../chat/editors.js";
import { badge, code, fill, h, json } from "../dom.js";
import { moment, ownerName } from "../text.js";

const TITLES = {
  tool: (detail) => ["Run ", code(detail.toolName), "?"],
  repeat: (detail) => ["Run ", code(detail.toolName), " again? It may have run already."],
  command: () => "Run this command?",
  path: (detail) => ["Allow ", code(detail.operation), " on ", code(detail.path), ", outside the workspace?"],
  subagent: (detail) => ["Hand this to ", code(detail.subagentName), "?"],
  memory: () => "Change this memory?",
  review: (detail) => ["Run ", reviewedCalls(detail.value).map((call, at) => [at > 0 && ", ", code(call.name)]), "?"],
  interrupt: () => "The route waits for an answer",
};
const EDITABLE = ["tool", "command", "subagent"];

const reviewedCalls = (value) => value.action_requests ?? [value];
const button = (label, onclick, tone) => h("button", { type: "button", class: tone, onclick }, label);
const labelled = (label, content) => [h("div", { class: "label" }, label), content];

/** The arguments, until Edit turns them into a field. `read` gives null if they are not JSON. */
function argumentsOf(input, label) {
  const original = JSON.stringify(input, null, 2);
  const editor = jsonEditor(`${label}, as JSON`, original);
  const view = h("div", { class: "stack" }, json(input));
  const isEditing = () => editor.element.isConnected;
  return {
    element: labelled(label, view),
    toggle() {
      fill(view, isEditing() ? json(input) : editor.element);
      editor.element.focus();
    },
    read() {
      if (!isEditing() || editor.element.value === original) return { isEdited: false };
      return editor.element.reportValidity() ? { isEdited: true, input: editor.read() } : null;
    },
  };
}

/** `approve` and `deny` make the payloads. */
function decision(calls, { mayEdit, approve, deny, always }, send) {
  const reason = h("input", { "aria-label": "Reason", placeholder: "Reason to deny, for the model", maxlength: 2000 });
  const approved = () => {
    const edits = calls.map((each) => each.read());
    if (edits.every(Boolean)) send(approve(edits), edits.some((each) => each.isEdited) ? "You approved it with your edit." : "You approved it.");
  };
  const edit = ({ currentTarget }) => {
    const isEditing = currentTarget.textContent === "Edit";
    currentTarget.textContent = isEditing ? "Discard the edit" : "Edit";
    if (forever) forever.disabled = isEditing; // that answer cannot carry an edit
    for (const each of calls.toReversed()) each.toggle();
  };
  const forever = always && button("Always", () => send("always", "You approved it, and the like calls of this owner."));
  return [
    calls.map((each) => each.element),
    always && h("small", { class: "muted" }, "Always allows ", code(always), " for this thread’s owner."),
    h(
      "div",
      { class: "row answers" },
      button("Approve", approved, "primary"),
      forever,
      mayEdit && button("Edit", edit),
      reason,
      button("Deny", () => send(deny(reason.value.trim() || undefined), "You denied it."), "danger"),
    ),
  ];
}

function permission({ kind, detail }, send) {
  const options = {
    mayEdit: EDITABLE.includes(kind),
    always: detail.always !== false && detail.suggestedPattern,
    approve: ([{ isEdited, input }]) => (isEdited ? { decision: "once", input } : "once"),
    deny: (reason) => (reason ? { decision: "deny", reason } : "deny"),
  };
  return [
    detail.reason && h("div", {}, detail.reason),
    kind === "memory" && [labelled("From", h("pre", {}, detail.oldContent)), labelled("To", h("pre", {}, detail.newContent))],
    decision([argumentsOf(detail.input, "Arguments")], options, send),
  ];
}

/** LangChain's `HumanInTheLoopMiddleware` asks about one call, or about several in one prompt. */
function review({ detail: { value } }, send) {
  const calls = reviewedCalls(value);
  const payload = (decisions) => (value.action_requests ? { decisions } : decisions[0]);
  const approval = ({ isEdited, input }, at) => (isEdited ? { type: "edit", edited_action: { name: calls[at].name, args: input } } : { type: "approve" });
  const options = {
    mayEdit: value.review_configs?.some((each) => each.allowed_decisions?.includes("edit")) ?? true,
    approve: (edits) => payload(edits.map(approval)),
    deny: (message) => payload(calls.map(() => ({ type: "reject", message }))),
  };
  return decision(calls.map((call) => argumentsOf(call.args, `Arguments of ${call.name}`)), options, send);
}

function question({ detail: { value } }, send) {
  const editor = jsonEditor("Answer, as JSON");
  const answer = () => editor.element.reportValidity() && send(editor.read(), "You answered it.");
  return [
    typeof value === "string" ? h("pre", {}, value) : json(value),
    h("label", {}, h("span", { class: "label" }, "Answer, as JSON"), editor.element),
    h("div", {}, button("Answer", answer, "primary")),
  ];
}

export class Card {
  /** `answer(card, payload, words)` sends an answer. `words` say what it was. */
  constructor(prompt, answer) {
    this.prompt = prompt;
    this.state = "open";
    const { kind, detail } = prompt;
    const form = { review, interrupt: question }[kind] ?? permission;
    this.fields = h("fieldset", { class: "stack" }, form(prompt, (payload, words) => answer(this, payload, words)).flat(Infinity).filter(Boolean));
    this.outcome = h("div", { class: "outcome", role: "status" });
    this.element = h(
      "section",
      { class: "card stack request", tabindex: -1 },
      h("div", { class: "row" }, h("h2", {}, TITLES[kind]?.(detail) ?? "Allow this?"), detail.by ? badge(`For ${detail.by.join(" or ")}`, "warn") : null),
      h(
        "div",
        { class: "row facts muted" },
        code(prompt.route),
        prompt.owner ? h("span", {}, "Asked by ", ownerName(prompt.owner)) : null,
        h("time", { datetime: prompt.created_at }, moment(prompt.created_at)),
        h("a", { href: `/?${new URLSearchParams({ thread: prompt.thread_id })}` }, "Open the thread"),
      ),
      this.fields,
      this.outcome,
    );
  }

  /** `state` is open, sending or closed. The card keeps its size, so that no other one moves under the pointer. */
  show(state, words = "", tone = "") {
    if (state !== "open" && this.fields.contains(document.activeElement)) this.element.focus({ preventScroll: true });
    this.state = state;
    this.fields.disabled = state !== "open";
    this.element.classList.toggle("closed", state === "closed");
    this.outcome.className = `outcome ${tone}`;
    fill(this.outcome, words);
  }
}
