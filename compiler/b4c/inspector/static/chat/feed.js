// What one agent did in one turn, from its events or from its stored messages. A subagent has a feed of its own.
import { h } from "../dom.js";
import { Call, drawPlan, Prose } from "./cards.js";
import { readMessage } from "./wire.js";

// For a call whose step is not recorded, or not yet.
const DENIAL = /^Error: (\w+: )?Permission denied: /;

export class Feed {
  element = h("div", { class: "feed" });
  #calls = new Map();
  #children = new Map();
  #text = null;
  #reasoning = null;
  #plan = null;
  #denied;
  #delegated;

  /** The `runs` tell which calls were denied, and what their subagents did. */
  constructor(runs = []) {
    const steps = runs.flatMap((run) => run.steps ?? []);
    this.#denied = new Set(steps.filter((step) => step.status === "denied").map((step) => step.tool_call_id));
    // A subagent that paused is in two runs, and the later one has read more of it.
    this.#delegated = [...new Map(runs.flatMap((run) => run.delegated ?? []).map((each) => [each.checkpoint_ns, each])).values()];
  }

  add(element) {
    this.#text = this.#reasoning = null;
    this.element.append(element);
    return element;
  }

  event(name, data) {
    if (name.startsWith("subagent.")) this.#childEvent(name.slice("subagent.".length), data);
    else if (name === "chunk") this.#say(data);
    else if (name === "reasoning") this.#think(data);
    else if (name === "message_end") this.#text = this.#reasoning = null;
    else if (name === "tool_call_args") this.#call(data, true).addArguments(data.delta);
    else if (name === "tool_call") this.#call(data, true).setInput(data.input);
    else if (name === "tool_result") this.#finish(data, readMessage(data.output));
    else if (name === "plan_update") this.plan(data.todos);
    else if (name === "custom") this.add(h("code", { class: "muted" }, typeof data === "string" ? data : JSON.stringify(data)));
  }

  message(message) {
    if (message.role === "tool") return this.#finish({ id: message.tool_call_id, name: message.name }, message);
    if (message.role === "human") return this.add(h("div", { class: "user plain" }, message.text));
    if (message.role !== "ai") return this.add(h("div", { class: "muted plain" }, `${message.role}: ${message.text}`));
    this.#think(message.reasoning);
    this.#say(message.text);
    this.event("message_end");
    for (const call of message.tool_calls ?? []) {
      this.#call(call, true).setInput(call.args);
      const at = this.#delegated.findIndex((each) => each.tool_call_id === call.id);
      const [, ...steps] = at < 0 ? [] : this.#delegated.splice(at, 1)[0].messages; // the first is the call's input
      for (const step of steps) this.#child(call.id).message(step);
    }
  }

  /** An answer that was cut short, which no message holds. */
  unfinished({ text, reasoning, tool_call_id }) {
    const feed = tool_call_id ? (this.#find(tool_call_id) ?? this.#child(tool_call_id)) : this;
    feed.message({ role: "ai", text, reasoning });
  }

  plan(todos) {
    if (!Array.isArray(todos) || !todos.every((todo) => typeof todo?.content === "string")) return;
    this.#plan ??= this.add(h("section", { class: "card plan", "aria-label": "Plan" }));
    drawPlan(this.#plan, todos);
  }

  /** Gives this status to every call that has no result. */
  mark(status) {
    this.#text = this.#reasoning = null;
    for (const call of this.#calls.values()) if (!call.finished) call.mark(status);
    for (const child of this.#children.values()) child.mark(status);
  }

  #say(delta) {
    if (!delta) return;
    if (!this.#text) {
      const prose = new Prose();
      this.add(prose.element);
      this.#text = prose;
    }
    this.#text.add(delta);
  }

  #think(delta) {
    if (!delta) return;
    if (!this.#reasoning) {
      const prose = new Prose();
      this.add(h("details", { class: "reasoning muted" }, h("summary", {}, "Reasoning"), prose.element));
      this.#reasoning = prose;
    }
    this.#reasoning.add(delta);
  }

  /** Some providers use an id again, so a call that `begins` never takes over a finished card. */
  #call({ id, name }, begins = false) {
    const known = this.#calls.get(id);
    if (known && !(begins && known.finished)) return known;
    const call = new Call(name);
    call.element.hidden = name === "writeTodos"; // the plan's card stands for it
    this.#calls.set(id, call);
    this.#children.delete(id);
    this.add(call.element);
    return call;
  }

  #finish(identity, result) {
    const call = this.#call(identity);
    call.finish(result, this.#denied.has(identity.id) || DENIAL.test(result.text));
    if (result.status === "error") call.element.hidden = false;
    else if (call.name === "writeTodos") this.plan(call.input?.todos);
    // With no record of a subagent's steps, there is still its answer.
    else if (call.name === "task" && !this.#children.has(identity.id)) this.#child(identity.id).event("chunk", result.text);
  }

  #child(id) {
    if (!this.#children.has(id)) {
      const call = this.#call({ id, name: "task" });
      const child = new Feed();
      child.#denied = this.#denied;
      child.#delegated = this.#delegated;
      this.#children.set(id, child);
      call.element.append(child.element);
    }
    return this.#children.get(id);
  }

  #find(id) {
    return this.#children.get(id) ?? [...this.#children.values()].map((child) => child.#find(id)).find(Boolean);
  }

  #childEvent(name, data) {
    if (name === "start") {
      const parent = this.#find(data.parent_call_id) ?? this;
      parent.#child(data.call_id);
      return parent.#calls.get(data.call_id).delegate(data.subagent);
    }
    const child = this.#find(data.call_id) ?? this.#child(data.call_id);
    if (name === "end") child.mark("Stopped");
    else if (name === "token" || name === "reasoning") child.event(name === "token" ? "chunk" : name, data.data);
    else child.event(name, data);
  }
}
