// The list of threads.
import { api } from "../api.js";
import { badge, fill, h } from "../dom.js";

const PAGE = 50;
const MOST = 1000; // that one search gives
const STATUS = { busy: ["Running", "accent"], interrupted: ["Paused", "warn"] };

export const titleOf = ({ metadata, thread_id }) => (typeof metadata.title === "string" && metadata.title) || thread_id;

export class ThreadList {
  threads = [];
  #limit = PAGE;
  #problem = null;
  #refused = false;
  #asked = 0;
  #current = null;
  #drawn;

  constructor(element, { open, remove }) {
    Object.assign(this, { element, open, remove });
  }

  /** Whether `threads` is now the answer to this call, and not an older one. */
  async refresh() {
    if (this.#refused) return false;
    const asked = ++this.#asked;
    try {
      const threads = await api("/server/threads/search", { body: { limit: this.#limit } });
      if (asked !== this.#asked) return false;
      this.threads = threads;
      this.#problem = null;
    } catch (error) {
      this.#refused = error.status === 401 || error.status === 403;
      this.#problem = `The threads cannot be listed. ${error.message}`;
    }
    this.draw(this.#current);
    return !this.#problem;
  }

  /** Only if something has changed, since drawing takes the focus away. */
  draw(current) {
    this.#current = current;
    const picture = JSON.stringify([this.threads, this.#problem, current]);
    if (picture === this.#drawn) return;
    this.#drawn = picture;
    const focused = this.element.contains(document.activeElement) && document.activeElement.id;
    const more = () => {
      this.#limit += PAGE;
      this.refresh();
    };
    fill(
      this.element,
      (this.#problem || !this.threads.length) && h("p", { class: "muted" }, this.#problem ?? "No threads yet. Your first message starts one."),
      h("ul", {}, this.threads.map((thread) => this.#item(thread))),
      this.threads.length === this.#limit && this.#limit < MOST && h("button", { class: "quiet", onclick: more }, "Show older"),
    );
    if (focused) document.getElementById(focused)?.focus();
  }

  #item(thread) {
    const id = thread.thread_id;
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.open(id);
    };
    const when = new Date(thread.updated_at).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
    const about = [String(thread.metadata.route ?? "").split("#")[0], when].filter(Boolean).join(" · ");
    const link = h(
      "a",
      { id: `open-${id}`, href: `/?${new URLSearchParams({ thread: id })}`, "aria-current": id === this.#current && "true", onclick },
      h("span", { class: "clip" }, titleOf(thread)),
      h("small", { class: "muted clip" }, thread.status in STATUS && [badge(...STATUS[thread.status]), " "], about),
    );
    const remove = { id: `delete-${id}`, class: "quiet", "aria-label": `Delete ${titleOf(thread)}`, onclick: () => this.remove(thread) };
    return h("li", {}, link, h("button", remove, "×"));
  }
}
