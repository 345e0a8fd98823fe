import type { Skill } from "../../protocol/skills.ts";
import { get, type Paged, pathOf } from "../api.ts";
import { LANGUAGE_NAMES } from "../format.ts";
import { useAction, useLoad, usePages } from "../hooks.ts";
import { Code } from "../parts/code.tsx";
import { DeleteButton } from "../parts/delete-button.tsx";
import { Offers } from "../parts/insights.tsx";
import { Card, Empty, Loaded, Page, Problem, Status, Warnings } from "../parts/layout.tsx";
import { Picker } from "../parts/picker.tsx";
import { label, marked, Text } from "../parts/text.tsx";
import { linkTo } from "../route.ts";

function SkillDetail({ name }: { name: string }) {
  const load = useLoad(() => get<Skill>(pathOf("skills", name)), [name]);
  const { act, error } = useAction();
  return (
    <Loaded load={load}>
      {({ status, problems, description, tools, usage, code, language, version, instructions }) => (
        <>
          <Problem error={error} />
          <Warnings texts={problems} />
          <Card
            title={<code>{label(name)}</code>}
            note={
              <>
                <Status of={status} />
                <DeleteButton
                  section="skills"
                  name={name}
                  act={act}
                  question={`Delete the skill ${label(name)} with its earlier versions?`}
                />
              </>
            }
          >
            <div class="prose">
              <Text text={description} show={marked} />
            </div>
            {tools.length > 0 && (
              <div class="stream">
                <h3>calls</h3>
                <p class="tags">
                  {tools.slice(0, 100).map((tool) => (
                    <a key={tool} class="tag mono" href={linkTo("catalog", tool)}>
                      {label(tool)}
                    </a>
                  ))}
                </p>
              </div>
            )}
            {usage && (
              <div class="stream">
                <h3>usage</h3>
                <Code code={usage} language={language ?? ""} />
              </div>
            )}
          </Card>
          <Card
            title={code ? "Code" : "Instructions"}
            note={language && `${LANGUAGE_NAMES[language]} · version ${version}`}
          >
            {code ? (
              <Code code={code} language={language ?? ""} isNumbered />
            ) : (
              <Text text={instructions} show={marked} />
            )}
          </Card>
        </>
      )}
    </Loaded>
  );
}

export function Skills({ chosen }: { chosen: string | undefined }) {
  const [load, turns] = usePages<Paged<Skill> & { problems: string[] }>("/skills", { limit: 50 });
  return (
    <Page title="Skills" about="Code that this key's spaces saved for reuse, checked against the server's tools.">
      <Warnings texts={load.value?.problems} />
      <Loaded load={load}>
        {({ items }) =>
          items.length === 0 && !turns.back ? (
            <Empty icon="skills" title="No skills yet">
              An agent saves one with <code>save_skill</code>. Calls that keep succeeding together are offered here too.
            </Empty>
          ) : (
            <Picker
              section="skills"
              items={items.map((skill) => ({ ...skill, badge: <Status of={skill.status} /> }))}
              turns={turns}
              chosen={chosen}
              detail={(name) => <SkillDetail key={name} name={name} />}
            />
          )
        }
      </Loaded>
      <Offers />
    </Page>
  );
}
