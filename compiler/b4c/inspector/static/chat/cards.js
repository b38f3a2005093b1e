// The pieces of a transcript.
import { badge, fill, h, json } from "../dom.js";
import { markdown } from "./markdown.js";
import { parseExact } from "./wire.js";

/** Text that is JSON is indented. */
export function pretty(text) {
  try {
    const value = parseExact(text);
    if (typeof value === "object") return json(value);
  } catch {
    // It is plain text.
  }
  return h("pre", { tabindex: 0 }, text);
}

export const labelled = (label, content) => h("div", {}, h("div", { class: "label" }, label), content);

/** Markdown that grows. It is drawn once a frame, however fast the deltas come. */
export class Prose {
  element = h("div", { class: "prose" });
  #text = "";
  #frame = null;

  add(delta) {
    const isFirst = !this.#text;
    this.#text += delta;
    // At once, or a stored answer would be empty for a moment as it takes the place of the live one.
    if (isFirst) return void fill(this.element, markdown(this.#text));
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      fill(this.element, markdown(this.#text));
    });
  }
}

const MARKS = { completed: "Done", in_progress: "In progress", pending: "To do" };

export function drawPlan(element, todos) {
  const done = todos.filter((todo) => todo.status === "completed").length;
  const item = ({ status, content }) =>
    h("li", { "data-status": status }, h("span", { class: "mark", role: "img", "aria-label": MARKS[status] }), content);
  fill(element, h("div", { class: "row" }, h("strong", {}, "Plan"), badge(`${done} of ${todos.length}`)), h("ul", {}, todos.map(item)));
}

const TONES = { Running: "accent", Done: "good", Failed: "bad", Denied: "warn", Waiting: "warn", Stopped: "" };

/** A tool call. That of `task` also holds what its subagent does. */
export class Call {
  finished = false;
  #arguments = "";
  #title = h("code");
  #preview = h("span", { class: "muted clip" });
  #status = h("span");
  #input = h("div");
  #output = h("div");
  #details = h("details", {}, h("summary", {}, this.#title, this.#preview, this.#status), h("div", { class: "stack" }, this.#input, this.#output));
  element = h("div", { class: "card call" }, this.#details);

  constructor(name) {
    this.name = name;
    this.#title.textContent = name;
    this.mark("Running");
  }

  mark(status) {
    fill(this.#status, badge(status, TONES[status]));
  }

  addArguments(delta) {
    this.#arguments += delta;
    this.#preview.textContent = this.#arguments.slice(-200);
  }

  setInput(input) {
    this.input = input;
    const { subagent, ...rest } = input ?? {};
    const delegates = this.name === "task" && typeof subagent === "string";
    if (delegates) this.delegate(subagent);
    const values = Object.values(delegates ? rest : (input ?? {}));
    this.#preview.textContent = values.map((each) => (typeof each === "string" ? each : JSON.stringify(each))).join(" · ").slice(0, 200);
    fill(this.#input, labelled("Input", json(input)));
  }

  delegate(name) {
    this.element.classList.add("subagent");
    fill(this.#title, h("span", { class: "label" }, "Subagent "), name);
  }

  finish({ text, status }, isDenied) {
    this.finished = true;
    this.mark(status !== "error" ? "Done" : isDenied ? "Denied" : "Failed");
    this.#details.open ||= status === "error";
    fill(this.#output, labelled("Result", pretty(text)));
  }
}
