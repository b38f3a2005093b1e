// The list of threads, a page at a time. The server searches and filters, so both cover every thread.
import { api } from "../api.js";
import { badge, byId, fill, h } from "../dom.js";
import { number } from "../text.js";
import { readDraft, saveDraft } from "../drafts.js";

const PAGE = 50;
const STATUS = { busy: ["Running", "accent"], interrupted: ["Paused", "warn"], failed: ["Failed", "bad"] };
const BY_STATUS = { failed: { status: "idle", failed: true }, idle: { status: "idle", failed: false } };

export const titleOf = ({ metadata, thread_id }) => (typeof metadata.title === "string" && metadata.title) || thread_id;

export class ThreadList {
  #threads = [];
  #filters = { text: "", route: "", status: "", ...readDraft("filters") };
  #offset = 0; // of the page that is asked for
  #shownOffset = 0;
  #hasOlder = false;
  #problem = null;
  #refused = false;
  #asked = 0;
  #restUntil = 0;
  #current = null;
  #drawn;

  constructor(element, { open, remove }) {
    Object.assign(this, { element, open, remove });
    let typing;
    for (const name of ["text", "route", "status"]) {
      const control = byId(`thread-${name}`);
      control.value = this.#filters[name];
      control.addEventListener("input", () => {
        this.#filters[name] = control.value;
        saveDraft("filters", this.#filters);
        this.#offset = 0;
        clearTimeout(typing);
        typing = setTimeout(() => this.#turn(0), name === "text" ? 250 : 0);
      });
    }
    byId("newer").addEventListener("click", () => this.#turn(this.#shownOffset - PAGE));
    byId("older").addEventListener("click", () => this.#turn(this.#shownOffset + PAGE));
  }

  /** The filter keeps its route even while the app lacks it. */
  setRoutes(routes) {
    const keys = new Set([...routes.map((each) => each.key), this.#filters.route].filter(Boolean));
    const options = [...keys].map((key) => h("option", { value: key }, key.split("#")[0]));
    fill(byId("thread-route"), h("option", { value: "" }, "Any route"), options).value = this.#filters.route;
  }

  /** A search may read every thread, so after a slow one the list rests before it is read again unasked. */
  async poll() {
    if (performance.now() >= this.#restUntil) await this.refresh();
  }

  async refresh() {
    if (this.#refused) return;
    const [asked, start, offset] = [++this.#asked, performance.now(), this.#offset];
    const { text, route, status } = this.#filters;
    const filters = { ...(text && { text }), ...(route && { metadata: { route } }), ...(status && (BY_STATUS[status] ?? { status })) };
    this.#restUntil = Infinity;
    const search = api("/server/threads/search", { body: { ...filters, offset, limit: PAGE + 1 } });
    const { threads, error } = await search.then((threads) => ({ threads }), (error) => ({ error }));
    if (asked !== this.#asked) return;
    this.#restUntil = performance.now() + Math.min(5 * (performance.now() - start), 10_000);
    if (threads?.length === 0 && offset > 0) return this.#turn(offset - PAGE);
    if (threads) [this.#threads, this.#hasOlder, this.#shownOffset] = [threads.slice(0, PAGE), threads.length > PAGE, offset];
    this.#refused = error?.status === 401 || error?.status === 403;
    this.#problem = error ? `The threads cannot be listed. ${error.message}` : null;
    this.draw(this.#current);
  }

  async #turn(offset) {
    this.#offset = Math.max(offset, 0);
    await this.refresh();
    this.element.scrollTop = 0;
  }

  /** Only if something has changed, since drawing takes the focus away. */
  draw(current) {
    this.#current = current;
    const isFiltered = Object.values(this.#filters).some(Boolean);
    const blank = !this.#threads.length && (isFiltered ? "No thread matches." : "No threads yet. Your first message starts one.");
    const picture = JSON.stringify([this.#threads, this.#problem, current, blank, this.#shownOffset, this.#hasOlder]);
    if (picture === this.#drawn) return;
    this.#drawn = picture;
    const focused = this.element.contains(document.activeElement) && document.activeElement.id;
    fill(
      this.element,
      (this.#problem || blank) && h("p", { class: "muted" }, this.#problem ?? blank),
      h("ul", {}, this.#threads.map((thread) => this.#item(thread))),
    );
    if (focused) document.getElementById(focused)?.focus();
    byId("thread-pages").hidden = !this.#shownOffset && !this.#hasOlder;
    byId("newer").disabled = !this.#shownOffset;
    byId("older").disabled = !this.#hasOlder;
    fill(byId("thread-range"), `${number(this.#shownOffset + 1)}–${number(this.#shownOffset + this.#threads.length)}`);
  }

  #item(thread) {
    const id = thread.thread_id;
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.open(id);
    };
    // Beside a badge and a route, there is room for the time or the day, but not for both.
    const updated = new Date(thread.updated_at);
    const isToday = updated.toDateString() === new Date().toDateString();
    const when = updated.toLocaleString([], isToday ? { hour: "numeric", minute: "2-digit" } : { month: "short", day: "numeric" });
    const about = [String(thread.metadata.route ?? "").split("#")[0], when].filter(Boolean).join(" · ");
    const status = thread.failed ? "failed" : thread.status;
    const link = h(
      "a",
      { id: `open-${id}`, href: `/?${new URLSearchParams({ thread: id })}`, "aria-current": id === this.#current && "true", onclick },
      h("span", { class: "clip" }, titleOf(thread)),
      h("small", { class: "muted clip", title: updated.toLocaleString() }, status in STATUS && [badge(...STATUS[status]), " "], about),
    );
    const remove = { id: `delete-${id}`, class: "quiet", "aria-label": `Delete ${titleOf(thread)}`, onclick: () => this.remove(thread) };
    return h("li", {}, link, h("button", remove, "×"));
  }
}
