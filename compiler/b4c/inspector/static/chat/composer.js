// The route's parameters and the input of the next run. Both are saved as a draft while they are typed.
import { api } from "../api.js";
import { byId, fill, h } from "../dom.js";
import { readDraft, saveDraft } from "../drafts.js";
import { fieldsHint, formEditor, jsonEditor, messageEditor } from "./editors.js";

const message = messageEditor(); // one for all routes, so that a draft outlives a change of route
message.element.value = readDraft("message").text ?? "";

const isObject = (value) => value?.constructor === Object;
const openThread = () => new URLSearchParams(location.search).get("thread");

export class Composer {
  #route;
  #thread;
  #drawn;
  #draft = {}; // the route's: `mode`, the text of `Form` and `JSON`, `params`, and the `thread` that those are for
  #schema;
  #json;
  #editors = {};
  #mode;
  #params = [];

  constructor() {
    for (const id of ["editor", "params"]) byId(id).addEventListener("input", () => this.#save());
  }

  get #editor() {
    return this.#editors[this.#mode];
  }

  /** With no route, what is on show stays, since the route may be back after the next save. */
  setRoute(route) {
    if (!route || this.#drawn === JSON.stringify(route)) return;
    byId("composer").hidden = false;
    this.#drawn = JSON.stringify(route);
    this.#route = route;
    this.#draft = readDraft(route.key);
    const template = route.kind === "agent" ? { messages: [{ role: "user", content: "" }] } : {};
    this.#json = jsonEditor("Input, as JSON");
    this.#json.restore(this.#draft.JSON ?? JSON.stringify(template));
    this.#setSchema(route.input, this.#draft.mode);
    this.#params = route.params.map(({ name, kind }) =>
      h("input", { name, form: "composer", placeholder: kind === "one" ? "" : "a/b/c", value: this.#draft.params?.[name] }),
    );
    fill(byId("params"), this.#params.map((input) => h("label", {}, h("code", {}, input.name), " ", input)));
    this.setThread(this.#thread);
  }

  /** The sources do not tell the input of a graph or a chain, so the running server is asked. */
  async loadSchema() {
    const route = this.#route;
    if (!route || route.kind === "agent" || route.input) return;
    const answer = await api(`/server/langgraph/assistants/${encodeURIComponent(route.key)}/schemas`).catch(() => null);
    if (route !== this.#route || !answer?.input_schema?.properties) return;
    // A graph's schema is often its whole state, most of which its nodes fill in.
    const schema = route.kind === "graph" ? { ...answer.input_schema, required: [], isPartial: true } : answer.input_schema;
    if (JSON.stringify(schema) !== JSON.stringify(this.#schema)) this.#setSchema(schema, this.#draft.mode ?? this.#mode);
  }

  #setSchema(schema, mode) {
    const { kind, params } = this.#route;
    this.#schema = kind !== "agent" && schema?.properties ? schema : null;
    const form = this.#schema && formEditor(schema, params.map((each) => each.name));
    if (form && this.#draft.Form) form.restore(this.#draft.Form);
    if (kind === "agent") this.#editors = { Message: message, JSON: this.#json };
    else this.#editors = { ...(form && { Form: form }), JSON: this.#json, ...(kind === "graph" && { Message: message }) };
    const names = Object.keys(this.#editors);
    fill(byId("modes"), names.map((name) => h("button", { type: "button", class: "quiet", onclick: () => this.#switchTo(name) }, name)));
    this.#show(names.includes(mode) ? mode : names[0]);
  }

  #show(mode) {
    this.#mode = mode;
    for (const button of byId("modes").children) button.ariaPressed = button.textContent === mode;
    if (!this.#editor.element.isConnected) fill(byId("editor"), this.#editor.element);
    fill(byId("fields"), mode === "JSON" && this.#schema && fieldsHint(this.#schema, this.#route.params.map((each) => each.name)));
    fill(byId("send"), mode === "Message" ? "Send" : "Run");
    fill(byId("hint"), mode === "Message" ? "Enter sends, Shift+Enter adds a line, Escape stops" : "Ctrl+Enter runs, Escape stops");
  }

  #switchTo(mode) {
    if (mode === this.#mode || !this.#carryValues()) return;
    this.#show(mode);
    this.#save();
  }

  /** Copies the form to the JSON, or the JSON to the form. False if it cannot be read, and then the page says why. */
  #carryValues() {
    const { Form: form, JSON: json } = this.#editors;
    if (!form || this.#editor === message) return true;
    const controls = [...byId("editor").querySelectorAll("textarea, input")];
    const unreadable = controls.find(({ value, validity }) => validity.badInput || (validity.customError && value.trim()));
    if (unreadable) return unreadable.reportValidity();
    const value = this.#editor === json && !json.save().trim() ? {} : this.#editor.read();
    if (!isObject(value)) {
      json.element.setCustomValidity("Only a JSON object fits the form.");
      return json.element.reportValidity();
    }
    (this.#editor === form ? json : form).write(value);
    return true;
  }

  #save() {
    saveDraft("message", { text: message.element.value });
    const params = Object.fromEntries(this.#params.map(({ name, value }) => [name, value]));
    const texts = { JSON: this.#json.save(), Form: this.#editors.Form?.save() ?? this.#draft.Form };
    this.#draft = { ...this.#draft, ...texts, params, mode: this.#mode, thread: openThread() };
    saveDraft(this.#route.key, this.#draft);
  }

  /** A thread that has run remembers its parameters, so there they may be left empty. */
  setThread(thread) {
    this.#thread = thread;
    const params = thread && this.#draft.thread === thread.thread_id ? this.#draft.params : thread?.metadata.params;
    this.#params.forEach((input, index) => {
      input.required = !thread && this.#route.params[index].kind !== "optional_rest";
      if (thread) input.value = [params?.[input.name] ?? ""].flat().join("/");
    });
  }

  setWaiting(isWaiting) {
    message.element.placeholder = isWaiting ? "Answer the prompt above to go on" : "Write a message";
  }

  /** `{input, params}`, or nothing if the message is blank. */
  read() {
    const input = this.#editor.read();
    if (input === undefined) return null;
    const entry = ({ name, value }, index) => [name, this.#route.params[index].kind === "one" ? value : value.split("/").filter(Boolean)];
    const params = Object.fromEntries(this.#params.map(entry).filter(([, value]) => value.length));
    return { input: isObject(input) ? { ...params, ...input } : input, params };
  }

  /** Empties the message box. Returns a function that puts the text back. */
  take() {
    if (this.#editor !== message) return () => {};
    const draft = message.element.value;
    message.element.value = "";
    this.#save();
    return () => {
      message.element.value = draft + message.element.value;
      this.#save();
    };
  }

  /** A parameter that the run needs comes before the input. */
  focus() {
    const missing = this.#params.find((input) => input.validity.valueMissing);
    (missing ?? byId("editor").querySelector("textarea, input, select") ?? byId("send")).focus();
  }
}
