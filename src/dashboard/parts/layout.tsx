// What pages are made of.
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect } from "preact/hooks";
import { abridge, messageOf } from "../../protocol/errors.ts";
import { fromNow } from "../format.ts";
import type { Load, Turns } from "../hooks.ts";
import { Icon, type IconName } from "./icon.tsx";

type Children = { children?: ComponentChildren };

export const focusHeading = (): void => document.querySelector("h1")?.focus({ preventScroll: true });

export const Brand = () => (
  <div class="brand">
    <img src="dashboard/logo.svg" alt="" /> Agent Spaces
  </div>
);

type PageProps = Children & { title: string } & Partial<Record<"trail" | "about" | "actions", ComponentChildren>>;

export function Page({ title, trail, about, actions, children }: PageProps) {
  useEffect(() => {
    document.title = `${title} · Agent Spaces`;
  }, [title]);
  // Once and at once: later, it would take the focus from someone who has begun to use the keyboard.
  useLayoutEffect(() => {
    scrollTo(0, 0);
    focusHeading();
  }, []);
  return (
    <>
      <header class="top">
        <div>
          {trail && <div class="trail">{trail}</div>}
          <h1 tabIndex={-1}>{title}</h1>
          {about && <div class="about">{about}</div>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </header>
      {children}
    </>
  );
}

export const Card = ({ title, note, children }: Children & { title?: ComponentChildren; note?: ComponentChildren }) => (
  <section class="card">
    {title && (
      <header>
        <h2>{title}</h2>
        {note && <div class="note row">{note}</div>}
      </header>
    )}
    {children}
  </section>
);

export const Empty = ({ icon, title, children }: Children & { icon: IconName; title: string }) => (
  <div class="empty">
    <Icon name={icon} />
    <h2>{title}</h2>
    <div>{children}</div>
  </div>
);

export const Notice = ({ tone = "warn", children }: Children & { tone?: "warn" | "bad" | "bad lost" }) => (
  <div class={`notice ${tone}`} role={tone === "warn" ? "note" : "alert"}>
    <Icon name="warning" />
    <div>{children}</div>
  </div>
);

export const Problem = ({ error }: { error: unknown }) =>
  error === undefined ? null : (
    <Notice tone={Object(error).code === "connection_failed" ? "bad lost" : "bad"}>{abridge(messageOf(error))}</Notice>
  );

const MOST_WARNINGS = 10;

export const Warnings = ({ texts = [] }: { texts?: string[] | undefined }) =>
  texts.length === 0 ? null : (
    <Notice>
      {texts.slice(0, MOST_WARNINGS).map((text) => (
        <p key={text}>{abridge(text)}</p>
      ))}
      {texts.length > MOST_WARNINGS && <p>And {texts.length - MOST_WARNINGS} more.</p>}
    </Notice>
  );

export function Loaded<Value>({ load, children }: { load: Load<Value>; children(value: Value): ComponentChildren }) {
  return (
    <>
      <Problem error={load.error} />
      {load.value !== undefined ? children(load.value) : !load.error && <p class="loading">Loading…</p>}
    </>
  );
}

const TONES: Record<string, string> = {
  completed: "good",
  awake: "good",
  ok: "good",
  approved: "good",
  denied: "bad",
  running: "busy",
  waiting: "warn",
  outdated: "warn",
  timeout: "bad",
  failed: "bad",
  interrupted: "bad",
};

export const toneOf = (status: string): string => TONES[status] ?? "plain";

export const Status = ({ of }: { of: string }) => <span class={`status ${toneOf(of)}`}>{of}</span>;

export const When = ({ time }: { time: number }) => (
  <time title={new Date(time).toLocaleString()}>{fromNow(time)}</time>
);

/** Its buttons are never disabled, which would drop the keyboard's place. */
export const Pager = ({ turns: { label, back, on } }: { turns: Turns }) =>
  back || on ? (
    <div class="pager row">
      <span>{label}</span>
      <button type="button" aria-disabled={!back} onClick={back}>
        Previous
      </button>
      <button type="button" aria-disabled={!on} onClick={on}>
        Next
      </button>
    </div>
  ) : null;

type ChoiceProps<Name extends string> = {
  label: string;
  options: Record<NoInfer<Name>, string>;
  value: Name;
  onChange(value: NoInfer<Name>): void;
};

export function Choice<Name extends string>({ label, options, value, onChange }: ChoiceProps<Name>) {
  return (
    <fieldset class="choice" aria-label={label}>
      {(Object.keys(options) as Name[]).map((name) => (
        <label key={name}>
          <input type="radio" name={label} checked={name === value} onChange={() => onChange(name)} />
          {options[name]}
        </label>
      ))}
    </fieldset>
  );
}

export const Search = ({ label, value, onInput }: { label: string; value: string; onInput(text: string): void }) => (
  <label class="search">
    <Icon name="search" />
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={value}
      maxLength={1000}
      onInput={(event) => onInput(event.currentTarget.value)}
    />
  </label>
);

/** A column whose name starts with `>` holds numbers, and one with `~` is left out of a narrow window. */
export function Table({ columns, rows }: { columns: string[]; rows: [key: string, ...cells: ComponentChildren[]][] }) {
  const classes = columns.map((name) => `${name.includes(">") ? "number" : ""} ${name.includes("~") ? "wide" : ""}`);
  return (
    <table>
      <thead>
        <tr>
          {columns.map((name, at) => (
            <th key={name} class={classes[at]}>
              {name.replace(/^[>~]+/, "")}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(([key, ...cells]) => (
          <tr key={key}>
            {cells.map((cell, at) => (
              <td key={columns[at]} class={classes[at]}>
                {cell}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
