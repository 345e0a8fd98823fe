import { z } from "zod";
import type { Breach } from "../backends/backend.ts";
import { Approvals } from "../gate/approvals.ts";
import type { Gate } from "../gate/call-tool.ts";
import { History } from "../gate/history.ts";
import type { Ledger } from "../gate/ledger.ts";
import type { Shield } from "../gate/shield.ts";
import type { Approval, Decisions, OnApproval } from "../protocol/approvals.ts";
import type { HistoryEvent } from "../protocol/history.ts";
import { newId } from "../protocol/ids.ts";
import type { Operation, SpaceEvent } from "../protocol/operations.ts";
import {
  type ApplyOptions,
  applyOptions,
  type KernelLanguage,
  LANGUAGES,
  type ResolvedLimits,
  type ResumeOptions,
  type RunOptions,
  resumeOptions,
  runOptions,
  type ShellOptions,
  shellOptions,
} from "../protocol/options.ts";
import { parse } from "../protocol/parse.ts";
import type { Policy } from "../protocol/policy.ts";
import { errorText, type Run } from "../protocol/run.ts";
import type { Skills } from "../skills/skills.ts";
import { type Facts, instructionsFor } from "../toolkit/instructions.ts";
import { createToolkit, type Toolkit } from "../toolkit/toolkit.ts";
import type { CallingSpace } from "../tools/built-ins.ts";
import type { Catalog } from "../tools/catalog.ts";
import type { Embed } from "../tools/search/search-index.ts";
import { askedBy } from "../tools/tool-rules.ts";
import type { Stop } from "./active-run.ts";
import { applyOperations } from "./apply.ts";
import { Callers } from "./callers.ts";
import { programEnv } from "./environment.ts";
import { limitError } from "./explain.ts";
import { FileService } from "./file-service.ts";
import { Files } from "./files.ts";
import type { Guest } from "./guest.ts";
import { Kernels } from "./kernels.ts";
import { Network } from "./network.ts";
import { runCode } from "./run-code.ts";
import { checkCommand, runShell } from "./run-shell.ts";
import { Runs } from "./runs.ts";
import type { ServiceKind } from "./service.ts";
import { readSource } from "./source-text.ts";
import { SpaceTools } from "./space-tools.ts";

export type SpaceParts = {
  guest: Guest;
  catalog: Catalog;
  embed: Embed | undefined;
  limits: ResolvedLimits;
  env: Record<string, string>;
  metadata: Record<string, string>;
  policy: Policy;
  skills: Skills;
  facts: Facts;
  shield: Shield;
  onApproval: OnApproval | undefined;
  onUse(kind: ServiceKind): void;
  onClose(space: Space): void;
};

const REPEAT_TIME = 1000;

/** An isolated machine with its own files, processes and variables. */
export class Space {
  readonly id = newId("space");
  readonly metadata: Readonly<Record<string, string>>;
  readonly files: Files;
  readonly tools: SpaceTools;
  readonly skills: Skills;
  readonly #fileService: FileService;
  readonly #parts: SpaceParts;
  readonly #gate: Gate;
  readonly #runs: Runs;
  readonly #network: Network;
  readonly #kernels = new Map<KernelLanguage, Kernels>();
  #toolkit: Toolkit | undefined;
  #clearedAt = -Infinity;

