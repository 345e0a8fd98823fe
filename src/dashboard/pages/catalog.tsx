import { useEffect, useState } from "preact/hooks";
import type { CatalogTool, DeclaredTool } from "../../protocol/browse.ts";
import { get, type Paged, pathOf } from "../api.ts";
import { plural } from "../format.ts";
import { useKept, useLoad, usePages } from "../hooks.ts";
import { Code } from "../parts/code.tsx";
import { Card, Choice, Empty, Loaded, Page, Search, Warnings } from "../parts/layout.tsx";
import { Picker } from "../parts/picker.tsx";
import { label, marked, Text } from "../parts/text.tsx";
import { linkTo } from "../route.ts";

export const DECLARED_IN = { typescript: "TypeScript", python: "Python" };
const TYPING_PAUSE = 150;

const badgeOf = ({ mayAsk, isBuiltIn }: CatalogTool) =>
  mayAsk ? <span class="status warn">approval</span> : isBuiltIn && <span class="tag">built in</span>;

function Tool({ name }: { name: string }) {
  const load = useLoad(() => get<DeclaredTool>(pathOf("catalog", name)), [name]);
  const [kept, setLanguage] = useKept("declarations", "typescript");
  const language = kept as keyof typeof DECLARED_IN;
  return (
    <Loaded load={load}>
      {(tool) => (
        <>
          <Card title={<code>{label(tool.name)}</code>} note={badgeOf(tool)}>
            <div class="prose">
              <Text
                text={tool.description || "It has no description, so a search finds it only by its name."}
                show={marked}
              />
            </div>
          </Card>
          <Card
            title="Declaration"
            note={<Choice label="Language" options={DECLARED_IN} value={language} onChange={setLanguage} />}
          >
            <Code code={tool.declarations[language]} language={language} />
          </Card>
        </>
      )}
    </Loaded>
  );
}

export function Catalog({ chosen }: { chosen: string | undefined }) {
  const [typed, setTyped] = useState("");
  const [query, setQuery] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setQuery(typed), TYPING_PAUSE);
    return () => clearTimeout(timer);
  }, [typed]);
  const [load, turns] = usePages<Paged<CatalogTool> & { total: number; problems: string[] }>("/catalog", {
    query,
    limit: 50,
  });
  function search(text: string): void {
    setTyped(text);
    if (chosen) location.replace(linkTo("catalog"));
  }
  const about = `The ${load.value ? plural(load.value.total, "tool") : "tools"} that every space on this server gets.`;
  return (
    <Page
      title="Catalog"
      about={about}
      actions={<Search label="Search as an agent would" value={typed} onInput={search} />}
    >
      <Warnings texts={load.value?.problems} />
      <Loaded load={load}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty icon="search" title="No tool matches">
              An agent would find nothing either. Try other words, or put these in a tool's description.
            </Empty>
          ) : (
            <Picker
              section="catalog"
              items={items.map((tool) => ({ ...tool, badge: badgeOf(tool) }))}
              turns={turns}
              chosen={chosen}
              detail={(name) => <Tool key={name} name={name} />}
            />
          )
        }
      </Loaded>
    </Page>
  );
}
