import type { McpOptions } from "./options.ts";

/** Hiding "1" or "on" would garble a message and protect nothing. */
const MIN_LENGTH = 4;

/** Servers echo their settings in logs and error pages, and our errors are read by guest code and models. */
export class Secrets {
  readonly #values = new Set<string>();

  constructor(options: McpOptions) {
    if ("command" in options && options.command) {
      for (const value of Object.values(options.env ?? {})) this.add(...value.split(/\r?\n/));
    } else if ("url" in options) {
      const { password, searchParams } = new URL(options.url);
      this.add(password, ...searchParams.values(), (options.oauth || undefined)?.clientSecret ?? "");
      for (const value of Object.values(options.headers ?? {})) this.add(value, value.replace(/^\S+ +/, ""));
    }
  }

  add(...values: string[]): void {
    for (const value of values.filter(({ length }) => length >= MIN_LENGTH))
      this.#values.add(value).add(encodeURIComponent(value)).add(JSON.stringify(value).slice(1, -1));
  }

  hide(text: string): string {
    const longestFirst = [...this.#values].sort((a, b) => b.length - a.length);
    return longestFirst.reduce((rest, value) => rest.replaceAll(value, "***"), text);
  }
}
