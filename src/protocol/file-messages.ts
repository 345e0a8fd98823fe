// What the host asks of a guest's file service.

/** The pieces of one read or write share a `transfer` number. */
export type FileRequest =
  | { type: "read"; path: string; transfer: number; first: boolean }
  | { type: "write"; path: string; transfer: number; first: boolean; last: boolean }
  | { type: "abandon"; path: string; transfer: number }
  // The body is `Edit[]`.
  | { type: "edit"; path: string }
  | { type: "delete"; path: string }
  | { type: "list"; path?: string; recursive: boolean }
  | { type: "grep"; path?: string; pattern: string; threads: number }
  // The body is the tool's input.
  | { type: "tool"; name: WorkspaceTool; threads: number; run: string };

export type WorkspaceTool = "list_files" | "read_file" | "write_file" | "edit_file" | "grep_file" | "largest_files";
