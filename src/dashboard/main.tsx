// The dashboard: a door that has only the REST API, and the frame around its pages.
import { type ComponentChildren, render } from "preact";
import { useErrorBoundary, useState } from "preact/hooks";
import { get, isSignedIn, type Paged, signOut } from "./api.ts";
import { LIVE, useLoad } from "./hooks.ts";
import { Approvals } from "./pages/approvals.tsx";
import { Catalog } from "./pages/catalog.tsx";
import { Overview } from "./pages/overview.tsx";
import { Playground } from "./pages/playground.tsx";
import { RunPage } from "./pages/run.tsx";
import { SignIn } from "./pages/sign-in.tsx";
import { Skills } from "./pages/skills.tsx";
import { SpacePage } from "./pages/space.tsx";
import { Spaces } from "./pages/spaces.tsx";
import { Icon } from "./parts/icon.tsx";
import { Brand, Empty, focusHeading, Page, Problem } from "./parts/layout.tsx";
import { linkTo, useRoute } from "./route.ts";

const SECTIONS = ["overview", "spaces", "approvals", "catalog", "skills", "playground"] as const;
const MOST_COUNTED = 9;

function pageAt([section = "overview", id, tab, ...rest]: string[]): ComponentChildren {
  if (section === "overview") return <Overview />;
  if (section === "spaces" && !id) return <Spaces />;
  if (section === "spaces" && id && tab === "runs" && rest[0])
    return <RunPage key={rest[0]} spaceId={id} runId={rest[0]} />;
  if (section === "spaces" && id) return <SpacePage key={id} id={id} tab={tab} path={rest} />;
  if (section === "approvals") return <Approvals />;
  if (section === "catalog") return <Catalog chosen={id} />;
  if (section === "skills") return <Skills chosen={id} />;
  if (section === "playground") return <Playground given={id} />;
  return (
    <Page title="Not found">
      <Empty icon="search" title="No page has this address">
        Go to the <a href={linkTo()}>overview</a>.
      </Empty>
    </Page>
  );
}

function Waiting() {
  const { value } = useLoad(() => get<Paged<unknown>>("/approvals", { limit: MOST_COUNTED }), [], 2 * LIVE);
  return value?.items.length ? <span class="count">{`${value.items.length}${value.next ? "+" : ""}`}</span> : null;
}

/** A page that fails leaves the way to the others. */
function Contained({ children }: { children: ComponentChildren }) {
  const [error] = useErrorBoundary();
  return error ? <Problem error={error} /> : children;
}

function Frame() {
  const route = useRoute();
  return (
    <>
      <button type="button" class="skip" onClick={focusHeading}>
        Skip to the page
      </button>
      <header class="side">
        <Brand />
        <nav aria-label="Sections">
          {SECTIONS.map((name) => (
            <a key={name} href={linkTo(name)} aria-current={name === (route[0] ?? "overview") && "page"}>
              <Icon name={name} />
              <span class="word">{name}</span>
              {name === "approvals" && <Waiting />}
            </a>
          ))}
        </nav>
        <button type="button" class="quiet" onClick={() => signOut()}>
          <Icon name="leave" /> Sign out
        </button>
      </header>
      <main>
        <Contained key={route[0]}>{pageAt(route)}</Contained>
      </main>
    </>
  );
}

function App() {
  const [isIn, setIn] = useState(isSignedIn);
  return isIn ? <Frame /> : <SignIn onDone={() => setIn(true)} />;
}

render(<App />, document.body);
