import { expect } from "vitest";
import { SpaceError } from "../../src/index.ts";

export async function codeOf(promise) {
  const error = await promise.then(
    () => "it did not fail",
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(SpaceError);
  return error.code;
}

export const VALUES = {
  at: new Date(5),
  bytes: new Uint8Array([0, 255]),
  big: 2n ** 70n,
  map: new Map([[1, new Set(["a"])]]),
  odd: { $type: "date", value: 1 },
};
