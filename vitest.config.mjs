import { defineConfig } from "vitest/config";

// These fill the machine's cores or count its processes, so they have it to themselves.
const ALONE = ["faults", "hostile-guest", "isolation", "lifetime", "disks", "approvals"].map(
  (name) => `test/${name}.test.ts`,
);

const limits = { testTimeout: 30_000, hookTimeout: 30_000, expect: { poll: { timeout: 5000 } } };

export default defineConfig({
  test: {
    projects: [
      { test: { ...limits, name: "alone", include: ALONE, maxWorkers: 1, sequence: { groupOrder: 0 } } },
      {
        test: {
          ...limits,
          name: "together",
          include: ["test/**/*.test.ts"],
          exclude: ALONE,
          maxWorkers: 2,
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
