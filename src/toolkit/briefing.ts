/** What the toolkit needs to know that a space's methods do not tell. Plain JSON, so a server can send it. */
export type Briefing = {
  instructions: string;
  /** For a model whose one tool is `code_exec`. */
  pythonInstructions: string;
  /** Where large results may be saved, best first. None is in a mount. */
  resultFolders: string[];
  /** The built-in tools that the policy denies, or wants approved. */
  withheld: string[];
  hasPii: boolean;
};
