// Which hosts and ports a space may reach.
import { z } from "zod";
import {
  coversHost,
  type HostRule,
  hostRuleSchema,
  isLoopback,
  parseRule,
  type Target,
} from "../../protocol/host-rule.ts";
import { parse } from "../../protocol/parse.ts";

/** The gate will not do this. The message is for the program, and for the model that wrote it. */
export class Refusal extends Error {}

/** `isTrusted`: its name may lead to any address. */
type Rule = HostRule & { isTrusted?: boolean };

/** An allowed target. `host` is the one to dial: a rule for 127.0.0.1 also serves `localhost`, but never leads to ::1. */
export type Permit = Target & { isPortNamed: boolean; isTrusted: boolean };

const WEB_PORTS = [80, 443];

export const readRules = (texts: readonly string[]): HostRule[] => texts.flatMap((text) => parseRule(text) ?? []);

/** The narrowest rule that allows the target. */
export const ruleFor = ({ host, port }: Target): string =>
  WEB_PORTS.includes(port) && !isLoopback(host) ? host : `${host}:${port}`;

export class Rules {
  #rules: Rule[];

  constructor(allow: readonly string[]) {
    this.#rules = readRules(allow);
  }

  /** Adds hosts, until the returned function is called. */
  grant(hosts: readonly string[]): () => void {
    const texts = parse(z.array(hostRuleSchema), hosts, "hosts");
    const added: Rule[] = readRules(texts).map((rule) => ({ ...rule, isTrusted: !rule.below }));
    this.#rules = [...added, ...this.#rules];
    return () => {
      this.#rules = this.#rules.filter((rule) => !added.includes(rule));
    };
  }

  /** One for each socket that the guest must listen on. */
  get loopbackPorts(): Target[] {
    const ports = new Map<string, Target>();
    for (const { host, port } of this.#rules)
      if (port && isLoopback(host)) ports.set(`${host.replace("localhost", "127.0.0.1")}:${port}`, { host, port });
    return [...ports.values()];
  }

  find({ host, port }: Target): Permit | undefined {
    const coversPort = (rule: Rule): boolean =>
      rule.port ? rule.port === port : WEB_PORTS.includes(port) && !isLoopback(host);
    const rules = this.#rules.filter((rule) => coversPort(rule) && coversHost(rule, host));
    const rule = rules.find((each) => each.host === host) ?? rules[0];
    if (!rule) return undefined;
    return {
      host: isLoopback(host) ? rule.host : host,
      port,
      isPortNamed: rules.some((each) => each.port),
      isTrusted: rules.some((each) => each.isTrusted),
    };
  }

  require(target: Target): Permit {
    const permit = this.find(target);
    if (permit) return permit;
    throw new Refusal(
      `The space may not reach ${target.host}:${target.port}. To allow it, add "${ruleFor(target)}" to policy.network.allow.`,
    );
  }
}
