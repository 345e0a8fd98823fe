import type { Catalog } from "../tools/catalog.ts";

export class Skills {
  /** `given` is the `skills` option. Without one, they are kept in a folder of their own until `close`. */
  static async open(_given: string | undefined, _catalog: Catalog): Promise<Skills> {
    return new Skills();
  }

  async close(): Promise<void> {}
}
