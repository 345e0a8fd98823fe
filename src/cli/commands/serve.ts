import type { Command } from "commander";

export function defineServe(_program: Command): void {}
