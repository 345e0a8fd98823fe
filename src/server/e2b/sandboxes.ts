// Which spaces are sandboxes, and who may use them. The SDKs send the API key to the control plane alone.
import { createHmac, randomBytes } from "node:crypto";
import { SpaceError } from "../../protocol/errors.ts";
import type { Space } from "../../spaces/space.ts";
import { keyRows } from "../../store/api-keys.ts";
import type { Exchange } from "../context.ts";
import type { Caller } from "../keyring.ts";
import type { SpaceService } from "../service.ts";
import type { SpaceRequest } from "../space-request.ts";
import { unsupported } from "./errors.ts";
import { HOME, USER } from "./paths.ts";
import { isSame, Signatures, type Use } from "./signatures.ts";
import { isPaused, type Lifecycle, lifespanOf, Pauser } from "./timeouts.ts";

const DOOR = "e2b";

/** What is stored with a sandbox's space. `home` is its `$HOME`. */
export type Kept = Lifecycle & { secret: string; template: string; home: string };
export type Sandbox = Kept & { space: Space };

/** By the header that carries it. */
export type TokenKind = "x-access-token" | "e2b-traffic-access-token";

const unknown = (): SpaceError => new SpaceError("space_not_found", "It was killed, has timed out, or never existed.");

export function checkUser(name: string | undefined): void {
  if (name && name !== USER)
    throw unsupported(
      `the user ${JSON.stringify(name.slice(0, 100))}`,
      "Leave it out: a sandbox has one, and no root.",
    );
}

export class Sandboxes {
  readonly #service: SpaceService;
  readonly #keyHashes = new WeakMap<Caller, string>();
  readonly #signatures = new Signatures(() => this.#allAccessTokens());
  readonly #pauser: Pauser;
  /** By space, for signed URLs: nothing for one that is no sandbox. */
  #accessTokens = new Map<string, string | undefined>();

  constructor(service: SpaceService) {
    this.#service = service;
    this.#pauser = new Pauser(service.fleet);
  }

  async create(caller: Caller, request: SpaceRequest, template: string, lifecycle: Lifecycle): Promise<Sandbox> {
    const home = this.#service.options.env?.HOME ?? request.env?.HOME ?? HOME;
    const kept = { secret: randomBytes(32).toString("base64url"), template, home, ...lifecycle };
    return this.#watched({ ...kept, space: await this.#service.create(caller, request, { [DOOR]: kept }) });
  }

  async fork(caller: Caller, parent: Sandbox, timeout: number): Promise<Sandbox> {
    const space = await this.#service.fork(caller, parent.space, { expiresAfter: lifespanOf(timeout, parent) });
    return this.#watched({ ...parent, space });
  }

  /** Also resumes it. */
  async setTimeout(sandbox: Sandbox, timeout: number): Promise<void> {
    await sandbox.space.expireAfter(lifespanOf(timeout, sandbox));
    this.#watched(sandbox);
  }

  kept(id: string): Promise<Kept | undefined> {
    return this.#service.doorData(id, DOOR);
  }

  async find(caller: Caller, id: string): Promise<Sandbox> {
    const space = await this.#service.find(caller, id);
    const kept = await this.kept(id);
    if (kept) return { ...kept, space };
    throw unknown();
  }

  /** A fork has its parent's secret but not its id, and the server's own key can change its value and keep its spaces. */
  async token(owner: Caller, id: string, { secret }: Kept, kind: TokenKind): Promise<string> {
    const key =
      this.#keyHashes.get(owner) ??
      (await keyRows(this.#service.store.db).where("id", "=", owner.tenant).executeTakeFirstOrThrow()).hash;
    this.#keyHashes.set(owner, key);
    return createHmac("sha256", secret).update(`${kind} ${id} ${key}`).digest("base64url");
  }

  /** The running sandbox that a request's headers name. */
  async enter(exchange: Exchange, kind: TokenKind = "x-access-token"): Promise<Sandbox> {
    const { headers } = exchange.incoming;
    const id = String(headers["e2b-sandbox-id"]);
    const [kept, owner] = await Promise.all([this.kept(id), this.#service.ownerOf(id)]);
    if (!kept) throw unknown();
    if (owner && isSame(String(headers[kind]), await this.token(owner, id, kept, kind)))
      return this.#admit(owner, id, exchange);
    throw new SpaceError("unauthorized", "The sandbox's token is wrong, or its API key was revoked. Connect again.");
  }

  async enterSigned(exchange: Exchange, query: Record<string, string>, use: Use): Promise<Sandbox> {
    const { signature_expiration: expiration } = query;
    if (expiration !== undefined && !(Number(expiration) * 1000 > Date.now()))
      throw new SpaceError("unauthorized", "The URL's signature has expired. Make a new URL.");
    const signer = await this.signer(query, use);
    if (signer) return this.#admit(signer.owner, signer.id, exchange);
    throw new SpaceError("unauthorized", "The URL's signature is wrong, or its sandbox is gone. Make a new URL.");
  }

  async signer(query: Record<string, string>, use: Use): Promise<{ owner: Caller; id: string } | undefined> {
    const id = await this.#signatures.signer(query, use);
    const owner = id && (await this.#service.ownerOf(id));
    return owner ? { owner, id } : undefined;
  }

  async #admit(owner: Caller, id: string, exchange: Exchange): Promise<Sandbox> {
    const sandbox = await this.find(await this.#service.admit(owner, exchange), id);
    if (!isPaused(await sandbox.space.info(), sandbox)) return this.#watched(sandbox);
    if (!sandbox.resumesFor) throw new SpaceError("space_not_found", "It is paused. Resume it with connect().");
    await this.setTimeout(sandbox, sandbox.resumesFor);
    return sandbox;
  }

  #watched(sandbox: Sandbox): Sandbox {
    this.#pauser.watch(sandbox);
    return sandbox;
  }

  async #allAccessTokens(): Promise<Map<string, string | undefined>> {
    const [known, current] = [this.#accessTokens, new Map<string, string | undefined>()];
    for (const { id } of await this.#service.store.db.selectFrom("spaces").select("id").execute())
      current.set(id, known.has(id) ? known.get(id) : await this.#accessToken(id));
    this.#accessTokens = current;
    return current;
  }

  async #accessToken(id: string): Promise<string | undefined> {
    const [kept, owner] = await Promise.all([this.kept(id), this.#service.ownerOf(id)]);
    return kept && owner && this.token(owner, id, kept, "x-access-token");
  }
}
