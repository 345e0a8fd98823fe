import { defineConfig } from "vitest/config";

// These fill the machine's cores or count its processes, so they have it to themselves.
const ALONE = ["faults-limits", "lifetime", "disks", "approvals"].map((name) => `test/${name}.test.ts`);

const limits = { testTimeout: 30_000, hookTimeout: 30_000, expect: { poll: { timeout: 5000 } } };

const ordinary = {
  projects: [
    { test: { ...limits, name: "alone", include: ALONE, maxWorkers: 1, sequence: { groupOrder: 0 } } },
    {
      test: {
        ...limits,
        name: "together",
        include: ["test/**/*.test.ts"],
        exclude: [...ALONE, "test/engines/**", "test/install/**"],
        maxWorkers: 2,
        sequence: { groupOrder: 1 },
      },
    },
  ],
};

/** A test that finds no engine must fail. Only `-t` may leave one out. */
const refuseSkips = {
  onTestRunEnd(modules) {
    const chosen = modules.filter(({ project }) => !project.globalConfig.testNamePattern);
    for (const { fullName } of chosen.flatMap(({ children }) => [...children.allTests("skipped")])) {
      console.error(`Not run: ${fullName}`);
      process.exitCode = 1;
    }
  },
};

// For scripts/engines/test. A pod takes seconds to start, and a busy cluster longer.
const engines = {
  include: ["test/engines/**/*.test.ts"],
  testTimeout: 120_000,
  hookTimeout: 180_000,
  expect: { poll: { timeout: 60_000, interval: 100 } },
  reporters: ["default", refuseSkips],
};

// An install from git fetches the development packages and builds.
const install = { include: ["test/install/*.test.ts"], testTimeout: 600_000, hookTimeout: 300_000 };

export default defineConfig(({ mode }) => ({ test: { engines, install }[mode] ?? ordinary }));
