// A source offers many tools under one namespace: an MCP server, or an OpenAPI document.
import { SpaceError } from "../protocol/errors.ts";
import type { Tool } from "./tool.ts";

/** Never changed once made: a new list of tools is a new `Listing`. */
export type Listing = {
  /** By the names that the source gave them. */
  tools: ReadonlyMap<string, Tool<unknown>>;
  /** A sentence for each tool that had to be left out. */
  problems: readonly string[];
};

/** Spaces share a connection, and what was learned from it, by sharing this object. */
export abstract class ToolSource {
  /** The latest listing, once there is one. The source replaces it when its tools change. */
  abstract readonly listing: Listing | undefined;

  /**
   * Connects or reads on first use, and after that resolves at once. Concurrent callers share one attempt, which is
   * bounded in time. Rejects with the cause; the next call tries again.
   */
  abstract load(): Promise<Listing>;

  /** Ends its connection and any process that it started. An idle source never keeps the host alive. */
  abstract close(): Promise<void>;

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

export const unavailable = (problem: string, fix?: string): SpaceError =>
  new SpaceError("source_unavailable", problem, fix);

/** A tool's failure with facts that code can branch on. Each becomes a property of the guest's `ToolError`. */
export class ToolFailure extends Error {
  readonly details: Record<string, unknown>;
  /** A long message is only a preview of the details. */
  readonly mayAbridge: boolean;

  constructor(message: string, details: Record<string, unknown>, { mayAbridge = false } = {}) {
    super(message);
    this.mayAbridge = mayAbridge;
    this.details = details;
  }
}
