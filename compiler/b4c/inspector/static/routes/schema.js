// A JSON schema as a list of fields, with the exact JSON below it.

import { badge, h, json } from "../dom.js";

function typeOf(schema, unknown) {
  const choices = schema.anyOf ?? schema.oneOf;
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if ("const" in Object(schema)) return JSON.stringify(schema.const);
  if (choices) return choices.map((each) => typeOf(each, unknown)).join(" | ");
  if (schema.type === "array" && schema.items) return `array of ${typeOf(schema.items, unknown)}`;
  return schema.type ? [schema.type].flat().join(" | ") + (schema.format ? ` (${schema.format})` : "") : unknown;
}

/** The objects with named fields that a value can be, or hold: through unions, lists, maps and references. */
function modelsIn(schema, root, seen) {
  if (!schema || typeof schema !== "object" || seen.includes(schema)) return [];
  if (schema.properties) return [schema];
  const named = schema.$ref && (schema.$ref === "#" ? root : root.$defs?.[schema.$ref.split("/").pop()]);
  const inner = [named, schema.anyOf, schema.oneOf, schema.allOf, schema.prefixItems, schema.items, schema.additionalProperties];
  return inner.flat().flatMap((each) => modelsIn(each, root, [...seen, schema]));
}

/** A model's fields are listed once, where it first appears, since models can hold each other. */
function fields(schema, unknown, root = schema, listed = new Set()) {
  const models = [...new Set(modelsIn(schema, root, []))].filter((each) => !listed.has(each));
  models.forEach((each) => listed.add(each));
  const lists = models.map((each) => fieldsOf(each, unknown, root, listed)).filter(Boolean);
  return lists.length > 0 && lists.map((each, index) => [index > 0 && h("p", { class: "muted" }, "or"), each]);
}

function fieldsOf(schema, unknown, root, listed) {
  const rows = Object.entries(schema.properties).map(([name, field]) =>
    h(
      "li",
      {},
      h(
        "div",
        { class: "row" },
        h("code", { class: "name" }, name),
        h("code", { class: "muted" }, typeOf(field, unknown), field.default !== undefined && ` = ${JSON.stringify(field.default)}`),
        schema.required?.includes(name) && badge("required"),
      ),
      field.description && h("p", { class: "muted" }, field.description),
      fields(field, unknown, root, listed),
    ),
  );
  return rows.length > 0 && h("ul", { class: "fields" }, rows);
}

/** `exact` is what to show as JSON. */
export const drawSchema = (schema, { deferred = false, exact = schema } = {}) => [
  fields(schema, deferred ? "known at start-up" : "any") || h("p", { class: "muted" }, deferred ? "Known at start-up." : "No named fields."),
  h("details", { "data-key": "json" }, h("summary", {}, "JSON"), json(exact)),
];
