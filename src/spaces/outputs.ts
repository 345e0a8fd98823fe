// What a run displays: plots, tables and images.
import type { Run } from "../protocol/run.ts";

export class Outputs {
  readonly list: Run["outputs"] = [];
  readonly #hide: (text: string) => string;

  /** `hide` takes secrets and personal data out of a text. */
  constructor(hide: (text: string) => string) {
    this.#hide = hide;
  }

  /** Takes what a guest sent. Throws what its program should be told. */
  add(sent: unknown): void {
    this.list.push({ mimeType: "text/plain", data: this.#hide(String(sent)) });
  }
}
