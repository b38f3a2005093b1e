// One thread on the screen: it starts runs, follows them, and joins one that is under way.
import { api, request } from "../api.js";
import { fill, h, json, notice } from "../dom.js";
import { keepOutput, keptOutputs } from "./outputs.js";
import { isForOthers, prompts } from "./prompts.js";
import { Turn } from "./turn.js";
import { events, messagesOf, parseExact, threadPath } from "./wire.js";

const INBOX_PAGE = 1000;

export class Conversation {
  /** `idle`, `loading`, `starting`, `running`, `waiting` for answers, or `lost` until it is attached again. */
  status = "idle";
  id = null;
  route = null;
  isForOthers = false; // it waits, and only someone else can answer
  #input = null; // of this page's last run, until an event shows that it began
  #values = null;
  #stored = null; // the thread's status on the server
  #turns = h("div", { class: "turns" });
  #ending = h("div", { class: "stack" });
  element = h("div", { class: "stack" }, this.#turns, this.#ending);
  #closed = new AbortController();
  #turn = null;
  #interrupts = [];
  #began = 0;
  #changed;

  constructor(changed) {
    this.#changed = () => this.#closed.signal.aborted || changed();
  }

  /** Gives back its connection, of which a browser has few. The run, if there is one, goes on. */
  close() {
    this.#closed.abort();
  }

  get #keepsState() {
    return /#(agent|graph)$/.test(this.route);
  }

