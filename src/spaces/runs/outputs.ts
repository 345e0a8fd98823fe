// What a run displays: plots, tables and images.
import { z } from "zod";
import { SpaceError } from "../../protocol/errors.ts";
import { FAIL_FAST, parse } from "../../protocol/parse.ts";
import { isTextType, type RunOutput } from "../../protocol/run.ts";

const MAX_DISPLAYED = 100;
const MAX_FORMS = 16;
const MAX_MIB = 32;
/** Text is searched for secrets and personal data on the host's own thread. */
const MAX_TEXT_MIB = 8;

const MEDIA_TYPE = /^[a-z]{1,20}\/[a-z\d][a-z\d.+-]{0,99}$/;

/** One displayed thing, in each of its forms. guest/bun/display.ts and display.py send it. */
const displayed = z.strictObject({
  forms: z
    .array(
      z.strictObject({
        mimeType: z.string().toLowerCase().regex(MEDIA_TYPE, 'expected a media type such as "image/png"'),
        data: z.union([z.string(), z.instanceof(Uint8Array)]),
      }),
    )
    .min(1)
    .max(MAX_FORMS),
  isResult: z.boolean().optional(),
});

type Form = z.infer<typeof displayed>["forms"][number];

/** A model's provider refuses a whole request for one image that is not what it claims to be. */
const SIGNATURES: Record<string, RegExp> = {
  "image/png": /^\x89PNG/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8/,
  "image/webp": /^RIFF.{4}WEBP/s,
};

const refuse = (problem: string): SpaceError => new SpaceError("invalid_value", problem);

/** As in Jupyter, binary data may come as base64 already. */
function bytesOf({ mimeType, data }: Form): Buffer {
  if (typeof data !== "string") return Buffer.from(data.buffer, data.byteOffset, data.length);
  if (isTextType(mimeType)) return Buffer.from(data);
  if (/[^\w+/=\s-]/.test(data)) throw refuse(`Data of the type ${mimeType} must be bytes or base64.`);
  return Buffer.from(data, "base64");
}

const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', "#39": "'", "#x27": "'" };
const ENTITY = new RegExp(`&(${Object.keys(ENTITIES).join("|")});`, "g");
/** No stretch of text between tags holds this. */
const APART = "\n<\n";

/** In markup "Lee & Sons" is written "Lee &amp; Sons", and must be hidden all the same. */
function hideEscaped(markup: string, hide: (text: string) => string): string {
  const parts = markup.split(/([<>"\n]+)/);
  const escaped = [...new Set(parts.filter((part) => part.includes("&")))];
  const texts = escaped.map((part) => part.replace(ENTITY, (entity, name) => ENTITIES[name] ?? entity));
  const hidden = hide(texts.join(APART)).split(APART);
  const changed = new Map<string, string>();
  escaped.forEach((part, at) => {
    const text = hidden[at] ?? "";
    if (text !== texts[at])
      changed.set(
        part,
        text.replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`),
      );
  });
  return parts.map((part) => changed.get(part) ?? part).join("");
}

const isImage = ({ mimeType }: { mimeType: string }): number => Number(mimeType.startsWith("image/"));

export class Outputs {
  readonly list: RunOutput[] = [];
  readonly #hide: (text: string) => string;
  #used = { things: 0, bytes: 0, textBytes: 0 };

  /** `hide` takes secrets and personal data out of a text. */
  constructor(hide: (text: string) => string) {
    this.#hide = hide;
  }

  /** Takes what a guest sent, whole or not at all. Throws what its program should be told. */
  add(sent: unknown): void {
    const used = { ...this.#used };
    if (++used.things > MAX_DISPLAYED)
      throw refuse(`A run can display at most ${MAX_DISPLAYED} things. Combine them, or write them to files.`);
    const { forms, isResult } = parse(displayed, sent, "output", "invalid_value", FAIL_FAST);
    const checked = forms.map((form) => {
      const { mimeType } = form;
      const bytes = bytesOf(form);
      if (SIGNATURES[mimeType]?.test(bytes.toString("latin1", 0, 12)) === false)
        throw refuse(`The data is not ${mimeType}. Pass the bytes of such an image, or name its real type.`);
      used.bytes += bytes.length;
      if (isTextType(mimeType)) used.textBytes += bytes.length;
      return { mimeType, bytes };
    });
    if (used.bytes > MAX_MIB * 2 ** 20 || used.textBytes > MAX_TEXT_MIB * 2 ** 20) {
      throw refuse(
        `A run can display at most ${MAX_MIB} MiB, of which ${MAX_TEXT_MIB} MiB may be text. Display less, or write it to a file.`,
      );
    }
    this.#used = used;
    // Whoever shows only one form takes the first.
    checked.sort((a, b) => isImage(b) - isImage(a));
    this.list.push(
      ...checked.map(
        ({ mimeType, bytes }, index): RunOutput => ({
          // A type's name is the guest's text too.
          mimeType: this.#hide(mimeType),
          data: isTextType(mimeType) ? this.#hideIn(mimeType, bytes.toString()) : bytes.toString("base64"),
          ...(index > 0 && { isAlternative: true }),
          ...(isResult && { isResult }),
        }),
      ),
    );
  }

  #hideIn(mimeType: string, text: string): string {
    return this.#hide(/(?:html|xml)$/.test(mimeType) && text.includes("&") ? hideEscaped(text, this.#hide) : text);
  }
}
