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

function fields(schema, unknown) {
  const rows = Object.entries(schema.properties ?? {}).map(([name, field]) =>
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
      fields(field.items ?? field, unknown),
    ),
  );
  return rows.length > 0 && h("ul", { class: "fields" }, rows);
}

/** `exact` is what to show as JSON. */
export const drawSchema = (schema, { deferred = false, exact = schema } = {}) => [
  fields(schema, deferred ? "known at start-up" : "any") || h("p", { class: "muted" }, deferred ? "Known at start-up." : "No named fields."),
  h("details", { "data-key": "json" }, h("summary", {}, "JSON"), json(exact)),
];
