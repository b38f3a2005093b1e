// One input and all that follows it, with its tokens and time.
import { h, json } from "../dom.js";
import { duration, number } from "../text.js";
import { Feed } from "./feed.js";

// The server keeps neither a turn's time nor its subagents' tokens, so the browser does.
const key = (thread) => `turns:${thread}`;
const saved = (thread) => JSON.parse(localStorage.getItem(key(thread))) ?? {};
export const forgetTurns = (thread) => localStorage.removeItem(key(thread));

export class Turn {
  feed = new Feed();
  #cost = { input: 0, output: 0, milliseconds: 0 };
  #footer = h("div", { class: "cost muted" });

  /** `asked` is a message, or else `input` is shown as JSON. */
  constructor(thread, asked, input) {
    this.thread = thread;
    this.id = asked?.id;
    this.input = input;
    const opening = asked ? h("div", { class: "user plain" }, asked.text) : input != null && h("div", { class: "user" }, json(input));
    this.element = h("article", { class: "turn" }, opening, this.feed.element, this.#footer);
  }

  count(usage) {
    this.#cost.input += usage?.input_tokens ?? 0;
    this.#cost.output += usage?.output_tokens ?? 0;
    this.#draw();
  }

  /** Takes the saved figures, unless the stored messages show that the turn went on since. */
  recall() {
    const cost = this.id && saved(this.thread)[this.id];
    if (cost?.input >= this.#cost.input) this.#cost = cost;
    this.#draw();
  }

  spent(milliseconds) {
    this.#cost.milliseconds += Math.max(milliseconds, 1);
    this.#draw();
    if (this.id) localStorage.setItem(key(this.thread), JSON.stringify({ ...saved(this.thread), [this.id]: this.#cost }));
  }

  #draw() {
    const { input, output, milliseconds } = this.#cost;
    const tokens = input + output && `${number(input)} tokens in, ${number(output)} out`;
    const time = milliseconds && duration(milliseconds);
    this.#footer.textContent = [tokens, time].filter(Boolean).join(" · ");
  }
}
