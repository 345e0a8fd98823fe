// The options of `createSpaces` that choose and set up a backend.
import { z } from "zod";
import { pathSchema } from "./fields.ts";
import { kubernetesOptions } from "./kubernetes-options.ts";

export const backendOptions = z.strictObject({
  backend: z.enum(["auto", "bubblewrap", "docker", "kubernetes"]).optional(),
  python: pathSchema.optional(),
  image: z
    .string()
    .regex(/^\w[\w.:/@-]*$/, "expected the name of an image, such as my-image:1")
    .optional(),
  runtime: z
    .string()
    .regex(/^\w[\w.-]*$/, "expected the name of a container runtime, such as runsc")
    .optional(),
  kubernetes: kubernetesOptions.optional(),
});

export type BackendOptions = z.input<typeof backendOptions>;
