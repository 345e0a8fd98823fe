// A sandbox with its supervisor and services, and the routing of its connections. It knows nothing of tools
// or runs, so it can be started before the space that it will serve.
import type { Duplex } from "node:stream";
import type { Breach, Plan, Sandbox } from "../../backends/backend.ts";
import { type Deferred, deferred, within } from "../../protocol/deadline.ts";
import { SpaceError } from "../../protocol/errors.ts";
import type { Target } from "../../protocol/host-rule.ts";
import { ACCEPTED } from "../../protocol/layout.ts";
import type { Hello, RelaySetup, ToolNames } from "../../protocol/messages.ts";
import { Budget } from "./budget.ts";
import { Connection, Disconnected } from "./connection.ts";
import { serviceEnv } from "./environment.ts";
import { Service, type ServiceKind, serviceCommand } from "./service.ts";
import { Supervisor } from "./supervisor.ts";

/** What the space that a guest serves needs to hear of it. */
export type GuestOwner = {
  /** A connection that may call tools. */
  onCaller(connection: Connection, hello: Hello): void;
  onBreach(breach: Breach): void;
  onEnd(error: Error): void;
};

const START_TIME = 30_000;
const MAX_CONNECTIONS = 512;

export class Guest {
  readonly plan: Plan;
  /** Variables that must be there when a runtime starts. */
  readonly #startupEnv: Record<string, string>;
  readonly budget = new Budget();
  readonly #connections = new Map<Connection, Hello | undefined>();
  readonly #services = new Map<number, Service>();
  readonly #standing = new Map<string, Service>();
  /** The connections that the supervisor has been asked for, by ticket. */
  readonly #dialing = new Map<number, Deferred<Duplex>>();
  readonly #dialed = new Set<Duplex>();
  #tickets = 0;
  #sandbox: Sandbox | undefined;
  #owner: GuestOwner | undefined;
  #supervisor: Deferred<Supervisor> = deferred();
  #current: Supervisor | undefined;
  /** The current supervisor's connection. */
  #control: Connection | undefined;
  #relayedPorts: Target[] = [];
  /** Takes a connection that a program made to the proxy, or to a loopback port that leads to the host. */
  onRelayed: (stream: Duplex, to: Target) => void = (stream) => stream.destroy();
  /** The tools that its warm kernels have been told of. */
  knownTools: ToolNames | undefined;
  /** Why it can no longer be used. */
  failure: Error | undefined;
  readonly #ended = deferred<void>();
  readonly ended = this.#ended.promise;

  private constructor(plan: Plan, startupEnv: Record<string, string>) {
    this.plan = plan;
    this.#startupEnv = startupEnv;
  }

  /** `likely` are the services that its space will probably use. */
  static async start(plan: Plan, startupEnv: Record<string, string>, likely: ServiceKind[]): Promise<Guest> {
    const guest = new Guest(plan, startupEnv);
    const starting = plan.start(
      {
        onConnection: (stream) => guest.#accept(stream),
        onBreach: (breach) => guest.#owner?.onBreach(breach),
        onEnd: (error) => guest.#fail(error),
      },
      { typescript: likely.includes("typescript") && Object.keys(startupEnv).length === 0 },
    );
    const ready = starting.then(async (sandbox) => {
      guest.#sandbox = sandbox;
      if (guest.failure) await sandbox.destroy();
      await guest.#supervisor.promise;
    });
    try {
      await within(
        plan.startTime ?? START_TIME,
        ready,
        () => new SpaceError("isolation_unavailable", "The sandbox did not start in time. Run `agent-spaces doctor`."),
      );
      return guest;
    } catch (error) {
      await guest.destroy();
      throw error;
    }
  }

  get sandbox(): Sandbox {
    return this.#sandbox as Sandbox;
  }

  /** A guest whose disk cannot be claimed is destroyed, as no space will own it. */
  async claimDisk(): Promise<string> {
    try {
      return await this.sandbox.claimDisk();
    } catch (error) {
      await this.destroy();
      throw error;
    }
  }

