import { within } from "../../protocol/deadline.ts";
import { type Listing, ToolSource } from "../../tools/source.ts";

/** How long the other tools are held back for one source. A client waits for the first listing. */
const PATIENCE = 3000;

/** A source that goes on starting in the background if it is slow. A call to one of its tools still waits for it. */
export class UnhurriedSource extends ToolSource {
  readonly #source: ToolSource;
  readonly #onLate: () => void;
  #first: Promise<Listing> | undefined;
  #isFirstOver = false;

  constructor(source: ToolSource, onLate: () => void) {
    super();
    this.#source = source;
    this.#onLate = onLate;
  }

  get listing(): Listing | undefined {
    return this.#source.listing;
  }

  load(): Promise<Listing> {
    if (this.#isFirstOver) return this.#source.load();
    this.#first ??= this.#loadFirst();
    return this.#first;
  }

  close(): Promise<void> {
    return this.#source.close();
  }

  async #loadFirst(): Promise<Listing> {
    const loading = this.#source.load();
    try {
      return await within(PATIENCE, loading, () => {
        // Its failure is reported by the next try.
        loading.then(this.#onLate, () => {});
        return new Error("It is still starting. Search again in a moment.");
      });
    } finally {
      this.#isFirstOver = true;
    }
  }
}
