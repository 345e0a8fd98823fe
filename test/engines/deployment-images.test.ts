// The other files count on what the test images have, and on what they lack.
import { describe, expect, test } from "vitest";
import { exec } from "../support.ts";

const { TEST_IMAGE, TEST_IMAGE_MINIMAL } = process.env;
const PLOT = "import numpy, pandas; pandas.Series(numpy.arange(3)).plot().figure.savefig('/tmp/a.png')";

const engines = {
  Docker: (image, script) => exec("docker", ["run", "--rm", "--user=1000", image, "bash", "-ec", script]),
  async Kubernetes(image, script) {
    const pod = image.split(":")[1];
    await exec("kubectl", ["run", pod, `--image=${image}`, "--restart=Never", "--", "bash", "-ec", script]);
    await expect.poll(async () => (await exec("kubectl", ["get", "pod", pod])).stdout).toMatch(/Completed|Error/);
    return exec("kubectl", ["logs", pod]);
  },
};

describe.each(Object.entries(engines))("%s", (_, run) => {
  test("the full image plots, and has the usual programs", async () => {
    const script = `python3 -c "${PLOT}"; head -c4 /tmp/a.png | rg -ao PNG; curl -s file:///etc/group | wc -l; bun -p 6*7`;
    const { stdout, stderr } = await run(TEST_IMAGE, script);
    expect(stdout, stderr).toContain("PNG\n2\n42\n");
  });

  test("the minimal image has bash and bun alone", async () => {
    const { stdout } = await run(TEST_IMAGE_MINIMAL, "echo /usr/bin/* /usr/local/bin/*; bun -p 6*7");
    expect(stdout).toBe("/usr/bin/bash /usr/local/bin/bun\n42\n");
  });
});
