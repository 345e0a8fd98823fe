// One namespace of a cluster, through the official client. Every request has a deadline, and every failure a cause.
import { setTimeout as delay } from "node:timers/promises";
import type * as Client from "@kubernetes/client-node";
import { messageOf, SpaceError } from "../../protocol/errors.ts";
import type { KubernetesOptions } from "../../protocol/kubernetes-options.ts";

type Objects = {
  Pod: Client.V1Pod;
  PersistentVolumeClaim: Client.V1PersistentVolumeClaim;
  Event: Client.CoreV1Event;
  Job: Client.V1Job;
  NetworkPolicy: Client.V1NetworkPolicy;
};
export type Kind = keyof Objects;

const VERSIONS = {
  Pod: "v1",
  PersistentVolumeClaim: "v1",
  Event: "v1",
  Job: "batch/v1",
  NetworkPolicy: "networking.k8s.io/v1",
};
export const REQUEST_TIME = 10_000;
const LONGEST_WAIT = 30_000;
const PAGE = 500;
/** As many as Kubernetes' own client makes. */
const RETRIES = 10;
/** What the client makes up when it finds no configuration. */
const NO_CLUSTER = "http://localhost:8080";

export class ClusterError extends SpaceError {
  /** The HTTP status, if the API server answered. */
  status: number | undefined;
}

/** For `catch`: an answer with one of these statuses gives nothing. */
export const unless =
  (...statuses: number[]) =>
  (error: unknown): undefined => {
    if (!(error instanceof ClusterError && statuses.includes(error.status ?? 0))) throw error;
  };

async function loadClient(): Promise<typeof Client> {
  try {
    return await import("@kubernetes/client-node");
  } catch (error) {
    const problem = `The Kubernetes backend could not load its client: ${messageOf(error)}.`;
    throw new SpaceError("isolation_unavailable", problem, "Run: npm install @kubernetes/client-node@1");
  }
}

function loadConfig(client: typeof Client, { kubeconfig, context }: KubernetesOptions): Client.KubeConfig {
  const config = new client.KubeConfig();
  try {
    if (kubeconfig) config.loadFromFile(kubeconfig);
    else config.loadFromDefault();
    if (context) config.setCurrentContext(context);
    const cluster = config.getCurrentCluster();
    if (cluster?.server === NO_CLUSTER && cluster.name === "cluster") throw new Error("there is no kubeconfig");
    if (cluster) return config;
    const known = config.contexts.map(({ name }) => name).join(", ") || "none";
    throw new Error(`the context "${config.currentContext ?? ""}" names no cluster (contexts: ${known})`);
  } catch (error) {
    throw new SpaceError(
      "isolation_unavailable",
      `No Kubernetes cluster is configured: ${messageOf(error)}.`,
      "Set KUBECONFIG, or kubernetes.kubeconfig and kubernetes.context, or run in a pod with a service account.",
    );
  }
}

function reasonIn(body: unknown): string {
  try {
    return messageOf(typeof body === "string" ? JSON.parse(body) : body);
  } catch {
    return String(body).slice(0, 500); // A proxy's page.
  }
}

function fixFor(status: number, reason: string): string {
  if (status === 401) return "Renew the credentials in the kubeconfig.";
  if (status === 403 && /cannot \w+ resource|^Forbidden$/.test(reason))
    return "Grant the Role in deploy/kubernetes/rbac.yaml.";
  if (/quota/.test(reason)) return "Close spaces, lower their limits, or raise the namespace's quota.";
  if (/^namespaces /.test(reason)) return "Create the namespace, or name another in kubernetes.namespace.";
  return status < 500 && status !== 429 ? "Check the options `kubernetes`, `image` and `runtime`." : "Try again.";
}

/** The seconds after which a request that was refused, and so has had no effect, is worth making again. */
function pauseAfter({ code, headers }: Client.ApiException<unknown>, reason: string): number | undefined {
  const asked = Number(headers["retry-after"]);
  if (code === 429 || (code === 503 && asked >= 0)) return asked >= 0 ? asked : 1;
  // Creations race for a quota's counter, and a new namespace's quota and account take a moment.
  const isPassing = /fulfilled on \S*resourcequotas|status unknown for quota|serviceaccount "default" not found/;
  return isPassing.test(reason) ? 0.2 : undefined;
}

export class Cluster {
  readonly client: typeof Client;
  readonly config: Client.KubeConfig;
  readonly server: string;
  readonly namespace: string;
  readonly #api: Client.KubernetesObjectApi;

  static async open(options: KubernetesOptions): Promise<Cluster> {
    const client = await loadClient();
    return new Cluster(client, loadConfig(client, options), options.namespace);
  }

