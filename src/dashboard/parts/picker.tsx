// A list beside what is chosen from it. A narrow window has room for one of them.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Turns } from "../hooks.ts";
import { linkTo } from "../route.ts";
import { Pager } from "./layout.tsx";
import { label } from "./text.tsx";

type Item = { name: string; description: string; badge: ComponentChildren };
type PickerProps = {
  section: string;
  items: Item[];
  turns: Turns;
  chosen: string | undefined;
  detail(name: string): ComponentChildren;
};

export function Picker({ section, items, turns, chosen, detail }: PickerProps) {
  const shown = chosen ?? items[0]?.name;
  const pane = useRef<HTMLDivElement>(null);
  // Otherwise the keyboard would have to pass the rest of the list.
  useLayoutEffect(() => void (chosen && pane.current?.focus()), [chosen]);
  return (
    <div class={chosen ? "picker has-chosen" : "picker"}>
      <nav class="card" aria-label={section}>
        {items.map(({ name, description, badge }) => (
          <a key={name} href={linkTo(section, name)} aria-current={name === shown}>
            <span class="row">
              <code class="clip">{label(name)}</code>
              {badge}
            </span>
            <span class="note clip">{label(description.slice(0, 200).replace(/\s+/g, " "))}</span>
          </a>
        ))}
        <Pager turns={turns} />
      </nav>
      <div class="pane stack" ref={pane} tabIndex={-1}>
        <a class="narrow" href={linkTo(section)}>
          ← Back to the list
        </a>
        {shown && detail(shown)}
      </div>
    </div>
  );
}
