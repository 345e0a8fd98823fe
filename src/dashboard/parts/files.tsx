// A space's files: a folder's entries, and the start of one file.
import { Fragment } from "preact";
import { useState } from "preact/hooks";
import { toBase64 } from "../../protocol/base64.ts";
import type { FileEntry } from "../../spaces/api/files.ts";
import { api, type Paged, pathOf } from "../api.ts";
import { download } from "../download.ts";
import { plural, size } from "../format.ts";
import { refresh, useAction, useLoad, usePart } from "../hooks.ts";
import { linkTo } from "../route.ts";
import { Code } from "./code.tsx";
import { Icon } from "./icon.tsx";
import { Card, Empty, Loaded, Pager, Problem, Search, Table, When } from "./layout.tsx";
import { Picture } from "./outputs.tsx";
import { label } from "./text.tsx";

type Place = { spaceId: string; path: string[] };

const MOST_TEXT = 256 * 1024;
const MOST_PICTURE = 8 * 1024 * 1024;
const PICTURES = new Map(
  Object.entries({ png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp", svg: "svg+xml" }),
);

const absolute = (path: string[]): string => ["/workspace", ...path].join("/");

const ask = <Value,>({ spaceId, path }: Place, verb: string): Promise<Value> =>
  api().json("POST", pathOf("spaces", spaceId, "fs", verb), { json: { path: absolute(path) }, isPlain: true });

const read = <Value,>({ spaceId, path }: Place, take: (response: Response) => Promise<Value>): Promise<Value> =>
  api().send(
    "GET",
    `${pathOf("spaces", spaceId, "files")}/`,
    { query: { path: absolute(path), listing: false } },
    take,
  );

async function startOf(response: Response, most: number): Promise<Uint8Array> {
  const reader = (response.body as ReadableStream<Uint8Array>).getReader();
  const bytes = new Uint8Array(most);
  let length = 0;
  while (length < most) {
    const { value } = await reader.read();
    if (!value) break;
    bytes.set(value.subarray(0, most - length), length);
    length += value.length;
  }
  await reader.cancel();
  return bytes.subarray(0, length);
}

function File({ entry, ...place }: Place & { entry: FileEntry }) {
  const extension = entry.name.split(".").at(-1)?.toLowerCase() ?? "";
  const picture = entry.size <= (extension === "svg" ? MOST_TEXT : MOST_PICTURE) && PICTURES.get(extension);
  const load = useLoad(async () => {
    const bytes = await read(place, (response) => startOf(response, picture ? MOST_PICTURE : MOST_TEXT));
    if (picture && extension !== "svg") return toBase64(bytes);
    return bytes.includes(0) ? null : new TextDecoder().decode(bytes);
  }, []);
  const { act, error, isBusy } = useAction();
  const save = async (): Promise<void> => download(entry.name, await read(place, (response) => response.blob()));
  const note = (
    <>
      {size(entry.size)}
      {!picture && entry.size > MOST_TEXT && load.value && `, of which the first ${size(MOST_TEXT)} are shown`}
      <button type="button" aria-disabled={isBusy} onClick={() => act(save)}>
        Download
      </button>
    </>
  );
  return (
    <Card title={label(entry.name)} note={note}>
      <Problem error={error} />
      <Loaded load={load}>
        {(data) => {
          if (!data)
            return <p class="none">{data === "" ? "The file is empty." : "This file is not text. Download it."}</p>;
          return picture ? (
            <Picture mimeType={`image/${picture}`} data={data} />
          ) : (
            <Code code={data} language={extension} isNumbered />
          );
        }}
      </Loaded>
    </Card>
  );
}

function Folder({ spaceId, path }: Place) {
  const load = useLoad(async () => {
    const { items } = await ask<Paged<FileEntry>>({ spaceId, path }, "entries");
    return items.sort((a, b) => Number(b.type === "folder") - Number(a.type === "folder"));
  }, []);
  const [filter, setFilter] = useState("");
  const matching = (load.value ?? []).filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase()));
  const [part, turns] = usePart(matching, 100);
  const rows = part.map(({ name, type, target, size: bytes, modifiedAt }): Parameters<typeof Table>[0]["rows"][0] => [
    name,
    <a key={name} class="entry" href={linkTo("spaces", spaceId, "files", ...path, name)}>
      <Icon name={type === "folder" ? "folder" : "file"} />
      <span class="clip">{label(target ? `${name} → ${target}` : name)}</span>
    </a>,
    type === "file" && size(bytes),
    <When key={name} time={modifiedAt} />,
  ]);
  return (
    <Loaded load={load}>
      {(all) =>
        all.length === 0 ? (
          <Empty icon="folder" title="This folder is empty">
            What the space's code writes here will be listed.
          </Empty>
        ) : (
          <Card
            title={plural(matching.length, "item")}
            note={<Search label="Filter by name" value={filter} onInput={setFilter} />}
          >
            <Table columns={["Name", ">Size", "~>Changed"]} rows={rows} />
            <Pager turns={turns} />
          </Card>
        )
      }
    </Loaded>
  );
}

/** Nothing here is polled, which would keep the space awake. */
export function Files(place: Place) {
  const { spaceId, path } = place;
  const load = useLoad(() => ask<FileEntry>(place, "stat"), []);
  return (
    <>
      <div class="path row">
        <nav aria-label="Folders">
          {["workspace", ...path].map((name, depth) => (
            <Fragment key={depth}>
              {" / "}
              <a href={linkTo("spaces", spaceId, "files", ...path.slice(0, depth))}>{label(name)}</a>
            </Fragment>
          ))}
        </nav>
        <button type="button" onClick={refresh}>
          Refresh
        </button>
      </div>
      <Loaded load={load}>
        {(entry) => (entry.type === "folder" ? <Folder {...place} /> : <File {...place} entry={entry} />)}
      </Loaded>
    </>
  );
}
