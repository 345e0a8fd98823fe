// A running tool's own question, with a field for each property of its schema.
import type { Question } from "../../protocol/approvals.ts";
import { label, marked, Text } from "./text.tsx";

type Schema = Record<string, unknown>;
type Field = { name: string; schema: Schema; choices: unknown[]; isRequired: boolean };

const MOST_FIELDS = 100;

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

function choicesOf(schema: Schema): unknown[] {
  if (schema.type === "boolean") return [true, false];
  const constants = listOf(schema.oneOf ?? schema.anyOf).flatMap((option) => Object(option).const ?? []);
  return [...listOf(schema.enum), ...constants].slice(0, 1000);
}

function fieldsOf({ properties, required }: Schema): Field[] {
  return Object.entries(Object(properties))
    .slice(0, MOST_FIELDS)
    .map(([name, given]) => {
      // An optional field is often written as "this or null".
      const schema: Schema = { ...Object(listOf(Object(given).anyOf)[0]), ...Object(given) };
      const choices = choicesOf(schema.type === "array" ? Object(schema.items) : schema);
      return { name, schema, choices, isRequired: listOf(required).includes(name) };
    });
}

const isNumeric = ({ type }: Schema): boolean => type === "number" || type === "integer";

/** A field that was left empty is left out. */
export function answerIn(form: HTMLFormElement, schema: Schema): Record<string, unknown> {
  const data = new FormData(form);
  const entries = fieldsOf(schema).flatMap(({ name, schema, choices }, at) => {
    const texts = data.getAll(`field-${at}`).map(String).filter(Boolean);
    const values = texts.map((text) =>
      choices.length > 0 ? choices[Number(text)] : isNumeric(schema) ? Number(text) : text,
    );
    return values.length === 0 ? [] : [[name, schema.type === "array" ? values : values[0]]];
  });
  return Object.fromEntries(entries);
}

function Input({ field: { name, schema, choices, isRequired }, at }: { field: Field; at: number }) {
  // Not the field's own name, which could shadow a member of the form.
  const common = { name: `field-${at}`, required: isRequired };
  const control =
    choices.length === 0 ? (
      <input {...common} type={isNumeric(schema) ? "number" : "text"} step={schema.type === "integer" ? 1 : "any"} />
    ) : (
      <select {...common} multiple={schema.type === "array"}>
        {schema.type !== "array" && <option value="" />}
        {choices.map((choice, at) => (
          <option key={at} value={at}>
            {label(typeof choice === "string" ? choice : JSON.stringify(choice))}
          </option>
        ))}
      </select>
    );
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is inside it.
    <label class="field">
      {label(typeof schema.title === "string" ? schema.title : name)}
      {control}
      {typeof schema.description === "string" && <small>{label(schema.description, 500)}</small>}
    </label>
  );
}

export const QuestionFields = ({ question: { message, url, schema = {} } }: { question: Question }) => (
  <div class="question stack">
    <Text text={message} show={marked} />
    {url && /^https?:\/\//.test(url) && (
      <p>
        First open{" "}
        <a href={url} target="_blank" rel="noreferrer">
          {label(url, 2000)}
        </a>
      </p>
    )}
    {fieldsOf(schema).map((field, at) => (
      <Input key={field.name} field={field} at={at} />
    ))}
  </div>
);
