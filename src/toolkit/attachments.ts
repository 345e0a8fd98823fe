// Binary data never reaches a model as text: an image goes beside the text, and anything else into a file.
import { readPicture } from "./image-formats.ts";
import type { Save } from "./shorten.ts";

export type Image = { mimeType: string; data: string };

// Anthropic's are the tightest bounds: 5 MB of base64 and 8,000 pixels a side for an image, and 32 MB for a request.
const MAX_IMAGES = 8;
const MAX_IMAGE_BYTES = 3_750_000;
const MAX_TOTAL_BYTES = 8_000_000;
const MAX_SIDE = 8000;
const MAX_NOTES = 20;
/** A guest could fill a text with things that only begin like images. */
const MAX_DECODED = 1000;

const DIGIT = String.raw`[A-Za-z\d+/]`;
/** How PNG, JPEG, GIF and WebP begin in base64. */
const IMAGE_START = "(?=iVBORw0KGgo|/9j/|R0lGOD|UklGR)";
/** As the `base64` command and Python's `encodebytes` write it. Counting in a lookahead spares the engine's stack. */
const WRAPPED = String.raw`(?:(?=${DIGIT}{60,76}\r?\n)${DIGIT}+\r?\n){1,100000}`;
const ENCODED = new RegExp(
  String.raw`(?:data:[\w.+/-]{1,80};base64,)?(?<![\w+/])((?:${IMAGE_START}(?:${WRAPPED})?|${DIGIT}{1000})${DIGIT}*={0,2})`,
  "g",
);

/** Unlike hex, a long number or a gene. */
const looksEncoded = (text: string): boolean =>
  text.length >= 1000 && [/[A-Z]/, /[a-z]/, /\d/, /[+/]/].every((kind) => kind.test(text));

export function fromBase64(text: string): Uint8Array | undefined {
  try {
    const binary = atob(text);
    const bytes = new Uint8Array(binary.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
    return bytes;
  } catch {
    return undefined;
  }
}

export function toBase64(bytes: Uint8Array): string {
  let binary = "";
  for (let at = 0; at < bytes.length; at += 8192) binary += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(binary);
}

/** Those of one answer. */
export class Attachments {
  readonly images: Image[] = [];
  readonly #files: { label: string; name: string; bytes: Uint8Array }[] = [];
  #imageBytes = 0;
  #decoded = 0;

  /** Gives the words that stand in the data's place. */
  add(bytes: Uint8Array, claimedType = "binary data"): string {
    const picture = readPicture(bytes);
    const mimeType = picture?.mimeType ?? claimedType.slice(0, 80);
    let remark = "";
    if (picture) {
      const sides = [picture.width, picture.height];
      if (!picture.isWhole || sides.includes(0)) remark = ", damaged";
      else if (bytes.length > MAX_IMAGE_BYTES || Math.max(...sides) > MAX_SIDE) remark = ", too large: scale it down";
      else {
        const number = this.#show(mimeType, bytes);
        if (number) return `[image ${number}]`;
        remark = ", too many images for one answer";
      }
    } else if (mimeType.startsWith("image/")) remark = ", not a PNG, JPEG, GIF or WebP";
    const label = `file ${this.#files.length + 1}`;
    this.#files.push({ label, name: `data.${/\/([a-z\d]{1,8})/.exec(mimeType)?.[1] ?? "bin"}`, bytes });
    return `[${label}: ${mimeType}, ${bytes.length} bytes${remark}]`;
  }

  /** The text without the images and other binary data that it holds as base64. */
  takeFrom(text: string): string {
    return text.replace(ENCODED, (match, data: string) => {
      const bytes = ++this.#decoded <= MAX_DECODED && fromBase64(data);
      return bytes && (readPicture(bytes) || looksEncoded(data)) ? this.add(bytes) : match;
    });
  }

  /** Saves what is not shown, and says where. */
  async saveFiles(save: Save): Promise<string> {
    const notes: string[] = [];
    for (const { label, name, bytes } of this.#files.slice(0, MAX_NOTES))
      notes.push(`[${label}: ${await save(name, bytes)}]`);
    if (this.#files.length > MAX_NOTES) notes.push("[The further files are not saved. Write them from code.]");
    return notes.join("\n");
  }

  /** The image's number, or 0 if there is no room for it. */
  #show(mimeType: string, bytes: Uint8Array): number {
    const data = toBase64(bytes);
    const known = this.images.findIndex((image) => image.data === data) + 1;
    if (known || this.images.length >= MAX_IMAGES || this.#imageBytes + bytes.length > MAX_TOTAL_BYTES) return known;
    this.#imageBytes += bytes.length;
    return this.images.push({ mimeType, data });
  }
}
