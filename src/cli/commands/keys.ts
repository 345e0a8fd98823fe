import type { Command } from "commander";

export function defineKeys(_program: Command): void {}
