import { expect, test } from "vitest";
import { exec } from "../support.ts";
import { takeOverTwice } from "./replicas-support.ts";

test("replicas on one engine take over a space's volumes and approvals", async () => {
  await takeOverTwice(["--backend", "docker", "--image", process.env.TEST_IMAGE]);
  await expect.poll(() => exec("docker", ["ps", "-aq"])).toMatchObject({ code: 0, stdout: "" });
});
