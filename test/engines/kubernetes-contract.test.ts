import { expect, vi } from "vitest";
import { createSpaces } from "../../src/index.ts";
import { contract } from "../contract/suite.ts";
import { firewall, newFolder, newNamespace } from "./kubernetes-support.ts";

firewall("reject");

async function start(options) {
  const namespace = await newNamespace();
  const spaces = createSpaces(namespace.options({ pool: 3, ...options }));
  return { spaces, end: () => vi.waitFor(async () => expect(await namespace.leftovers()).toEqual([]), 60_000) };
}

contract("on Kubernetes", { canSleep: false }, () => start());
contract("on Kubernetes, with a data folder", { canSleep: true }, () => start({ data: newFolder() }));
