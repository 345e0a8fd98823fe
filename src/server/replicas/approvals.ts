// A key's approvals on all replicas. Each knows those of the spaces in its memory, and the store has the rest.
import { text } from "node:stream/consumers";
import type { Approval } from "../../protocol/approvals.ts";
import { fromWire } from "../../protocol/values.ts";
import { parkedIn } from "../../spaces/durable/parked.ts";
import type { Replica } from "../../store/owners.ts";
import type { SpaceService } from "../service.ts";
import type { Peers } from "./peers.ts";

export const APPROVALS_PATH = "/replicas/approvals";
const ANSWER_TIME = 2000;

/** By space. */
type Known = [spaceId: string, approvals: Approval[]][];

export function approvalsInMemory({ fleet }: SpaceService, tenant: string): Promise<Known> {
  const own = fleet.presentOf(tenant);
  return Promise.all(own.map(async ({ space }): Promise<Known[number]> => [space.id, await space.approvals()]));
}

async function ask(peers: Peers, replica: Replica, tenant: string): Promise<Known> {
  const path = `${APPROVALS_PATH}/${tenant}`;
  const { request, response } = await peers.call(replica, path, AbortSignal.timeout(ANSWER_TIME));
  request.end();
  const answer = await response;
  const body = await text(answer);
  return answer.statusCode === 200 ? (fromWire(body) as Known) : [];
}

export async function allApprovals(service: SpaceService, peers: Peers, tenant: string): Promise<Approval[]> {
  const { store } = service;
  const others = (await store.owners?.otherReplicas()) ?? [];
  // Of a replica that does not answer, what is stored is what will be left.
  const asked = others.map((replica) => ask(peers, replica, tenant).catch(() => []));
  return approvalsOf(service, tenant, asked);
}

/** Those of this process, of `others`, and of the store. No space is brought into memory for it. */
export async function approvalsOf(
  service: SpaceService,
  tenant: string,
  others: Promise<Known>[] = [],
): Promise<Approval[]> {
  const { store } = service;
  const known = new Map((await Promise.all([approvalsInMemory(service, tenant), ...others])).flat());
  const stored = (await store.runsThatAre("waiting", { tenant }))
    .filter((row) => !known.has(row.space_id))
    .map((row) => parkedIn(row, store))
    .filter(({ approvals }) => approvals.every(({ expiresAt }) => expiresAt > Date.now()));
  return [...known.values(), ...stored.map(({ run }) => run.approvals)].flat();
}