  static async open(parts: SpaceParts, files: Record<string, string | Uint8Array>): Promise<Space> {
    const space = new Space(parts);
    try {
      await space.#network.open();
      const { packages } = parts.facts;
      if (packages.python || packages.npm)
        await (await import("./packages.ts")).installPackages(packages, parts.guest, space.#network);
      for (const [path, content] of Object.entries(files)) await space.files.write(path, content);
      return space;
    } catch (error) {
      await space.close();
      throw error;
    }
  }

  private constructor(parts: SpaceParts) {
    const { guest, catalog, limits, policy, shield, onApproval } = parts;
    const history = new History(shield);
    this.metadata = Object.freeze(parts.metadata);
    this.#fileService = new FileService(guest, limits, () => parts.onUse("files"));
    this.skills = parts.skills;
    this.files = new Files(this.#fileService);
    this.tools = new SpaceTools(catalog, parts.embed);
    const approvals = new Approvals({
      spaceId: this.id,
      history,
      timeout: limits.approvalTimeout,
      onApproval,
      onPhase: (...change) => void this.#runs.enter(...change),
    });
    const asks = askedBy(policy.tools);
    this.#gate = { catalog, metadata: this.metadata, asks, approvals, shield, history };
    this.#runs = new Runs(this.#gate, limits, !onApproval);
    this.#network = new Network({
      guest,
      allow: policy.network?.allow ?? [],
      secrets: shield.secrets,
      record: (event) => {
        // A request does not say who made it.
        const [only, other] = this.#runs.running;
        history.record(event, other ? undefined : only?.ledger.rootId);
      },
      notify: (text) => {
        for (const run of this.#runs.running) run.notify(text);
      },
    });
    this.#parts = { ...parts, env: { ...this.#network.env, ...parts.env, ...shield.secrets?.env } };
    const callers = new Callers(this.#gate, this.#runs, guest.budget, (ledger, language) =>
      this.#callingSpace(ledger, language),
    );
    guest.adopt({
      onCaller: (connection, hello) => callers.serve(connection, hello),
      onBreach: (breach) => this.#onBreach(breach),
      onEnd: ({ message }) => this.#end({ status: "failed", error: { name: "SpaceError", message } }),
    });
  }

  /** Runs a program. Its failure is a `Run`; this rejects only for misuse. */
  async run(code: string, options: RunOptions = {}): Promise<Run> {
    return this.#run(code, parse(runOptions, options, "run options"));
  }

  /** Runs a command in a new bash. It ends when bash does; what it leaves in the background lives on. */
  async shell(command: string, options: ShellOptions = {}): Promise<Run> {
    return this.#shell(command, parse(shellOptions, options, "shell options"));
  }

  /** Runs a list of operations, or a model's text that holds one, and gives their events. */
  async apply(operations: Operation[] | string, options: ApplyOptions = {}): Promise<SpaceEvent[]> {
    const { readOperations } = await import("./operations-text.ts");
    this.#requireOpen();
    const { shield, history } = this.#gate;
    const accepted = this.#parts.policy.operations;
    const target = { files: this.files, shell: this.shell.bind(this), accepted, shield, history };
    return applyOperations({ ...target, ...parse(applyOptions, options, "apply options") }, readOperations(operations));
  }

  /** The calls that wait for a decision. These are for a person, so their personal data is not tokenized. */
  async approvals(): Promise<Approval[]> {
    return this.#gate.approvals.list();
  }

  /** Decides a run's approvals, and gives the run when it ends or waits again. */
  async resume(runId: string, decisions: Decisions, options: ResumeOptions = {}): Promise<Run> {
    this.#requireOpen();
    return this.#runs.resume(runId, decisions, parse(resumeOptions, options, "resume options"));
  }

  /** The few tools that a model needs to use this space, with their instructions. */
  toolkit(): Toolkit {
    this.#toolkit ??= createToolkit(this, instructionsFor(this.#parts.facts));
    return this.#toolkit;
  }

  /** The audit trail, oldest first. */
  async history(): Promise<HistoryEvent[]> {
    return this.#gate.history.list();
  }

  /** The text with its personal data restored, for the user. */
  async reveal(text: string): Promise<string> {
    return this.#gate.shield.reveal(parse(z.string(), text, "text"));
  }

  /** Ends every process and removes the space with its files. Runs in progress are cancelled. */
  async close(): Promise<void> {
    this.#end({
      status: "cancelled",
      error: { name: "AbortError", message: "The run was cancelled because its space was closed." },
    });
    await Promise.all([this.#parts.guest.destroy(), this.skills.close()]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #requireOpen(): void {
    if (this.#parts.guest.failure) throw this.#parts.guest.failure;
  }

  #run(code: string, options: RunOptions, parent?: Ledger): Promise<Run> {
    const { language: name = "typescript", fresh = false, check = false, ...execution } = options;
    const language = LANGUAGES[name];
    const source = readSource(code);
    if (language === "bash") return this.#shell(source, execution, parent);
    const { guest, catalog, onUse } = this.#parts;
    if (language === "python" && guest.plan.python instanceof Error) throw guest.plan.python;
    if (!fresh) onUse(language);
    const job = {
      guest,
      catalog,
      fresh,
      check,
      code: this.#gate.shield.toProgram(source),
      written: source,
      kernels: this.#kernelsOf(language),
    };
    this.#requireOpen();
    return this.#runs.start({
      language,
      code: source,
      options: execution,
      parent,
      execute: (run) => runCode({ ...job, run }),
    });
  }

  #shell(code: string, { cwd, env, stdin, ...options }: ShellOptions, parent?: Ledger): Promise<Run> {
    checkCommand(code);
    const command = this.#gate.shield.toProgram(code);
    const job = { guest: this.#parts.guest, command, cwd, stdin, env: { ...this.#parts.env, ...env } };
    this.#requireOpen();
    return this.#runs.start({ language: "bash", code, options, parent, execute: (run) => runShell({ ...job, run }) });
  }

  #kernelsOf(language: KernelLanguage): Kernels {
    const { guest, catalog, env } = this.#parts;
    const kernels =
      this.#kernels.get(language) ??
      new Kernels(guest, language, { env: programEnv(guest.plan.env, env), tools: catalog.names });
    this.#kernels.set(language, kernels);
    return kernels;
  }

  /** What the built-in tools do for a program in `language`, whose calls go to `ledger`. */
  #callingSpace(ledger: Ledger, language: KernelLanguage | "bash"): CallingSpace {
    return {
      skills: this.skills,
      language,
      workspace: (name, input, signal) => this.#fileService.runTool(name, input, ledger.runId, signal),
      search: ({ keyword, detail_level: detail, limit }) =>
        this.tools.search(keyword, {
          detail,
          limit,
          builtIns: true,
          language: language === "bash" ? "typescript" : language,
        }),
      problems: () => this.#parts.catalog.problems,
      execute: async ({ code, language: asked = language }, signal) => {
        const {
          exitCode,
          result = null,
          stdout,
          stderr,
          error,
        } = await this.#run(code, { language: asked, fresh: true, signal }, ledger);
        return { exit_code: exitCode, result, stdout, stderr: stderr + (error ? errorText(error) : "") };
      },
    };
  }

  #onBreach(breach: Breach): void {
    const error = limitError(breach, this.#parts.limits);
    const needsStopping = breach === "processes" || breach === "files";
    const { running } = this.#runs;
    if (running.length === 0 && breach !== "crowded")
      this.#runs.tellNext(`Background work was stopped. ${error.message}`);
    for (const run of running) {
      run.breaches.add(breach);
      if (needsStopping) run.halt({ status: "failed", error: { ...error } });
    }
    if (!needsStopping) return;
    // If sparing the kernels did not help a moment ago, the cause is a thread or timer of theirs.
    const now = performance.now();
    void this.#parts.guest.clear(running.length > 0 || now - this.#clearedAt > REPEAT_TIME);
    this.#clearedAt = now;
  }

  #end(stop: Stop): void {
    this.#runs.stopAll(stop);
    this.#fileService.close();
    this.#network.close();
    this.#parts.onClose(this);
  }
}
