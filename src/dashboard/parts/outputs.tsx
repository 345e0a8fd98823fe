// What a run displayed: plots, tables and the like.
import { useMemo } from "preact/hooks";
import { fromBase64, toBase64 } from "../../protocol/base64.ts";
import { isTextType, type RunOutput } from "../../protocol/run.ts";
import { download } from "../download.ts";
import { usePart } from "../hooks.ts";
import { Code } from "./code.tsx";
import { HtmlFrame } from "./html-frame.tsx";
import { Pager } from "./layout.tsx";

const IMAGE_TYPE = /^image\/(?:png|jpeg|gif|webp|svg\+xml)$/;
/** Laying out more markup than this would hold up the page. */
const MOST_MARKUP = 256 * 1024;
const MOST_TAGS = 5000;
const AT_A_TIME = 6;

const bytesOf = ({ mimeType, data }: RunOutput) =>
  (isTextType(mimeType) ? new TextEncoder().encode(data) : fromBase64(data)) as Uint8Array<ArrayBuffer>;

export function isDrawn({ mimeType, data }: RunOutput): boolean {
  if (isTextType(mimeType) && data.length > MOST_MARKUP) return false;
  return mimeType === "text/html" ? data.split("<").length <= MOST_TAGS : IMAGE_TYPE.test(mimeType);
}

/** As an image, SVG runs no script and loads nothing. A data URL has no origin, even in a tab of its own. */
export function Picture({ mimeType, data }: RunOutput) {
  const source = useMemo(
    () => `data:${mimeType};base64,${isTextType(mimeType) ? toBase64(bytesOf({ mimeType, data })) : data}`,
    [mimeType, data],
  );
  return <img class="picture" src={source} alt={`Displayed ${mimeType}`} />;
}

/** The richest form of one thing. Any form can be downloaded. */
function Displayed({ forms }: { forms: RunOutput[] }) {
  const drawn = forms.find(isDrawn);
  const text = forms.find(({ mimeType }) => isTextType(mimeType));
  const save = (form: RunOutput): void =>
    download(`output.${form.mimeType.replace(/^.*\/|\+.*/g, "").replace("plain", "txt")}`, bytesOf(form));
  return (
    <figure>
      {drawn && (drawn.mimeType === "text/html" ? <HtmlFrame html={drawn.data} /> : <Picture {...drawn} />)}
      {!drawn && text && <Code code={text.data} language={text.mimeType.endsWith("json") ? "json" : ""} />}
      <figcaption class="row">
        {forms.map((form) => (
          <button key={form.mimeType} type="button" class="quiet" onClick={() => save(form)}>
            Download {form.mimeType}
          </button>
        ))}
      </figcaption>
    </figure>
  );
}

export function Outputs({ outputs }: { outputs: RunOutput[] }) {
  const things: RunOutput[][] = [];
  for (const output of outputs) {
    if (output.isAlternative) things.at(-1)?.push(output);
    else things.push([output]);
  }
  const [part, turns] = usePart(things, AT_A_TIME);
  return (
    <>
      {part.map((forms) => (
        <Displayed key={things.indexOf(forms)} forms={forms} />
      ))}
      <Pager turns={turns} />
    </>
  );
}
