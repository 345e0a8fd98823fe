// A space on a server.
import { z } from "zod";
import type { Approval, Decisions } from "../protocol/approvals.ts";
import { SpaceError } from "../protocol/errors.ts";
import type { HistoryEvent } from "../protocol/history.ts";
import type { Operation, SpaceEvent } from "../protocol/operations.ts";
import * as schemas from "../protocol/options.ts";
import { parse } from "../protocol/parse.ts";
import {
  type HistoryQuery,
  historyQuery,
  MAX_LAST_EVENTS,
  type Shown,
  type SpaceInfo,
  shownSchema,
} from "../protocol/queries.ts";
import type { Run } from "../protocol/run.ts";
import type { Contexts, Files, Skills, Space, SpaceProcess, SpaceTools } from "../spaces/interface.ts";
import { type Briefing, createToolkit, type Toolkit } from "../toolkit/toolkit.ts";
import { RemoteFiles } from "./files.ts";
import { follow } from "./follow.ts";
import { Api, asContent, type Http } from "./http.ts";
import type { Lender } from "./lender.ts";
import { contextsOf, skillsOf, toolsOf } from "./members.ts";
import { type During, RemoteProcess } from "./process.ts";
import { RemoteRuns } from "./runs.ts";

const isGone = (error: unknown): boolean => error instanceof SpaceError && error.code === "space_closed";

export class RemoteSpace implements Space {
  readonly id: string;
  readonly metadata: Readonly<Record<string, string>>;
  readonly files: Files;
  readonly tools: SpaceTools;
  readonly skills: Skills;
  readonly contexts: Contexts;
  readonly #http: Http;
  readonly #api: Api;
  readonly #lender: Lender;
  readonly #runs: RemoteRuns;
  readonly #during: During = (work) => this.#lender.during(this.id, work);
  #toolkit!: Toolkit;

  /** `toolkit()` cannot wait, so its briefing is fetched now. */
  static async open(http: Http, lender: Lender, info: SpaceInfo): Promise<Space> {
    const space = new RemoteSpace(http, lender, info);
    const { briefing } = await space.#api.json<{ briefing: Briefing }>("GET", "/toolkit");
    space.#toolkit = createToolkit(space, briefing);
    return space;
  }

  private constructor(http: Http, lender: Lender, { id, metadata }: SpaceInfo) {
    const api = new Api(http, `/spaces/${id}`, (error) => {
      if (!(error instanceof SpaceError && error.code === "space_not_found")) return error;
      lender.release(id);
      return new SpaceError("space_closed", "The space is closed, or has expired. Create a new one.");
    });
    this.id = id;
    this.metadata = Object.freeze(metadata);
    this.#http = http;
    this.#api = api;
    this.#lender = lender;
    this.#runs = new RemoteRuns(api);
    this.files = new RemoteFiles(api);
    this.tools = toolsOf(api, this.#during);
    this.skills = skillsOf(api, this.#during);
    this.contexts = contextsOf(api);
  }

  async run(code: string, options: schemas.RunOptions = {}): Promise<Run> {
    const checked = parse(schemas.runOptions, options, "run options");
    return this.#during(() => this.#runs.start("/runs", { code }, checked));
  }

  async shell(command: string, options: schemas.ShellOptions = {}): Promise<Run> {
    const { stdin, ...checked } = parse(schemas.shellOptions, options, "shell options");
    return this.#during(() => this.#runs.start("/shell", { command, stdin: stdin && asContent(stdin) }, checked));
  }

  async spawn(command: string | string[], options: schemas.SpawnOptions = {}): Promise<SpaceProcess> {
    const checked = parse(schemas.spawnOptions, options, "spawn options");
    return RemoteProcess.spawn({ api: this.#api, runs: this.#runs, during: this.#during }, command, checked);
  }

  processes(): Promise<SpaceProcess[]> {
    return RemoteProcess.list({ api: this.#api, runs: this.#runs, during: this.#during });
  }

  async expose(port: number): Promise<string> {
    const json = { port: parse(schemas.portSchema, port, "port") };
    return (await this.#api.json<{ url: string }>("POST", "/ports", { json })).url;
  }

  async apply(operations: Operation[] | string, options: schemas.ApplyOptions = {}): Promise<SpaceEvent[]> {
    const { signal, onRun } = parse(schemas.applyOptions, options, "apply options");
    const faults: unknown[] = [];
    const onEvent = (_: string, run: Run): void => {
      try {
        onRun?.(run);
      } catch (error) {
        faults.push(error);
      }
    };
    const json = { operations: operations ?? null };
    const events = await this.#during(() =>
      follow<SpaceEvent[]>(this.#api, { path: "/operations", json, signal, onEvent }),
    );
    if (faults.length > 0) throw faults[0];
    return events;
  }

  approvals(): Promise<Approval[]> {
    return this.#api.items<Approval>("/approvals").catch((error) => (isGone(error) ? [] : Promise.reject(error)));
  }

  async resume(runId: string, decisions: Decisions, options: schemas.ResumeOptions = {}): Promise<Run> {
    const checked = parse(schemas.resumeOptions, options, "resume options");
    return this.#during(() => this.#runs.resume(runId, decisions, checked));
  }

  async getRun(runId: string): Promise<Run> {
    return this.#runs.get(runId);
  }

  async cancel(runId: string): Promise<Run> {
    return this.#runs.cancel(runId);
  }

  toolkit(): Toolkit {
    return this.#toolkit;
  }

  async history(query: HistoryQuery = {}): Promise<HistoryEvent[]> {
    const { after, limit, runId } = parse(historyQuery, query, "history options");
    const last = after === undefined ? limit : undefined;
    if (last && last > MAX_LAST_EVENTS) return (await this.history({ runId })).slice(-last);
    return this.#api.items("/history", { query: { runId, cursor: after, last } }, limit);
  }

  async noteShown(shown: Shown): Promise<void> {
    await this.#api.json("POST", "/shown", { json: parse(shownSchema, shown, "options") });
  }

  async reveal(text: string): Promise<string> {
    const json = { text: parse(z.string(), text, "text") };
    return (await this.#api.json<typeof json>("POST", "/reveal", { json })).text;
  }

  info(): Promise<SpaceInfo> {
    return this.#api.json("GET", "", { isPlain: true });
  }

  async expireAfter(lifespan: number | null): Promise<void> {
    const expiresAfter = parse(schemas.lifespanSchema.nullable(), lifespan, "lifespan");
    await this.#api.json("PUT", "/expiry", { json: { expiresAfter } });
  }

  async sleep(): Promise<void> {
    await this.#api.once("/sleep");
  }

  async snapshot(): Promise<string> {
    return (await this.#api.once<{ id: string }>("/snapshots")).id;
  }

  async fork(options: schemas.ForkOptions = {}): Promise<Space> {
    const checked = parse(schemas.forkOptions, options, "fork options");
    const info = await this.#api.once<SpaceInfo>("/fork", checked);
    this.#lender.share(this.id, info.id);
    return RemoteSpace.open(this.#http, this.#lender, info);
  }

  async close(): Promise<void> {
    await this.#api.json("DELETE", "").catch((error) => isGone(error) || Promise.reject(error));
    this.#lender.release(this.id);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
