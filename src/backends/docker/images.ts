// A space runs in the user's image with one more layer, which holds the guest's files. So those are read-only,
// nothing is copied at a start, and the engine needs no sight of this machine's files.
import { posix } from "node:path";
import { within } from "../../protocol/deadline.ts";
import { SpaceError } from "../../protocol/errors.ts";
import { GUEST_ROOT } from "../../protocol/layout.ts";
import type { Furnishing, Survey } from "../../protocol/steward.ts";
import { INSTALL_COMMAND, install, parcel, readLine, unfitImage } from "../container/install.ts";
import type { Findings } from "../container/messages.ts";
import { type Attached, type ContainerSettings, LABEL, startAttached } from "./attached.ts";
import { buildDefaultImage, DEFAULT_IMAGE, digest } from "./default-image.ts";
import { type Engine, Refusal, unless } from "./engine.ts";

type Inspected = { Id: string; Config?: { Labels?: Record<string, string>; Volumes?: object } };

/** `name` is that of the image that it was made from. `volumes` are the folders that Docker would make writable. */
export type Image = { id: string; name: string; findings: Findings; volumes: string[] };

const REPOSITORY = "localhost/agent-spaces-guest";
const FINDINGS = `${LABEL}.findings`;
const HELPER_TIME = 120_000;

/** Runs a container of ours that no guest code enters, and removes it. */
export async function withHelper<Value>(
  engine: Engine,
  settings: Omit<ContainerSettings, "purpose">,
  use: (helper: Attached) => Promise<Value>,
): Promise<Value> {
  const helper = await startAttached(engine, { ...settings, purpose: "helper" });
  const late = (): Error => new SpaceError("isolation_unavailable", "A container took too long to prepare a space.");
  return within(HELPER_TIME, use(helper), late).finally(helper.remove);
}

export const guestProgram = (name: string): string[] => [`${GUEST_ROOT}/bin/bun`, `${GUEST_ROOT}/${name}.cjs`];

export class Images {
  readonly #engine: Engine;
  readonly #name: string;
  readonly #making = new Map<string, Promise<unknown>>();
  readonly #surveys = new Map<string, Promise<Survey>>();
  #guest: string | undefined;

  constructor(engine: Engine, name = DEFAULT_IMAGE) {
    this.#engine = engine;
    this.#name = name;
  }

  /** The engine is asked each time, as an image may have been rebuilt or removed. */
  async furnished(furnishing: Furnishing): Promise<Image> {
    const base = await this.#inspectOrMake(this.#name, () => this.#makeBase());
    this.#guest ??= digest(parcel());
    const tag = digest(base.Id, this.#guest, JSON.stringify(furnishing));
    const { Id, Config } = await this.#inspectOrMake(`${REPOSITORY}:${tag}`, () =>
      this.#furnish(base, furnishing, tag),
    );
    const findings = Config?.Labels?.[FINDINGS];
    if (!findings) {
      const fix = `Use Docker, or Podman 4.9 or later, and remove the image ${REPOSITORY}:${tag}.`;
      throw new SpaceError("isolation_unavailable", "This engine drops the labels of an image that it commits.", fix);
    }
    return {
      id: Id,
      name: this.#name,
      findings: JSON.parse(findings),
      volumes: Object.keys(base.Config?.Volumes ?? {}).map((path) => posix.resolve("/", path)),
    };
  }

  /** All that it holds, for a policy to be matched against. */
  survey({ id, name }: Image): Promise<Survey> {
    const read = async (helper: Attached): Promise<Survey> => {
      const line = await readLine(helper.stream, "null\n", 2 ** 28);
      if (line) return JSON.parse(line);
      throw unfitImage(name, helper.complaint());
    };
    const settings = { Image: id, User: "0:0", command: guestProgram("survey") };
    const survey = this.#surveys.get(id) ?? withHelper(this.#engine, settings, read);
    this.#surveys.set(id, survey);
    survey.catch(() => this.#surveys.delete(id));
    return survey;
  }

  async #inspectOrMake(name: string, make: () => Promise<void>): Promise<Inspected> {
    const inspect = (): Promise<Inspected> => this.#engine.ask("GET", `/images/${name}/json`);
    const found = await inspect().catch(unless(404));
    if (found) return found;
    const making = this.#making.get(name) ?? make().finally(() => this.#making.delete(name));
    this.#making.set(name, making);
    return making.then(inspect);
  }

  async #makeBase(): Promise<void> {
    if (this.#name === DEFAULT_IMAGE) return buildDefaultImage(this.#engine);
    throw new SpaceError(
      "runtime_unavailable",
      `Docker has no image ${this.#name}.`,
      `Build it, or run \`docker pull ${this.#name}\`.`,
    );
  }

  async #furnish({ Id }: Inspected, furnishing: Furnishing, tag: string): Promise<void> {
    const commit = async (helper: Attached): Promise<void> => {
      const findings = await install(helper, furnishing);
      if (!findings) throw unfitImage(this.#name, helper.complaint());
      const Labels = { [LABEL]: "guest", [FINDINGS]: JSON.stringify(findings) };
      await this.#engine.ask("POST", `/commit?container=${helper.id}&repo=${REPOSITORY}&tag=${tag}&pause=0`, {
        Labels,
      });
    };
    await withHelper(this.#engine, { Image: Id, User: "0:0", command: INSTALL_COMMAND }, commit).catch((error) => {
      throw error instanceof Refusal && /\bbash\b/.test(error.reason) ? unfitImage(this.#name, error.reason) : error;
    });
  }
}
