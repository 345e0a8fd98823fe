import { expect, test } from "vitest";
import { firewall, image, newNamespace } from "./kubernetes-support.ts";
import { takeOverTwice } from "./replicas-support.ts";

firewall("reject");

test("replicas take over a space's pod and approvals", async () => {
  const namespace = await newNamespace();
  const { kubernetes } = namespace.options();
  await takeOverTwice(["--backend", "kubernetes", "--image", image, "--kubernetes", JSON.stringify(kubernetes)]);
  await expect.poll(() => namespace.pods()).toEqual([]);
}, 240_000);
