import { extname } from "node:path";

const BY_EXTENSION: Record<string, string> = { ".py": "python", ".sh": "bash", ".bash": "bash" };

/** By `--language`, or else by the file's name. The space checks it. */
export const languageOf = (file = "", flag?: string): string | undefined =>
  flag?.toLowerCase() ?? BY_EXTENSION[extname(file).toLowerCase()];

export const isTypeScript = (language = "typescript"): boolean => language.endsWith("script");
