// One thread's recorded runs, and what they point at.
import { request } from "../api.js";
import { parseExact, readMessage, threadPath } from "./wire.js";

const PAGE = 100;
const NOT_OFFERED = [403, 404, 405, 501]; // to this caller, or by a server of an earlier release

export class Records {
  runs = []; // oldest first
  hasEarlier = false;
  #pages = 1;
  #path;
  #signal;
  #subagents = new Map(); // by run
  #states = new Map();

  constructor(thread, signal) {
    this.#path = threadPath(thread);
    this.#signal = signal;
  }

  /** Its `version` differs once anything has happened in it. A run that cannot start changes only the list of runs. */
  async thread() {
    const [thread, runs] = await Promise.all([this.#get(""), this.#optional("/runs?limit=1")]);
    return { ...thread, version: JSON.stringify([thread.updated_at, thread.status, runs?.[0]?.run_id, runs?.[0]?.status]) };
  }

  widen() {
    this.#pages++;
  }

  async load() {
    const found = new Map(); // a run that begins meanwhile moves the pages
    let isFull = true;
    for (let page = 0; isFull && page < this.#pages; page++) {
      const runs = (await this.#optional(`/runs?detail=true&limit=${PAGE + 1}&offset=${page * PAGE}`)) ?? [];
      for (const run of runs.slice(0, PAGE)) found.set(run.run_id, run);
      isFull = runs.length > PAGE;
    }
    const hasBegun = (run) => run.status === "running" || run.checkpoint_after || run.continues || run.error || "input" in run;
    const runs = [...found.values()].filter((run) => run.status !== "pending" && hasBegun(run)).reverse();
    await Promise.all(runs.filter((run) => run.subagents).map((run) => this.#addSubagents(run)));
    Object.assign(this, { runs, hasEarlier: isFull });
  }

  /** The thread's values as the run left them. */
  valuesAfter({ run_id }) {
    if (!this.#states.has(run_id)) {
      const values = this.#get(`/runs/${run_id}/state`).then((state) => state.values);
      this.#states.set(run_id, values);
      values.catch(() => this.#states.delete(run_id));
    }
    return this.#states.get(run_id);
  }

  async #addSubagents(run) {
    const stored = this.#subagents.get(run.run_id) ?? (await this.#optional(`/runs/${run.run_id}/subagents`))?.subagents ?? [];
    if (run.outcome) this.#subagents.set(run.run_id, stored);
    run.delegated = stored.map((each) => ({ ...each, messages: each.messages.map(readMessage) }));
  }

  async #get(path) {
    return parseExact(await (await request(this.#path + path, { signal: this.#signal })).text());
  }

  #optional(path) {
    return this.#get(path).catch((error) => (NOT_OFFERED.includes(error.status) ? null : Promise.reject(error)));
  }
}
