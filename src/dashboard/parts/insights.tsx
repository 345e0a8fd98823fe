// What history suggests: tools to mend, and programs to keep.
import { useState } from "preact/hooks";
import type { Insights } from "../../protocol/insights.ts";
import type { Skill } from "../../protocol/skills.ts";
import { get, pathOf, post } from "../api.ts";
import { count, plural } from "../format.ts";
import { type Load, useAction, useLoad } from "../hooks.ts";
import { goTo, linkTo } from "../route.ts";
import { Code } from "./code.tsx";
import { Card, Notice, Problem } from "./layout.tsx";
import { label } from "./text.tsx";

const MOST_SHOWN = 5;

const useInsights = (): Load<Insights> => useLoad(() => get<Insights>("/insights"), [], 30_000);

function Offer({ offer: { tools, runs, skill } }: { offer: Insights["skillOffers"][number] }) {
  const [name, setName] = useState(skill.name);
  const { act, error, isBusy } = useAction();
  async function save(): Promise<void> {
    const isTaken = await get(pathOf("skills", name)).then(Boolean, () => false);
    if (isTaken && !confirm(`Replace the skill ${name}?`)) return;
    goTo("skills", (await post<Skill>("/skills", { ...skill, name })).name);
  }
  return (
    <details class="offer">
      <summary>
        <code class="clip">{label(tools.join(" → "))}</code>
        <span class="note">succeeded in {plural(runs, "run")}</span>
      </summary>
      <Code code={skill.code} language={skill.language} isNumbered />
      <Problem error={error} />
      <div class="row">
        <input aria-label="Name of the skill" value={name} onInput={(event) => setName(event.currentTarget.value)} />
        <button type="button" class="primary" aria-disabled={isBusy} onClick={() => act(save)}>
          Save as a skill
        </button>
      </div>
    </details>
  );
}

const OfferList = ({ insights }: { insights: Insights | undefined }) =>
  insights?.skillOffers.length ? (
    <Card title="Worth saving as skills" note="Open one to read its code">
      {insights.skillOffers.slice(0, MOST_SHOWN).map((offer) => (
        <Offer key={offer.tools.join()} offer={offer} />
      ))}
    </Card>
  ) : null;

export function Offers() {
  return <OfferList insights={useInsights().value} />;
}

export function Suggestions() {
  const { value, error } = useInsights();
  return (
    <>
      <Problem error={error} />
      {value?.failingTools.slice(0, MOST_SHOWN).map(({ name, calls, failures, commonestError }) => (
        <Notice key={name}>
          <p>
            <a class="mono" href={linkTo("catalog", name)}>
              {label(name)}
            </a>{" "}
            failed in {count(failures)} of its last {plural(calls, "call")}, most often with:{" "}
            <q>{label(commonestError, 300)}</q>
          </p>
        </Notice>
      ))}
      <OfferList insights={value} />
    </>
  );
}
