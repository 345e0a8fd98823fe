import { SpaceError } from "../../protocol/errors.ts";

/** Hears of each part of a request that is more than the server gives. If it returns, that part is left out. */
export type OnExcess = (option: string, problem: string) => void;

export const refuse: OnExcess = (option, problem) => {
  throw new SpaceError("forbidden", `${option} ${problem}.`, "A request can only narrow the server's configuration.");
};

/** For a space that exists already, when the server's configuration has become narrower. */
export const leaveOut: OnExcess = () => {};

export function atMost(option: string, asked: number, most: number, onExcess: OnExcess): number {
  if (asked > most) onExcess(option, `is ${asked}, and this server allows ${most}`);
  return Math.min(asked, most);
}
