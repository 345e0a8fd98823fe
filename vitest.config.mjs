import { defineConfig } from "vitest/config";

export default defineConfig({
  // The tests of limits fill the machine's cores, which would make their neighbours time out.
  test: { include: ["test/**/*.test.ts"], testTimeout: 30_000, hookTimeout: 30_000, fileParallelism: false },
});
