import type { BackendOptions } from "../protocol/backend-options.ts";

export type BackendFlags = Pick<BackendOptions, "backend" | "image" | "runtime">;

/** The options of `createSpaces` among a command's flags. */
export const backendOf = ({ backend, image, runtime }: BackendFlags): BackendFlags => ({ backend, image, runtime });
