// The route's parameters and the input of the next run.
import { byId, fill, h } from "../dom.js";
import { formEditor, jsonEditor, messageEditor } from "./editors.js";

const message = messageEditor(); // one for all routes, so that a draft outlives a change of route

function editorsOf(route) {
  const json = (initial) => jsonEditor("Input, as JSON", JSON.stringify(initial));
  if (route.kind === "agent") return { Message: message, JSON: json({ messages: [{ role: "user", content: "" }] }) };
  if (route.input?.properties) return { Form: formEditor(route.input, route.params.map((each) => each.name)), JSON: json({}) };
  return route.kind === "graph" ? { JSON: json({}), Message: message } : { JSON: json({}) };
}

export class Composer {
  #route;
  #editor;
  #drawn;
  #params = [];

  setRoute(route) {
    byId("composer").hidden = !route;
    if (!route || this.#drawn === JSON.stringify(route)) return;
    this.#drawn = JSON.stringify(route);
    this.#route = route;
    const editors = Object.entries(editorsOf(route));
    const buttons = editors.map(([name], index) => h("button", { type: "button", class: "quiet", onclick: () => choose(index) }, name));
    const choose = (chosen) => {
      this.#editor = editors[chosen][1];
      buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
      fill(byId("editor"), this.#editor.element);
      fill(byId("send"), this.#editor === message ? "Send" : "Run");
      fill(byId("hint"), this.#editor === message ? "Enter sends, Shift+Enter adds a line, Escape stops" : "Ctrl+Enter runs, Escape stops");
    };
    fill(byId("modes"), buttons);
    choose(0);
    this.#params = route.params.map(({ name, kind }) => h("input", { name, form: "composer", placeholder: kind === "one" ? "" : "a/b/c" }));
    fill(byId("params"), this.#params.map((input) => h("label", {}, h("code", {}, input.name), " ", input)));
  }

  /** A thread that has run remembers its parameters, so there they may be left empty. */
  setThread(thread) {
    this.#params.forEach((input, index) => {
      input.required = !thread && this.#route.params[index].kind !== "optional_rest";
      if (thread) input.value = [thread.metadata.params?.[input.name] ?? ""].flat().join("/");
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
    const isObject = input?.constructor === Object && !Array.isArray(input);
    return { input: isObject ? { ...params, ...input } : input, params };
  }

  /** Empties the message box. Returns a function that puts the text back. */
  take() {
    if (this.#editor !== message) return () => {};
    const draft = message.element.value;
    message.element.value = "";
    return () => (message.element.value = draft + message.element.value);
  }

  /** A parameter that the run needs comes before the input. */
  focus() {
    const missing = this.#params.find((input) => input.validity.valueMissing);
    (missing ?? byId("editor").querySelector("textarea, input, select") ?? byId("send")).focus();
  }
}
