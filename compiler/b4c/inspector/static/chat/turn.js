// One input and all that follows it, with its tokens, cost and time.
import { fill, h, json, notice } from "../dom.js";
import { dollars } from "../runs/format.js";
import { duration, number } from "../text.js";
import { Feed } from "./feed.js";
import { answered } from "./prompts.js";
import { kindOf, messagesOf } from "./wire.js";

const isCut = (run, name) => Boolean(run.cut?.includes(name));
const cutNote = (what) => h("small", { class: "muted" }, `${what} too large to keep whole, so this is only the start.`);
const shown = (value) => (typeof value === "string" ? h("pre", { tabindex: 0 }, value) : json(value));

/** A section whose content is read when it is first open. */
function lazy(attributes, title, load) {
  const content = h("div");
  const failed = (error) => h("p", { class: "muted" }, error.status === 404 ? "The thread no longer keeps this run’s checkpoint." : error.message);
  const ontoggle = async ({ target }) => target.open && fill(content, await load().catch(failed));
  return h("details", { ...attributes, ontoggle }, h("summary", { class: "label" }, title), content);
}

export const valueCard = (title, value, ...more) =>
  h("details", { class: "output", open: !messagesOf(value).length }, h("summary", { class: "label" }, title), shown(value), more);

export class Turn {
  feed;
  #runs;
  #records;
  #waits;
  #tokens = { input: 0, output: 0 };
  #footer = h("div", { class: "cost muted" });

  /** `parts` are as `turnsOf` gives them. The last turn either `waits` for answers, or has `again` to make a button from its label. */
  constructor(parts, records, { again, waits } = {}) {
    this.#waits = waits;
    this.#records = records;
    this.#runs = parts.map((part) => part.run).filter(Boolean);
    this.feed = new Feed(this.#runs);
    this.element = h("article", { class: "turn" }, this.feed.element, this.#footer);
    const last = this.#runs.at(-1);
    for (const part of parts) {
      if (part.isGone) this.#addGone(part.run);
      else if (part.run) this.#addRun(part, part.run === last && again);
      else part.messages.forEach((message) => this.feed.message(message));
      if (part.run) this.count(part.run.usage);
      else part.messages.forEach((message) => this.count(message.usage_metadata));
    }
    if (last?.status !== "running") this.feed.mark(waits ? "Waiting" : "Stopped");
  }

  count(usage) {
    this.#tokens.input += usage?.input_tokens ?? 0;
    this.#tokens.output += usage?.output_tokens ?? 0;
    const { input, output } = this.#tokens;
    const total = (of) => this.#runs.reduce((sum, run) => sum + Number(JSON.stringify(of(run) ?? 0)), 0);
    const hasEnded = this.#runs.length > 0 && this.#runs.every((run) => run.run_id && run.outcome);
    const isPriced = this.#runs.every((run) => run.usage?.cost_usd !== null || !(run.usage.input_tokens + run.usage.output_tokens));
    const recorded = this.#runs.filter((run) => run.run_id);
    const link = ({ run_id }, at) => h("a", { href: `/runs?${new URLSearchParams({ run: run_id })}` }, recorded.length > 1 ? `Run ${at + 1}` : "View run");
    const figures = [
      input + output > 0 && `${number(input)} tokens in, ${number(output)} out`,
      input + output > 0 && hasEnded && (isPriced ? dollars(total((run) => run.usage?.cost_usd)) : "cost unknown"),
      hasEnded && duration(total((run) => run.duration_ms)),
      ...recorded.map(link),
    ];
    fill(this.#footer, figures.filter(Boolean).map((each, at) => [at > 0 && " · ", each]));
  }

  #addRun({ run, messages, isFork }, again) {
    const { feed } = this;
    if (isFork) feed.add(h("small", { class: "muted" }, "This run started from an earlier checkpoint."));
    this.#addAnswers(run);
    this.#addInput(run);
    const events = Map.groupBy(run.events ?? [], ({ after }) => messages.findIndex((message) => message.id === after || message.position === after));
    const addEvents = (at) => events.get(at)?.forEach(({ data }) => feed.event("custom", data));
    addEvents(-1);
    messages.forEach((message, at) => {
      feed.message(message);
      addEvents(at);
    });
    if (isCut(run, "events")) feed.add(h("small", { class: "muted" }, "The run sent more events than its record keeps."));
    for (const answer of run.unfinished ?? []) feed.unfinished(answer);
    if (isCut(run, "unfinished")) feed.add(cutNote("The unfinished answer is"));
    if (run.outcome === "ok") this.#addOutput(run);
    else this.#addEnding(run, again);
  }

  #addInput(run) {
    if (run.input == null) return;
    if (isCut(run, "input")) return this.feed.add(h("div", { class: "user" }, shown(run.input), cutNote("The input is")));
    const messages = ["agent", "graph"].includes(kindOf(run.route)) ? messagesOf(run.input) : [];
    const { messages: _, ...rest } = run.input;
    if (!messages.length || Object.keys(rest).length) this.feed.add(h("div", { class: "user" }, json(messages.length ? rest : run.input)));
    messages.forEach((message) => this.feed.message(message));
  }

  #addAnswers(run) {
    if (!run.answers) return;
    if (isCut(run, "answers")) return this.feed.add(h("div", { class: "user" }, shown(run.answers), cutNote("The answer is")));
    const asked = this.#runs.slice(0, this.#runs.indexOf(run)).flatMap((each) => each.interrupts ?? []);
    // A node that asks twice uses one id for both questions.
    for (const [id, answer] of Object.entries(run.answers)) this.feed.add(answered(asked.findLast((each) => each.interruptId === id), answer));
  }

