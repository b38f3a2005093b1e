// One thread on the screen. It is drawn from its messages and its recorded runs, and a run under way adds its events.
import { api, request } from "../api.js";
import { fill, h, notice } from "../dom.js";
import { upload } from "./files.js";
import { turnsOf } from "./history.js";
import { isForOthers, prompts } from "./prompts.js";
import { Records } from "./records.js";
import { Turn, valueCard } from "./turn.js";
import { events, kindOf, messagesOf, parseExact, threadPath } from "./wire.js";

const INBOX_PAGE = 1000;
const NEVER_RUN = { status: "idle", values: {}, interrupts: [] };
// The thread is read afresh after a run, so `done` need not repeat it. A server of an earlier release refuses this in a resume.
const ONLY_NEW = { messages: "new" };
const keepsState = (route) => ["agent", "graph"].includes(kindOf(route));

export class Conversation {
  /** `idle`, `loading`, `starting`, `running`, `waiting` for answers, or `lost` until it is attached again. */
  status = "idle";
  id = null;
  route = null;
  isForOthers = false; // it waits, and only someone else can answer
  #state = NEVER_RUN; // as the server's `state` event last gave it
  #version = null; // of the thread, when it was last read
  #ownRecords = null;
  #live = null; // the run under way, in the form of a record
  #unrecorded = null; // a run that this page saw end, in case the server has no record of it
  #drawn = new Map(); // turns that have ended, by what they show
  #turn = null; // the last
  #earlier = h("div");
  #turns = h("div", { class: "turns" });
  #ending = h("div", { class: "stack" });
  #remark = h("div"); // on what this page last tried
  element = h("div", { class: "stack" }, this.#earlier, this.#turns, this.#ending, this.#remark);
  #closed = new AbortController();
  #changed;

  constructor(changed) {
    this.#changed = () => this.#closed.signal.aborted || changed();
  }

  /** Gives back its connection, of which a browser has few. The run, if there is one, goes on. */
  close() {
    this.#closed.abort();
  }

  get #records() {
    return (this.#ownRecords ??= new Records(this.id, this.#closed.signal));
  }

  /** Throws if the server refuses the run, and then a new thread is deleted again. */
  async start(route, input, metadata, files) {
    const isNew = !this.id;
    const response = await this.#admit(async () => {
      const id = this.id ?? (await api("/server/threads", { body: { metadata } })).thread_id;
      const post = () => request(`${threadPath(id)}/runs/stream`, { body: { route, input, ...ONLY_NEW } });
      const stream = await upload(id, files).then(post).catch(async (error) => {
        if (isNew && error.status >= 400 && error.status < 500) await api(threadPath(id), { method: "DELETE" });
        throw error;
      });
      Object.assign(this, { id, route });
      return stream;
    });
    this.#run({ input });
    this.#follow(response);
  }

  /** Reads the thread afresh, and follows its run if it has one. */
  async attach() {
    this.#set("loading");
    try {
      const { version, metadata } = await this.#records.thread();
      this.#version = version;
      await this.#records.load();
      this.route = metadata.route ?? this.#records.runs.at(-1)?.route ?? this.route;
      if (metadata.route) return await this.#follow(await request(`${threadPath(this.id)}/runs/stream`, { signal: this.#closed.signal }));
      this.#state = NEVER_RUN;
      await this.#settle();
    } catch (error) {
      if (this.#closed.signal.aborted) return;
      fill(this.#ending, notice("bad", "The thread cannot be opened", error.message));
      this.#set(error.status === 0 || error.status === 503 ? "lost" : "idle");
    }
  }

  /** Shows what has happened elsewhere since the thread was read. */
  async catchUp() {
    const isAtRest = () => this.id && ["idle", "waiting"].includes(this.status);
    if (this.status === "lost" && this.id) return void this.attach();
    if (!isAtRest()) return;
    const known = this.#version;
    const now = await this.#records.thread().catch(() => null);
    if (now && now.version !== known && known === this.#version && isAtRest()) this.attach();
  }

  async stop() {
    await api(`${threadPath(this.id)}/cancel`, { method: "POST" }).catch((error) => {
      if (error.code !== "no_run_in_flight") fill(this.#remark, notice("bad", "The run cannot be stopped", error.message));
    });
  }

  #set(status) {
    this.status = status;
    this.#changed();
  }

  async #admit(send) {
    const before = this.status;
    fill(this.#remark);
    this.#set("starting");
    try {
      return await send();
    } catch (error) {
      this.#set(before);
      throw error;
    }
  }

  /** Throws if the server refuses. `run` is what its record will say. */
  async #post(path, body, run) {
    if (this.status === "starting") return;
    const response = await this.#admit(() => request(threadPath(this.id) + path, { body: { route: this.route, ...body } }));
    this.#run(run);
    this.#follow(response);
  }

  /** After a conflict the thread is shown afresh, since someone else has changed it. */
  async #unlessOvertaken(title, action) {
    const known = this.#version;
    try {
      await action();
    } catch (error) {
      if (error.status !== 409 && error.code !== "approval_not_found") throw error;
      const now = await this.#records.thread().catch(() => null);
      if (now?.version === known) throw error;
      fill(this.#remark, notice("warn", title, "The thread had changed meanwhile. This is how it stands now."));
      if (["idle", "waiting"].includes(this.status)) this.attach();
    }
  }

  /** With all the answers the run is streamed. Some of them are only stored, until the others come. */
  async #answer(resume) {
    if (resume.length === this.#state.interrupts.length) return this.#post("/resume", { resume }, { continues: true, answers: answersOf(resume) });
    for (const { interruptId, payload = null } of resume) await api(`/server/b4/approvals/${encodeURIComponent(interruptId)}`, { body: { payload, thread_id: this.id } });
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

  /** A button that sends `input` again or, with none, goes on from the last checkpoint. */
  #again(label, route, input) {
    const post = () => this.#post("/runs/stream", { route, input, ...ONLY_NEW }, input === undefined ? { route, continues: true } : { route, input });
    const refused = (error) => fill(this.#remark, notice("bad", "The run cannot continue", error.message));
    const onclick = () => this.status === "idle" && this.#unlessOvertaken("The run was not started", post).catch(refused);
    return h("div", {}, h("button", { type: "button", onclick }, label));
  }

  /** A workflow or chain starts over, and so does a run whose input never reached the thread. */
  #againFor(parts, label) {
    const runs = parts.map((part) => part.run).filter(Boolean);
    const { route, input, cut } = runs[0];
    const isStored = parts[0].messages.length > 0 || runs.some((run) => run.checkpoint_after) || runs[0].continues;
    if (keepsState(route) && isStored) return this.#again(label, route);
    return input !== undefined && !cut?.includes("input") && this.#again("Try again", route, input);
  }

  async #follow(response) {
    try {
      for await (const [name, data] of events(response.body, this.#closed.signal)) {
        if (name === "done") return await (this.status === "running" ? this.#end(data) : this.#settle());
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

  #event(name, data) {
    if (name === "usage" || name === "subagent.usage") this.#turn.count(data.usage_metadata);
    else this.#turn.feed.event(name, data);
  }

  #restore(state) {
    this.#state = state;
    if (!state.live) return;
    const { run_id, route, continues } = this.#records.runs.find((run) => run.status === "running") ?? {};
    const goesOn = state.resume || (continues ?? (state.input == null && keepsState(this.route)));
    const answers = state.resume && Array.isArray(state.input) ? answersOf(state.input) : undefined;
    this.#run({ run_id, route, ...(goesOn ? { continues: true, answers } : { input: state.input }) });
    if (state.turn_truncated) this.#turn.feed.add(notice("", "This run is too long to replay", "All of it is shown once it has ended."));
    for (const { type, data } of state.turn ?? []) this.#event(type, data);
  }

  #run(run) {
    this.#live = { ...run, route: run.route ?? this.route, status: "running", follows: this.#ended.at(-1)?.run_id };
    this.#unrecorded = null;
    this.#draw([...this.#ended, this.#live]);
    fill(this.#ending, h("div", { class: "working", "aria-hidden": "true" }));
    this.#set("running");
  }

  /** What the events drew gives way to what is stored, so that the turn reads now as it will later. */
  #end({ output, outcome }) {
    const recorded = kindOf(this.#live.route) === "agent" ? output?.structured_response : output;
    this.#unrecorded = { ...this.#live, status: "ended", outcome, ...(outcome === "failed" ? { error: output.error } : { output: recorded }) };
    return this.attach();
  }

  get #ended() {
    return this.#records.runs.filter((run) => run.status !== "running");
  }

  #draw(runs, { waits = false } = {}) {
    const messages = keepsState(this.route) ? messagesOf(this.#state.values) : [];
    let turns = turnsOf(messages, runs);
    const { hasEarlier } = this.#records;
    if (hasEarlier) turns = turns.slice(Math.max(turns.findIndex((parts) => parts.some((part) => part.run)), 0));
    const before = this.#drawn;
    this.#drawn = new Map();
    const elements = turns.map((parts, at) => {
      const isLast = at === turns.length - 1;
      const isOpen = isLast && (waits || parts.some((part) => part.run && part.run.outcome !== "ok"));
      const key = JSON.stringify(parts.map(({ run, messages, isGone }) => [run?.run_id, run?.status, messages, isGone]));
      const options = isOpen ? { waits, again: !waits && ((label) => this.#againFor(parts, label)) } : {};
      // A turn that is kept keeps its unfolded cards, and the reader's selection.
      this.#turn = (!isOpen && !this.#drawn.has(key) && before.get(key)) || new Turn(parts, this.#records, options);
      if (!isOpen) this.#drawn.set(key, this.#turn);
      return this.#turn.element;
    });
    const wanted = new Set(elements);
    for (const element of [...this.#turns.children]) if (!wanted.has(element)) element.remove();
    elements.forEach((element, at) => this.#turns.children[at] === element || this.#turns.insertBefore(element, this.#turns.children[at] ?? null));
    const widen = () => ["idle", "waiting"].includes(this.status) && (this.#records.widen(), this.attach());
    fill(this.#earlier, hasEarlier && h("button", { type: "button", onclick: widen }, "Show earlier runs"));
    return turns.at(-1) ?? [];
  }

  /** Draws a thread that has no run in the server's process. */
  async #settle() {
    const { status, interrupts, values } = this.#state;
    if (status !== "busy" && this.#ended.length < this.#records.runs.length) await this.#records.load(); // it has just ended
    const runs = [...this.#records.runs];
    if (this.#unrecorded && this.#unrecorded.follows === this.#ended.at(-1)?.run_id) runs.push(...unrecorded(this.#unrecorded, values));
    const listed = interrupts.length ? await this.#inbox() : null;
    const last = this.#draw(runs, { waits: interrupts.length > 0 });
    if (status === "busy") {
      fill(this.#ending, notice("", "Another process has this run", "The thread is shown as of its last checkpoint, and kept up to date."));
      return this.#set("lost");
    }
    if (interrupts.length) {
      const send = (resume) => this.#unlessOvertaken("Your answer came too late, and was not used", () => this.#answer(resume));
      const withdraw = () => this.#unlessOvertaken("The request was not withdrawn", () => this.#withdraw());
      fill(this.#ending, prompts(interrupts, listed, send, withdraw));
      this.isForOthers = interrupts.every((each) => isForOthers(each, listed));
      return this.#set("waiting");
    }
    const run = last.findLast((part) => part.run)?.run;
    const isWithdrawn = run?.interrupts && status === "interrupted";
    fill(this.#ending, (!run || isWithdrawn) && this.#endingWithoutRecord());
    this.#set("idle");
  }

  /** All that the thread itself tells of how its last run ended. */
  #endingWithoutRecord() {
    const { status, values } = this.#state;
    const kind = kindOf(this.route);
    const again = (label) => keepsState(this.route) && this.#again(label, this.route);
    if (this.#state === NEVER_RUN) return notice("", "This thread is empty", "No run has begun in it. Choose a route, and send its first input.");
    if (status === "interrupted") return notice("", "Stopped", "The run did not reach its end.", again("Continue"));
    if (kind === "graph") return valueCard("State", values);
    if (kind !== "agent") return Object.keys(values).length ? valueCard("Last output", values) : notice("", "Nothing is stored", "This thread has no recorded run.");
    const last = messagesOf(values).at(-1); // a tool's result can be a turn's proper end
    if (last?.role === "human" || last?.tool_calls?.length) return notice("warn", "The last turn has no answer", "If its run failed, the server's log says why.", again("Try again"));
    return values.structured_response != null && valueCard("Output", values.structured_response);
  }
}

const answersOf = (resume) => Object.fromEntries(resume.map(({ interruptId, payload = null }) => [interruptId, payload]));

/** The thread tells the rest of a run whose input it has. */
function unrecorded(run, values) {
  const id = keepsState(run.route) && messagesOf(run.input)[0]?.id;
  const isStored = run.continues || (id && messagesOf(values).some((message) => message.id === id));
  if (run.outcome === "paused" || (isStored && run.outcome !== "failed")) return [];
  return [isStored ? { ...run, input: undefined, first_message: id || undefined } : run];
}
