// Reads a Swagger 2 operation, which keeps its body among the parameters and its media types apart from its schemas.

import { fieldOf } from "../json-pointer.ts";
import { type Document, type Part, partOf } from "./document.ts";
import { isFormType, isMultipartType } from "./media-types.ts";
import {
  type Body,
  type Content,
  type Operation,
  type Parameter,
  parametersOf,
  type Route,
  readDescribed,
  readParameter,
  successesOf,
} from "./operation.ts";
import type { Fields } from "./options.ts";
import type { Style, StyleName } from "./styles.ts";

const STYLES: Record<string, StyleName> = { ssv: "spaceDelimited", tsv: "tabDelimited", pipes: "pipeDelimited" };

/** `depth` ends a list that holds itself. */
function styleOf(list: unknown, depth = 0): Style {
  const [format, items] = [fieldOf(list, "collectionFormat"), fieldOf(list, "items")];
  return {
    style: (fieldOf(STYLES, String(format)) as StyleName | undefined) ?? "form",
    explode: format === "multi",
    itemStyle: depth === 0 || (items && depth < 10) ? styleOf(items, depth + 1) : undefined,
  };
}

/** A parameter is its own schema. */
function readSimple(document: Document, part: Part<Fields>): Parameter {
  return {
    ...readParameter(document, part),
    schema: part.value.schema ? partOf(part, "schema") : part,
    style: styleOf(part.value),
  };
}

function readForm(fields: Part<Fields>[], consumes: string[], at: string): Body {
  const byName = <Value>(read: (field: Fields) => Value): Record<string, Value> =>
    Object.fromEntries(fields.map(({ value }) => [value.name, read(value)]));
  const required = fields.filter((field) => readDescribed(field).required).map(({ value }) => value.name);
  const hasFile = fields.some(({ value }) => value.type === "file");
  const isMultipart = hasFile || (consumes.some(isMultipartType) && !consumes.some(isFormType));
  const content = {
    type: isMultipart ? "multipart/form-data" : "application/x-www-form-urlencoded",
    schema: {
      at,
      value: { type: "object", properties: byName((field) => field), required, additionalProperties: false },
    },
    encoding: byName((field) =>
      field.type === "array" && fieldOf(field.items, "type") !== "file" ? styleOf(field) : {},
    ),
  };
  return { contents: [content], required: required.length > 0 };
}

export function readSwaggerOperation(document: Document, route: Route): Operation {
  const typesOf = (key: string): string[] => {
    const types = [route.operation.value[key] ?? document.root.value[key] ?? []].flat().map(String);
    return types.length > 0 ? types : ["application/json"];
  };
  const contentsOf = (holder: Part<Fields>, key: string): Content[] =>
    holder.value.schema ? typesOf(key).map((type) => ({ type, schema: partOf(holder, "schema") })) : [];
  const all = parametersOf(document, route);
  const whole = all.find(({ value }) => value.in === "body");
  const fields = all.filter(({ value }) => value.in === "formData");
  if (whole && fields.length > 0) throw new Error(`${route.operation.at} has both a body and form fields`);
  const form = fields.length > 0 ? readForm(fields, typesOf("consumes"), route.operation.at) : undefined;
  return {
    parameters: all
      .filter(({ value }) => value.in !== "body" && value.in !== "formData")
      .map((part) => readSimple(document, part)),
    body: whole ? { ...readDescribed(whole), contents: contentsOf(whole, "consumes") } : form,
    replies: successesOf(document, route).map(([status, reply]) => ({
      status,
      contents: contentsOf(reply, "produces"),
    })),
  };
}