  #addOutput(run) {
    const kind = kindOf(run.route);
    if (kind === "graph" && run.checkpoint_after) {
      const pick = (values) => (run.output_keys ? Object.fromEntries(run.output_keys.map((name) => [name, values[name]])) : values);
      const load = async () => shown(pick(await this.#records.valuesAfter(run)));
      return this.feed.add(lazy({ class: "output", open: run.last_message == null }, "Output", load));
    }
    // An agent's output is its transcript, unless it has a structured answer. A background run has both.
    const output = kind === "agent" && run.output?.messages?.[0]?.lc ? run.output.structured_response : run.output;
    if (kind !== "agent" || output != null) this.feed.add(valueCard("Output", output ?? null, isCut(run, "output") && cutNote("The output is")));
  }

  #addEnding(run, again) {
    const isAnswered = this.#runs.slice(this.#runs.indexOf(run) + 1).find((each) => each.outcome !== "failed" || each.answers)?.answers;
    if (run.outcome === "failed") {
      const failure = this.feed.add(notice("bad", "The run failed", h("div", { class: "plain" }, run.error), again && again("Try again")));
      if (!again) failure.removeAttribute("role"); // it is no news
    } else if (run.outcome === "cancelled" || (run.outcome === "paused" && !run.interrupts)) {
      const why = run.outcome === "paused" ? "The run reached a breakpoint." : "The run did not reach its end.";
      this.feed.add(notice("", "Stopped", why, again && again("Continue")));
    } else if (run.interrupts && !isAnswered && !this.#waits) {
      for (const each of isCut(run, "interrupts") ? [undefined] : run.interrupts) this.feed.add(answered(each));
    }
  }

  #addGone(run) {
    const load = async () => {
      const messages = messagesOf(await this.#records.valuesAfter(run));
      const feed = new Feed([run]);
      const first = messages.findIndex((message) => message.id === run.first_message);
      for (const message of messages.slice(Math.max(first < 0 ? messages.findLastIndex((each) => each.role === "human") : first, 0))) feed.message(message);
      feed.mark("Stopped");
      return [feed.element, run.error && h("p", { class: "plain" }, `It failed: ${run.error}`)];
    };
    this.feed.add(lazy({ class: "card gone" }, "A run whose messages were since replaced or removed", load));
  }
}
