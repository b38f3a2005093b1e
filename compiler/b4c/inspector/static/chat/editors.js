// The ways to write a run's input. Each reports faults as the browser's own validation.
// `read` and `write` deal in values. `save` and `restore` deal in the text as it was typed, which may not be valid yet.
import { code, fill, h } from "../dom.js";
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
      element.setCustomValidity(`This is not JSON: ${error.message}. Text goes in double quotes.`);
    }
  };
  const element = h("textarea", { class: "json", "aria-label": label, spellcheck: "false", required, oninput }, initial);
  const restore = (text) => {
    element.value = text;
    oninput();
  };
  return { element, read, write: (value) => restore(JSON.stringify(value, null, 2)), save: () => element.value, restore };
}

/** The schemas that a value may follow: references are looked up, and unions are spread out. */
function alternatives(schema, root, followed = []) {
  const { $ref, anyOf, oneOf, ...rest } = schema;
  if ($ref) return followed.includes($ref) ? [] : alternatives({ ...root.$defs?.[$ref.split("/").pop()], ...rest }, root, [...followed, $ref]);
  const options = anyOf ?? oneOf ?? (Array.isArray(rest.type) && rest.type.map((type) => ({ type })));
  return options ? options.flatMap((each) => alternatives({ ...rest, type: undefined, ...each }, root, followed)) : [rest];
}

const typeOf = (value) => (value === null ? "null" : Array.isArray(value) ? "array" : Number.isInteger(value) ? "integer" : typeof value);
const choicesOf = (schema) => schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" ? [true, false] : null);

function allows(schema, value) {
  const type = typeOf(value);
  return choicesOf(schema)?.includes(value) ?? (!schema.type || schema.type === type || (schema.type === "number" && type === "integer"));
}

/** Such as `array of string or null`. */
function describe(schema, root, isItem = false) {
  const name = (each) => {
    if (each.type !== "boolean" && choicesOf(each)) return choicesOf(each).map((choice) => JSON.stringify(choice));
    const items = each.items && !isItem && describe(each.items, root, true);
    return items && items !== "anything" ? `array of ${items}` : (each.type ?? "anything");
  };
  return [...new Set(alternatives(schema, root).flatMap(name))].join(" or ");
}

/** For a union with text in it. What is typed is text, unless it is JSON of another of the union's types. */
function unionControl(options, attributes) {
  const isOtherType = (text) => {
    try {
      const value = JSON.parse(text);
      // Quotes turn what would be another type into text: `"42"`.
      return typeof value === "string" ? isOtherType(value) : options.some((each) => allows(each, value));
    } catch {
      return false;
    }
  };
  const element = h("textarea", { ...attributes, rows: 1, title: 'To send 42 as text, write "42".' });
  const read = () => (isOtherType(element.value) ? parseExact(element.value) : element.value || undefined);
  return { element, read, textOf: (value) => (typeof value === "string" && !isOtherType(value) ? value : JSON.stringify(value)) };
}

/** `{element, read, textOf}`. `textOf` gives what one would type to get a value. */
function control(name, property, root, required) {
  const all = alternatives(property, root);
  const options = all.filter((each) => each.type !== "null");
  const [schema = {}] = options;
  const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const preset = schema.default == null ? null : plain(schema.default);
  const attributes = { "aria-label": name, required: required && all.length === options.length };
  if (options.every(choicesOf)) {
    const choices = options.flatMap(choicesOf);
    const items = choices.map((each) => h("option", { value: plain(each) }, plain(each)));
    const element = h("select", attributes, h("option", { value: "" }, preset ? `Default: ${preset}` : ""), items);
    return { element, read: () => choices[element.selectedIndex - 1], textOf: plain };
  }
  if (options.every((each) => each.type === "string")) {
    const element = h("textarea", { ...attributes, rows: 1, placeholder: preset ?? schema.format });
    return { element, read: () => element.value || undefined, textOf: plain };
  }
  if (options.some((each) => !each.type || each.type === "string")) {
    return unionControl(all, { ...attributes, placeholder: preset ?? describe(property, root) });
  }
  if (options.length === 1 && (schema.type === "integer" || schema.type === "number")) {
    const limits = { min: schema.minimum, max: schema.maximum, step: schema.type === "number" ? "any" : 1 };
    const element = h("input", { ...attributes, type: "number", placeholder: preset, ...limits });
    const number = (text) => (/^-?(0|[1-9]\d*)(\.\d+)?$/.test(text) ? parseExact(text) : Number(text));
    return { element, read: () => (element.value ? number(element.value) : undefined), textOf: JSON.stringify };
  }
  const { element, read } = jsonEditor(name, "", attributes.required);
  element.placeholder = preset ?? `JSON: ${describe(property, root)}`;
  return { element, read, textOf: JSON.stringify };
}

const propertiesOf = (root, except) => Object.entries(root.properties).filter(([name]) => !except.includes(name));

/** The names and types of a schema's properties, but for those in `except`. */
export function fieldsHint(root, except) {
  const fields = propertiesOf(root, except).map(([name, schema], index) => [index > 0 && ", ", code(name), ` ${describe(schema, root)}`]);
  return fields.length > 0 && ["Fields: ", fields];
}

/** A field for each property but those in `except`. An empty one is left out, so that its default applies. */
export function formEditor(root, except) {
  let others = {}; // what was written as JSON and no field can show, such as an unknown key or an empty string
  const aside = h("p", { class: "muted", hidden: true });
  const fields = propertiesOf(root, except).map(([name, property]) => {
    const required = root.required?.includes(name) ?? false;
    const { element, read, textOf } = control(name, property, root, required);
    const label = h("span", {}, code(name), !required && !root.isPartial && h("small", { class: "muted" }, " optional"));
    const description = property.description ?? alternatives(property, root)[0]?.description;
    const row = h("label", {}, label, element, description ? h("small", { class: "muted" }, description) : null);
    const type = (text) => {
      element.value = text;
      element.dispatchEvent(new Event("input")); // which validates it
    };
    element.addEventListener("input", () => setOthers(Object.entries(others).filter(([each]) => each !== name)));
    const value = () => (read() === undefined && required ? null : read());
    return { name, element, row, type, textOf, value, mustBeFilled: element.required };
  });

  function setOthers(entries) {
    others = Object.fromEntries(entries);
    fill(aside, "Also sent, from the JSON: ", code(JSON.stringify(others))).hidden = !entries.length;
    for (const { name, element, mustBeFilled } of fields) element.required = mustBeFilled && !Object.hasOwn(others, name);
  }

  function write(input) {
    const left = new Map(Object.entries(input));
    for (const { name, type, textOf, value } of fields) {
      const isShown = () => JSON.stringify(value()) === JSON.stringify(left.get(name));
      type("");
      if (!isShown() && left.has(name)) type(textOf(left.get(name)));
      if (isShown()) left.delete(name);
      else type("");
    }
    setOthers([...left]);
  }

  function restore(saved) {
    const texts = new Map(saved.texts);
    for (const { name, type } of fields) type(texts.get(name) ?? "");
    setOthers(Object.entries(parseExact(saved.others)));
  }

  return {
    element: h("div", { class: "fields" }, fields.length ? fields.map((each) => each.row) : "This route needs no other input.", aside),
    read: () => ({ ...Object.fromEntries(fields.map((each) => [each.name, each.value()])), ...others }),
    save: () => ({ texts: fields.map((each) => [each.name, each.element.value]), others: JSON.stringify(others) }),
    write,
    restore,
  };
}