  private constructor(client: typeof Client, config: Client.KubeConfig, namespace: string | undefined) {
    this.client = client;
    this.config = config;
    this.server = config.getCurrentCluster()?.server as string;
    this.namespace = namespace ?? config.getContextObject(config.currentContext)?.namespace?.trim() ?? "default";
    const deadline: Client.Middleware = {
      async pre(request) {
        request.setSignal(AbortSignal.timeout(REQUEST_TIME));
        return request;
      },
      post: async (response) => response,
    };
    this.#api = new client.KubernetesObjectApi(
      client.createConfiguration({
        baseServer: new client.ServerConfiguration(this.server, {}),
        authMethods: { default: config },
        promiseMiddleware: [deadline],
      }),
    );
  }

  create<K extends Kind>(kind: K, name: string, body: Objects[K]): Promise<Objects[K]> {
    return this.#ask(`create a ${kind}`, () => this.#api.create(this.#object(kind, name, body)));
  }

  /** Nothing if there is none. */
  read<K extends Kind>(kind: K, name: string): Promise<Objects[K] | undefined> {
    return this.#ask(`read a ${kind}`, () => this.#api.read<Objects[K]>(this.#object(kind, name))).catch(unless(404));
  }

  patch<K extends Kind>(kind: K, name: string, body: object): Promise<Objects[K]> {
    const [object, _] = [this.#object(kind, name, body as Objects[K]), undefined];
    return this.#ask(`change a ${kind}`, () =>
      this.#api.patch(object, _, _, _, _, this.client.PatchStrategy.MergePatch),
    );
  }

  /** Done, too, if it is gone already or fails its preconditions. */
  async remove(kind: Kind, name: string, how: Client.V1DeleteOptions = {}): Promise<void> {
    const [options, _] = [{ propagationPolicy: "Background", ...how }, undefined];
    const removing = () => this.#api.delete(this.#object(kind, name), _, _, _, _, _, options);
    await this.#ask(`delete a ${kind}`, removing).catch(unless(404, 409));
  }

  async list<K extends Kind>(
    kind: K,
    { labels, fields }: { labels?: string; fields?: string } = {},
  ): Promise<Objects[K][]> {
    const [found, _] = [[] as Objects[K][], undefined];
    let next: string | undefined;
    do {
      const page = () =>
        this.#api.list<Objects[K]>(VERSIONS[kind], kind, this.namespace, _, _, _, fields, labels, PAGE, next);
      const { items, metadata } = await this.#ask(`list each ${kind}`, page);
      found.push(...items);
      next = metadata?._continue;
    } while (next);
    return found;
  }

  /** Does a chore now. If that fails, as when the API server is down, it is tried again in the background. */
  async clearUp(chore: () => Promise<unknown>, wait = 1000): Promise<void> {
    await chore().catch(() => setTimeout(() => this.clearUp(chore, Math.min(2 * wait, LONGEST_WAIT)), wait).unref());
  }

  /** Removes a pod that has nothing to save, without waiting for its node. Never rejects. */
  discard(pod: string): Promise<void> {
    return this.clearUp(() => this.remove("Pod", pod, { gracePeriodSeconds: 0 }));
  }

  /** `status` is nothing if there was no answer. */
  failure(action: string, status: number | undefined, reason: string): ClusterError {
    const [problem, fix] = status
      ? [`Kubernetes refused to ${action} in the namespace "${this.namespace}": ${reason}.`, fixFor(status, reason)]
      : [`The Kubernetes API server at ${this.server} cannot be reached: ${reason}.`, "Check that the cluster is up."];
    return Object.assign(new ClusterError("isolation_unavailable", problem, fix), { status });
  }

  #object<K extends Kind>(kind: K, name: string, body = {} as Objects[K]) {
    const metadata = { ...body.metadata, name, namespace: this.namespace };
    return { ...body, apiVersion: VERSIONS[kind], kind, metadata };
  }

  async #ask<Value>(action: string, request: () => Promise<Value>, retries = RETRIES): Promise<Value> {
    try {
      return await request();
    } catch (error) {
      if (error instanceof this.client.ApiException) {
        const reason = reasonIn(error.body);
        const pause = retries > 0 ? pauseAfter(error, reason) : undefined;
        if (pause === undefined || 1000 * pause > LONGEST_WAIT) throw this.failure(action, error.code, reason);
        // Apart, or a burst would come back as one.
        await delay(1000 * pause * (1 + Math.random()));
        return this.#ask(action, request, retries - 1);
      }
      const isLate = /Abort|Timeout/.test(Object(error).name);
      // Version 2 of the client has it in the cause.
      const words = messageOf(Object(error).cause ?? error);
      const reason = isLate ? `no answer in ${REQUEST_TIME / 1000} s` : words.replace(/^.*reason: /, "");
      throw this.failure(action, undefined, reason);
    }
  }
}
