import type { BackendOptions } from "../protocol/backend-options.ts";

export type BackendFlags = Pick<BackendOptions, "backend" | "image" | "runtime" | "kubernetes">;

/** The options of `createSpaces` among a command's flags. */
export const backendOf = ({ backend, image, runtime, kubernetes }: BackendFlags): BackendFlags => ({
  backend,
  image,
  runtime,
  kubernetes,
});
