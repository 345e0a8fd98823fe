// What a space and its `Spaces` offer wherever they are: in this process, or on a server. Each is the public face of
// the local class, so a member that the class gains does not compile until the client has it too.
import type { ForkOptions, SpawnOptions } from "../protocol/options.ts";
import type { SpaceQuery } from "../protocol/queries.ts";
import type { Skills as LocalSkills } from "../skills/skills.ts";
import type { Contexts as LocalContexts } from "./api/contexts.ts";
import type { Files as LocalFiles } from "./api/files.ts";
import type { SpaceProcess as LocalProcess } from "./api/process.ts";
import type { SpaceTools as LocalTools } from "./api/space-tools.ts";
import type { Functions, SpaceOptions } from "./settings.ts";
import type { Space as LocalSpace } from "./space.ts";
import type { Spaces as LocalSpaces } from "./spaces.ts";

/** Without its private fields, which only the class itself can have. */
type Face<Class, Left = never> = Pick<Class, Exclude<keyof Class & string, Left>>;

export type Files = Face<LocalFiles>;
export type SpaceTools = Face<LocalTools, "onSearch">;
export type Skills = Face<LocalSkills, "close" | "useTools" | "onSave">;
export type Contexts = Face<LocalContexts>;
export type SpaceProcess = Face<LocalProcess>;

/** An isolated machine with its own files, processes and variables. */
export interface Space
  extends Face<
      LocalSpace,
      "files" | "tools" | "skills" | "contexts" | "spawn" | "processes" | "fork" | "connect" | "closed"
    >,
    AsyncDisposable {
  readonly files: Files;
  readonly tools: SpaceTools;
  readonly skills: Skills;
  readonly contexts: Contexts;
  /** Starts a background process: a command for bash, or a program and its arguments. */
  spawn(command: string | string[], options?: SpawnOptions): Promise<SpaceProcess>;
  /** Those that `spawn` started and that have not ended, oldest first. */
  processes(): Promise<SpaceProcess[]>;
  /** A new space with the same options and a copy of the files. */
  fork(options?: ForkOptions): Promise<Space>;
}

export interface Spaces extends Face<LocalSpaces, "create" | "get" | "list" | "status">, AsyncDisposable {
  create(options?: SpaceOptions): Promise<Space>;
  /** Functions are not stored, so after a restart they are given again. */
  get(id: string, functions?: Functions): Promise<Space>;
  /** The open spaces that have all of the given metadata, oldest first. None is woken. */
  list(query?: SpaceQuery): Promise<Space[]>;
}

type Implements<Class extends Interface, Interface> = Class;
export type Checked = [Implements<LocalSpace, Space>, Implements<LocalSpaces, Spaces>];