  /** Throws if the server refuses the run, and then nothing has changed. */
  async start(route, input, metadata) {
    const isNew = !this.id;
    const response = await this.#admit(async () => {
      const id = this.id ?? (await api("/server/threads", { body: { metadata } })).thread_id;
      const stream = await request(`${threadPath(id)}/runs/stream`, { body: { route, input } }).catch(async (error) => {
        if (isNew && error.status >= 400 && error.status < 500) await api(threadPath(id), { method: "DELETE" });
        throw error;
      });
      Object.assign(this, { id, route });
      return stream;
    });
    this.#input = input;
    this.#ask(input);
    this.#follow(response);
  }

  async attach() {
    this.#set("loading");
    try {
      await this.#follow(await request(`${threadPath(this.id)}/runs/stream`, { signal: this.#closed.signal }));
    } catch (error) {
      fill(this.#ending, notice("bad", "The thread cannot be opened", error.message));
      this.#set(error.status === 0 || error.status === 503 ? "lost" : "idle");
    }
  }

  async stop() {
    await api(`${threadPath(this.id)}/cancel`, { method: "POST" }).catch((error) => {
      if (error.code !== "no_run_in_flight") fill(this.#ending, notice("bad", "The run cannot be stopped", error.message));
    });
  }

  #set(status) {
    this.status = status;
    this.#changed();
  }

  async #admit(send) {
    const before = this.status;
    this.#began = Date.now();
    this.#set("starting");
    try {
      return await send();
    } catch (error) {
      this.#set(before);
      throw error;
    }
  }

  /** Goes on with the last turn. Throws if the server refuses. */
  async #continue(path, body) {
    if (this.status === "starting") return;
    const response = await this.#admit(() => request(threadPath(this.id) + path, { body: { route: this.route, ...body } }));
    this.#current.feed.mark("Running");
    this.#follow(response);
  }

  /** After a conflict the thread is shown afresh, since someone else has changed it. */
  async #unlessOvertaken(action) {
    try {
      await action();
    } catch (error) {
      if (error.status !== 409 && error.code !== "approval_not_found") throw error;
      await this.attach();
      this.#ending.append(notice("warn", "The thread had changed meanwhile", error.message));
    }
  }

  /** With all the answers the run is streamed. Some of them are only stored, until the others come. */
  async #answer(resume) {
    if (resume.length === this.#interrupts.length) return this.#continue("/resume", { resume });
    for (const { interruptId, payload = null } of resume) await api(`/server/b4/approvals/${encodeURIComponent(interruptId)}`, { body: { payload } });
    await this.attach();
  }

  async #withdraw() {
    await api(`${threadPath(this.id)}/cancel`, { method: "POST" });
    await this.attach();
  }

  /** The thread's prompts that this caller may answer, by id, with the calls' whole arguments. */
  async #inbox() {
    const listed = new Map();
    for (let offset = 0, isFull = true; isFull; offset += INBOX_PAGE) {
      const page = request(`/server/b4/approvals?limit=${INBOX_PAGE}&offset=${offset}`, { signal: this.#closed.signal });
      // A server of an earlier release has no inbox, and its prompts can still be answered.
      const approvals = await page.then(async (response) => parseExact(await response.text()).approvals ?? []).catch(() => []);
      for (const each of approvals) if (each.thread_id === this.id) listed.set(each.interruptId, each);
      isFull = approvals.length === INBOX_PAGE;
    }
    return listed;
  }

  /** A run that failed before it began, for want of an API key say, has not stored its message. */
  async #retry() {
    const id = messagesOf(this.#input).at(-1)?.id;
    const stateOf = (thread) => thread.metadata.route && api(`${threadPath(this.id)}/state`);
    const state = id && (await api(threadPath(this.id)).then(stateOf).catch(() => null));
    const isLost = id && id === this.#turn?.id && !messagesOf(state?.values).some((each) => each.id === id);
    if (this.status !== "idle") return;
    await this.#unlessOvertaken(() => this.#continue("/runs/stream", isLost ? { input: this.#input } : {})).catch((error) =>
      this.#ending.append(notice("bad", "The run cannot continue", error.message)),
    );
  }

  get #current() {
    return this.#turn ?? this.#open();
  }

  #open(asked, input) {
    this.#turn?.feed.mark("Stopped");
    this.#turn = new Turn(this.id, asked, input);
    this.#turns.append(this.#turn.element);
    return this.#turn;
  }

  #ask(input) {
    const messages = this.#keepsState ? messagesOf(input) : [];
    if (messages.length) messages.forEach((each) => this.#show(each));
    else if (input != null) this.#open(null, input);
  }

  #show(message) {
    if (message.role === "human") return this.#open(message);
    this.#current.feed.message(message);
    this.#current.count(message.usage_metadata);
  }

  async #follow(response) {
    this.#interrupts = [];
    if (this.status === "starting") this.#run();
    try {
      for await (const [name, data] of events(response.body, this.#closed.signal)) {
        if (name === "done") return await this.#end(data);
        if (name === "state") this.#restore(data);
        else this.#event(name, data);
      }
    } catch (error) {
      if (this.#closed.signal.aborted) return;
      console.warn(error);
    }
    fill(this.#ending, notice("warn", "The connection was lost", "The thread is shown again as soon as the server answers."));
    this.#set("lost");
  }

  #run() {
    fill(this.#ending, h("div", { class: "working", "aria-hidden": "true" }));
    this.#set("running");
  }

  #event(name, data) {
    this.#input = null;
    if (name === "interrupt") this.#interrupts.push(data);
    else if (name === "usage" || name === "subagent.usage") this.#current.count(data.usage_metadata);
    else this.#current.feed.event(name, data);
  }

  #restore(state) {
    fill(this.#turns);
    fill(this.#ending);
    this.#turn = null;
    this.#values = state.values;
    this.#stored = state.status;
    this.#interrupts = state.interrupts;
    for (const message of messagesOf(state.values)) {
      if (message.role === "human") this.#turn?.recall();
      this.#show(message);
    }
    this.#turn?.recall();
    for (const { input, output } of this.#keepsState ? [] : keptOutputs(this.id)) {
      this.#open(null, input);
      this.#output(output);
    }
    if (!state.live) return;
    this.#began = Date.parse(state.run_started_at);
    if (!state.resume) this.#ask(state.input);
    if (state.turn_truncated) this.#current.feed.add(notice("", "This run is too long to replay", "Reload once it has ended to see all of it."));
    for (const { type, data } of state.turn ?? []) this.#event(type, data);
    this.#run();
  }

  async #end({ output, outcome }) {
    const ran = this.status === "running";
    if (ran) this.#current.spent(Date.now() - this.#began);
    const again = (label) =>
      this.#keepsState && h("div", {}, h("button", { type: "button", onclick: () => this.#retry() }, label));
    if (!ran && this.#stored === "busy") {
      fill(this.#ending, notice("", "Another process has this run", "The thread is shown as of its last checkpoint, and kept up to date."));
      return this.#set("lost");
    }
    this.#turn?.feed.mark(this.#interrupts.length ? "Waiting" : "Stopped");
    if (this.#interrupts.length) {
      const listed = await this.#inbox();
      const send = (resume) => this.#unlessOvertaken(() => this.#answer(resume));
      fill(this.#ending, prompts(this.#interrupts, listed, send, () => this.#unlessOvertaken(() => this.#withdraw())));
      this.isForOthers = this.#interrupts.every((each) => isForOthers(each, listed));
      return this.#set("waiting");
    }
    fill(this.#ending);
    if (ran) this.#stored = outcome === "paused" || outcome === "cancelled" ? "interrupted" : "idle";
    if (this.#stored === "interrupted") {
      fill(this.#ending, notice("", "Stopped", "The run did not reach its end.", again("Continue")));
    } else if (outcome === "failed") {
      fill(this.#ending, notice("bad", "The run failed", h("div", { class: "plain" }, output.error), again("Try again")));
    } else if (!ran && this.route.endsWith("#agent") && this.#lacksAnswer) {
      fill(this.#ending, notice("warn", "The last turn has no answer", "If its run failed, the server's log says why.", again("Try again")));
    } else if (ran || this.#keepsState) {
      this.#output(ran ? output : this.#values);
      if (!this.#keepsState) keepOutput(this.id, this.#current.input, output);
    } else if (keptOutputs(this.id).length) {
      fill(this.#ending, h("p", { class: "muted" }, "These are the runs that this tab has seen. The thread itself keeps no output."));
    } else {
      fill(this.#ending, notice("", "Nothing is stored", "A workflow or chain keeps no output in its thread. Run it again to see one."));
    }
    this.#set("idle");
  }

  /** A thread keeps no error, so this is all that shows of a failed run. A tool's result can be a turn's proper end. */
  get #lacksAnswer() {
    const last = messagesOf(this.#values).at(-1);
    return last?.role === "human" || Boolean(last?.tool_calls?.length);
  }

  /** An agent's output is its transcript, unless it has a structured answer. */
  #output(output) {
    if (this.#keepsState) this.#turn?.feed.conclude(messagesOf(output).at(-1));
    const isAgent = this.route.endsWith("#agent");
    const shown = isAgent ? output?.structured_response : output;
    if (isAgent && shown == null) return;
    const content = typeof shown === "string" ? h("pre", {}, shown) : json(shown);
    this.#current.feed.add(h("details", { class: "output", open: !messagesOf(shown).length }, h("summary", { class: "label" }, "Output"), content));
  }
}
