// The ways to write a run's input. Each is `{element, read}`, and reports faults as the browser's own validation.
import { h } from "../dom.js";
import { parseExact } from "./wire.js";

export function messageEditor() {
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    element.form.requestSubmit();
  };
  const element = h("textarea", { class: "message", rows: 1, "aria-label": "Message", placeholder: "Write a message", onkeydown });
  const read = () => (element.value.trim() ? { messages: [{ role: "user", content: element.value, id: crypto.randomUUID() }] } : undefined);
  return { element, read };
}

export function jsonEditor(label, initial = "", required = true) {
  const read = () => (element.value.trim() || required ? parseExact(element.value) : undefined);
  const oninput = () => {
    try {
      read();
      element.setCustomValidity("");
    } catch (error) {
      element.setCustomValidity(`This is not JSON: ${error.message}`);
    }
  };
  const element = h("textarea", { class: "json", "aria-label": label, spellcheck: "false", required, oninput }, initial);
  return { element, read };
}

/** The schema behind a reference, or behind `X | None`. */
function resolved(schema, root) {
  const options = schema.anyOf?.filter((each) => each.type !== "null");
  if (options?.length === 1) return { ...resolved(options[0], root), ...schema, nullable: true };
  return schema.$ref ? { ...root.$defs?.[schema.$ref.split("/").pop()], ...schema } : schema;
}

function control(name, schema, required) {
  const preset = schema.default == null ? null : typeof schema.default === "string" ? schema.default : JSON.stringify(schema.default);
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  if (choices) {
    const options = choices.map((each) => h("option", {}, String(each)));
    const element = h("select", { "aria-label": name, required }, h("option", { value: "" }, preset ? `Default: ${preset}` : ""), options);
    return { element, read: () => choices[element.selectedIndex - 1] };
  }
  if (schema.type === "string") {
    const element = h("textarea", { "aria-label": name, rows: 1, required, placeholder: preset ?? schema.format });
    return { element, read: () => element.value || undefined };
  }
  if (schema.type === "integer" || schema.type === "number") {
    const limits = { min: schema.minimum, max: schema.maximum, step: schema.type === "number" ? "any" : 1 };
    const element = h("input", { "aria-label": name, type: "number", required, placeholder: preset, ...limits });
    const number = (text) => (/^-?[1-9]\d*$/.test(text) ? parseExact(text) : Number(text));
    return { element, read: () => (element.value ? number(element.value) : undefined) };
  }
  const editor = jsonEditor(name, "", required);
  editor.element.placeholder = preset ?? { array: "A JSON array", object: "A JSON object" }[schema.type] ?? "JSON";
  return editor;
}

/** A field for each property but those in `except`. An empty one is left out, so that its default applies. */
export function formEditor(root, except) {
  const properties = Object.entries(root.properties).filter(([name]) => !except.includes(name));
  const fields = properties.map(([name, property]) => {
    const schema = resolved(property, root);
    const required = root.required?.includes(name) ?? false;
    const { element, read } = control(name, schema, required && !schema.nullable);
    const label = h("span", {}, h("code", {}, name), !required && h("small", { class: "muted" }, " optional"));
    const help = schema.description && h("small", { class: "muted" }, schema.description);
    return { element: h("label", {}, label, element, help || null), entry: () => [name, read() ?? (required ? null : undefined)] };
  });
  const element = h("div", { class: "fields" }, fields.length ? fields.map((each) => each.element) : "This route needs no other input.");
  return { element, read: () => Object.fromEntries(fields.map((each) => each.entry())) };
}
