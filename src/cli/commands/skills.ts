import type { Command } from "commander";

export function defineSkills(_program: Command): void {}
