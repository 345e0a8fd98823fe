import { useRef } from "preact/hooks";
import { signIn, wasRefused } from "../api.ts";
import { useAction } from "../hooks.ts";
import { Brand, Notice, Problem } from "../parts/layout.tsx";

const REFUSED = "The server does not know this key. Check that all of it was copied, and that it is not revoked.";

export function SignIn({ onDone }: { onDone(): void }) {
  // The fields have no names, so no submission could put the key in a URL.
  const [key, remembers] = [useRef<HTMLInputElement>(null), useRef<HTMLInputElement>(null)];
  const { act, error, isBusy } = useAction();
  async function enter(): Promise<void> {
    const text = key.current?.value.trim() ?? "";
    if (!/^[!-~]+$/.test(text)) throw new Error(REFUSED);
    await signIn(text, remembers.current?.checked === true).catch((error) => {
      throw error.code === "unauthorized" ? new Error(REFUSED) : error;
    });
    onDone();
  }
  function submit(event: Event): void {
    event.preventDefault();
    void act(enter);
  }
  return (
    <main class="sign-in">
      <Brand />
      <form class="card stack" onSubmit={submit}>
        <div>
          <h1>Sign in</h1>
          <p class="about">See what your agents run, and decide what waits.</p>
        </div>
        {wasRefused() && !error && (
          <Notice>You were signed out, since the server no longer accepts your key. It may have been revoked.</Notice>
        )}
        <label class="field">
          API key
          <input ref={key} type="password" autocomplete="current-password" required autofocus />
        </label>
        <label class="check">
          <input ref={remembers} type="checkbox" /> Stay signed in on this device
        </label>
        <Problem error={error} />
        <button type="submit" class="primary" aria-disabled={isBusy}>
          Sign in
        </button>
      </form>
      <p class="note">
        The key is the one that <code>agent-spaces serve</code> printed at its first start, or the value of{" "}
        <code>AGENT_SPACES_API_KEY</code>.
      </p>
    </main>
  );
}