  adopt(owner: GuestOwner): void {
    this.#owner = owner;
    for (const [connection, hello] of this.#connections)
      if (hello && hello.role !== "supervisor") owner.onCaller(connection, hello);
  }

  /** The supervisor, once there is one. Rejects if the guest has ended. */
  supervisor(): Promise<Supervisor> {
    return this.#supervisor.promise;
  }

  /** The space's one service with this key, started if it is not running. */
  async standing(kind: ServiceKind, key: string = kind): Promise<Service> {
    const supervisor = await this.supervisor();
    let service = this.#standing.get(key);
    if (!service || service.ending) {
      service = this.startService(supervisor, kind);
      this.#standing.set(key, service);
    }
    return service;
  }

  /** The connection of a service that was started ahead of need. */
  spare(kind: ServiceKind): Connection | undefined {
    return this.#standing.get(kind)?.spare;
  }

  /** Gives a standing service, which is no longer one. It takes its turn after calls of `standing`. */
  async dismiss(key: string): Promise<Service | undefined> {
    await this.supervisor();
    const service = this.#standing.get(key);
    this.#standing.delete(key);
    return service;
  }

  /** A connection to a port of its loopback, or nothing if none can be made. */
  async dial(port: number): Promise<Duplex | undefined> {
    const [ticket, dialed] = [this.#tickets++, deferred<Duplex>()];
    this.#dialing.set(ticket, dialed);
    const asking = this.#control?.request({ type: "dial", port, ticket });
    const answer = Promise.resolve(asking).then((isMade) => (isMade === true ? dialed.promise : undefined));
    const stream = await within(START_TIME, answer, () => new Error("late")).catch(() => undefined);
    this.#dialing.delete(ticket);
    if (!stream) void dialed.promise.then((unwanted) => unwanted.destroy());
    return stream;
  }

  startService(supervisor: Supervisor, kind: ServiceKind, fresh = false): Service {
    const { python } = this.plan;
    if (kind === "python" && python instanceof Error) throw python;
    const service = new Service(supervisor);
    this.#services.set(service.number, service);
    void service.ended.then(() => this.#services.delete(service.number));
    supervisor.spawn(service, {
      argv: [...serviceCommand(kind, String(python)), ...(fresh ? ["fresh"] : [])],
      cwd: "/",
      env: serviceEnv(this.plan.env, kind === "files" ? {} : this.#startupEnv),
      stdin: String(service.number),
      early: kind === "typescript" && !fresh,
    });
    return service;
  }

  /** Has the supervisor, and any that replaces it, relay these ports. Gives what it could not do. */
  async listen(setup: RelaySetup): Promise<string | undefined> {
    this.#relayedPorts = setup.ports;
    const answer = this.supervisor().then(() => this.#control?.request({ type: "listen" }, setup));
    const late = (): Error => new SpaceError("space_failed", "The space stopped answering. Create a new space.");
    const problem = await within(START_TIME, answer, late).catch((error) => {
      throw error instanceof Disconnected ? (this.failure ?? late()) : error;
    });
    if (problem === undefined) return undefined;
    return typeof problem === "string" ? problem.slice(0, 200) : "listen";
  }

  /** Ends the processes that guest code started, and the kernels too unless `keepServices`. */
  async clear(keepServices: boolean): Promise<void> {
    await this.#current?.clear(keepServices ? [...this.#services.values()] : []);
  }

  async destroy(
    reason: Error = new SpaceError("space_closed", "The space is closed. Create a new one."),
  ): Promise<void> {
    this.failure ??= reason;
    this.#ended.resolve();
    this.#supervisor.reject(this.failure);
    this.#supervisor = deferred();
    this.#supervisor.reject(this.failure);
    const destroyed = this.#sandbox?.destroy();
    for (const connection of [...this.#connections.keys(), ...this.#dialed]) connection.destroy();
    await destroyed;
  }

  #fail(error: Error): void {
    if (this.failure) return;
    void this.destroy(error);
    this.#owner?.onEnd(error);
  }

  #accept(stream: Duplex): void {
    if (this.failure || this.#connections.size >= MAX_CONNECTIONS) {
      stream.destroy();
      return;
    }
    const connection = new Connection(stream, this.budget, (problem) => {
      const message = `The space was ended because its code broke the protocol with the host: ${problem.slice(0, 200)}. Create a new space.`;
      this.#fail(new SpaceError("space_failed", message));
    });
    this.#connections.set(connection, undefined);
    void connection.closed.then(() => this.#connections.delete(connection));
    connection.onMessage = (message) => {
      if (message.type === "hello") return this.#greet(connection, message);
      if (message.type !== "relay" && message.type !== "dialed")
        throw new Error("a connection did not begin with hello");
      // It is counted apart from here on, so that requests cannot use up the connections that tool calls need.
      this.#connections.delete(connection);
      if (message.type === "relay") this.onRelayed(connection.release(), message.to);
      else this.#takeDialed(connection.release(), message.ticket);
    };
  }

  #takeDialed(stream: Duplex, ticket: number): void {
    const dialed = this.#dialing.get(ticket);
    if (!this.#dialing.delete(ticket)) return void stream.destroy();
    // Like a new socket, it flows as soon as it has a listener.
    Object.assign(stream, { allowHalfOpen: true, readableFlowing: null });
    this.#dialed.add(stream.once("close", () => this.#dialed.delete(stream)));
    stream.write(ACCEPTED);
    dialed?.resolve(stream);
  }

  #greet(connection: Connection, hello: Hello): void {
    const { role, process = 0 } = hello;
    this.#connections.set(connection, hello);
    if (role === "supervisor") {
      if (this.#current) throw new Error("a second supervisor connected");
      this.#current = new Supervisor(connection);
      this.#control = connection;
      const ports = this.#relayedPorts;
      if (ports.length > 0) connection.request({ type: "listen" }, { ports }).catch(() => {}); // The next one is asked.
      this.#supervisor.resolve(this.#current);
      void connection.closed.then(() => this.#replaceSupervisor());
      return;
    }
    this.#owner?.onCaller(connection, hello);
    if (role === "service") this.#services.get(process)?.attach(connection);
  }

  #replaceSupervisor(): void {
    if (this.failure) return;
    this.#current = undefined;
    this.#supervisor = deferred();
    this.#sandbox?.restart();
    const late = (): Error =>
      new SpaceError("space_failed", "The space stopped answering and could not be restarted. Create a new space.");
    within(START_TIME, this.#supervisor.promise, late).catch((error) => this.#fail(error));
  }
}
