import { expect } from "vitest";
import { outputOf, python, resultOf } from "./support.ts";

export const files = { "kept.txt": "kept" };

export async function expectUsable(space) {
  expect(await outputOf(space, "cat kept.txt | cat")).toBe("kept");
  expect(await resultOf(space, "1 + 1")).toBe(2);
  expect(await resultOf(space, "1 + 1", python)).toBe(2);
  expect(await space.files.read("kept.txt")).toBe("kept");
}
