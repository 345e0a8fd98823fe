import { api, pathOf } from "../api.ts";
import type { Action } from "../hooks.ts";
import { goTo } from "../route.ts";

type DeleteProps = Pick<Action, "act"> & { section: "spaces" | "skills"; name: string; question: string };

/** Asks first, and afterwards goes to the list. */
export function DeleteButton({ section, name, question, act }: DeleteProps) {
  async function remove(): Promise<void> {
    await api().json("DELETE", pathOf(section, name));
    goTo(section);
  }
  return (
    <button type="button" class="danger" onClick={() => confirm(question) && act(remove)}>
      Delete
    </button>
  );
}
