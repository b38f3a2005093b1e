// The thread's files, and those that wait to go with the next run.
import { api } from "../api.js";
import { byId, fill, h } from "../dom.js";
import { threadPath } from "./wire.js";

const filePath = (threadId, name) => `${threadPath(threadId)}/files/${encodeURIComponent(name)}`;

export class Attachments {
  files = [];

  constructor() {
    const picker = byId("file-picker");
    byId("attach").addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => {
      const picked = [...picker.files];
      picker.value = ""; // so that the same file can be picked again
      this.#set([...this.files.filter(({ name }) => !picked.some((each) => each.name === name)), ...picked]);
    });
  }

  remove(files) {
    this.#set(this.files.filter((each) => !files.includes(each)));
  }

  /** An agent's input, with a `b4_file` part for each file in its last message. */
  addTo(input) {
    const last = Array.isArray(input?.messages) && input.messages.at(-1);
    if (!this.files.length || last?.content == null) return input;
    const said = typeof last.content === "string" ? [{ type: "text", text: last.content }] : [last.content].flat();
    const content = [...said, ...this.files.map(({ name }) => ({ type: "b4_file", name }))];
    return { ...input, messages: input.messages.with(-1, { ...last, content }) };
  }

  #set(files) {
    this.files = files;
    const chip = (file) =>
      h("button", { type: "button", class: "quiet", "aria-label": `Remove ${file.name}`, onclick: () => this.remove([file]) }, `× ${file.name}`);
    fill(byId("attached"), files.map(chip));
  }
}

export async function upload(threadId, files) {
  for (const file of files) await api(filePath(threadId, file.name), { method: "PUT", body: file });
}

let drawn = { talk: null, listing: "" };

/** A link to each file of the conversation's thread. It is read whenever a run has ended or paused. */
export async function drawFiles(talk) {
  if (drawn.talk !== talk) {
    drawn = { talk, listing: "" };
    fill(byId("files"));
  }
  if (!talk.id || !["idle", "waiting"].includes(talk.status)) return;
  // A server of an earlier release has no files, and neither has an app's own store.
  const { files = [] } = await api(`${threadPath(talk.id)}/files`).catch(() => ({}));
  if (drawn.talk !== talk || drawn.listing === JSON.stringify(files)) return;
  drawn.listing = JSON.stringify(files);
  const link = ({ name, size }) => h("a", { href: `/api${filePath(talk.id, name)}`, download: name, title: `${size.toLocaleString()} bytes` }, name);
  fill(byId("files"), files.length > 0 && h("span", { class: "muted" }, "Files"), files.map(link));
}
