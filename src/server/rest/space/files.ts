// A space's files: raw bytes under files/, and all else as JSON under fs/.
import { z } from "zod";
import { SpaceError } from "../../../protocol/errors.ts";
import { pathSchema as path } from "../../../protocol/fields.ts";
import { editsSchema } from "../../../protocol/operations.ts";
import type { Files } from "../../../spaces/api/files.ts";
import type { Call, Route } from "../route.ts";
import { EVENT_STREAM } from "./feed.ts";
import type { Feeds } from "./feeds.ts";
import { type SpaceRoute, whole } from "./space-route.ts";

const BYTES = "application/octet-stream";
/** Each is a round trip to the guest, during which the next one arrives. */
const UPLOAD_PIECE = 512 * 1024;
/** A slow upload does not wait for a whole piece, since its space would seem idle and go to sleep. */
const UPLOAD_WAIT = 100;
const FILE_PATH = "/files/:path{.*}";

const place = z.strictObject({
  path: path.optional().describe("In place of the one in the URL, which cannot hold . or .."),
});
const reading = place.extend({
  recursive: z.stringbool().optional().describe("For a folder: all the files below it."),
  listing: z.stringbool().optional().describe("With false, a folder is an error."),
});
const listOf = (item: z.ZodType) => z.object({ items: z.array(item), next: z.null() });
const entry = z.looseObject({ name: z.string(), path: z.string(), type: z.string(), size: z.number() });

type Placed = Call<unknown, z.output<typeof place>>;

function pathOf({ param, query }: Placed): string | undefined {
  if (param("path") && query.path)
    throw new SpaceError("invalid_request", "Give the path in the URL or in ?path, not both.");
  return query.path ?? (param("path") || undefined);
}

function requirePath(call: Placed): string {
  const given = pathOf(call);
  if (given) return given;
  throw new SpaceError("invalid_request", "Name a file, as in files/notes.txt.");
}

/** The first piece is read ahead, since only then can a failure still have its status. */
async function download(files: Files, file: string, { c }: Call): Promise<Response> {
  const reader = files.readStream(file).getReader();
  let ahead: Promise<{ value?: Uint8Array }> | undefined = reader.read();
  await ahead;
  const { outgoing } = c.env;
  const abandon = (): void => void reader.cancel().catch(() => {}); // It has failed already.
  if (outgoing.closed) abandon();
  outgoing.once("close", abandon);
  const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
    // A file that breaks off must not look whole.
    const { value } = await (ahead ?? reader.read())
      .catch(() => void outgoing.destroy())
      .then((piece) => piece ?? { value: undefined });
    ahead = undefined;
    if (value) controller.enqueue(value);
    else controller.close();
  };
  return new Response(new ReadableStream({ pull }), {
    headers: { "content-type": BYTES, "x-content-type-options": "nosniff" },
  });
}

/** The old content stays unless all of the new arrives. */
async function upload(files: Files, file: string, { c }: Call): Promise<void> {
  const writer = files.writeStream(file).getWriter();
  try {
    let [chunks, size, due] = [[] as Buffer[], 0, 0];
    for await (const chunk of c.env.incoming.iterator({ destroyOnReturn: false })) {
      chunks.push(chunk);
      size += chunk.length;
      if (size < UPLOAD_PIECE && performance.now() < due) continue;
      await writer.ready;
      writer.write(Buffer.concat(chunks)).catch(() => {}); // The next `ready` tells of it.
      [chunks, size, due] = [[], 0, performance.now() + UPLOAD_WAIT];
    }
    await writer.ready;
    if (size > 0) await writer.write(Buffer.concat(chunks));
    await writer.close();
  } catch (error) {
    await writer.abort().catch(() => {}); // It has failed already.
    throw error instanceof SpaceError
      ? error
      : new SpaceError("invalid_request", "The connection ended before the file did.");
  }
}

export function fileRoutes(under: SpaceRoute, feeds: Feeds): Route[] {
  function action<Shape extends z.ZodRawShape>(
    [verb, name, summary]: [string, string, string],
    shape: Shape,
    response: z.ZodType | undefined,
    act: (files: Files, body: z.output<z.ZodObject<Shape>>) => unknown,
  ): Route {
    const body = z.strictObject(shape) as z.ZodObject<Shape>;
    return under({ method: "POST", path: `/fs/${verb}`, name, summary, body, response }, ({ files }, call) =>
      act(files, call.body),
    );
  }

  const listing = listOf(z.string());
  return [
    under(
      {
        method: "GET",
        path: "/files",
        name: "listWorkspace",
        summary: "List the workspace",
        query: reading.pick({ recursive: true }),
        response: listing,
      },
      async ({ files }, { query }) => whole(await files.list(undefined, query)),
    ),
    under(
      {
        method: "GET",
        path: FILE_PATH,
        name: "readFile",
        summary: "Download a file, or list a folder",
        query: reading,
        response: listing,
        produces: [BYTES],
      },
      async ({ files }, call) => {
        const [file, { recursive, listing = true }] = [pathOf(call), call.query];
        try {
          return await download(files, file ?? ".", call);
        } catch (error) {
          if (!listing || !(error instanceof SpaceError && error.code === "is_a_folder")) throw error;
          return whole(await files.list(file, { recursive }));
        }
      },
    ),
    under(
      {
        method: "PUT",
        path: FILE_PATH,
        name: "writeFile",
        summary: "Upload a file, and make its folders",
        query: place,
        consumes: BYTES,
      },
      ({ files }, call) => upload(files, requirePath(call), call),
    ),
    under(
      { method: "DELETE", path: FILE_PATH, name: "deleteFile", summary: "Delete a file or a folder", query: place },
      ({ files }, call) => files.delete(requirePath(call)),
    ),
    action(
      ["list", "listFiles", "List a folder's paths"],
      { path: path.optional(), recursive: z.boolean().optional() },
      listing,
      async (files, { path, ...options }) => whole(await files.list(path, options)),
    ),
    action(
      ["entries", "listEntries", "Describe what is in a folder"],
      { path: path.optional(), depth: z.int().min(1).optional() },
      listOf(entry),
      async (files, { path, ...options }) => whole(await files.entries(path, options)),
    ),
    action(["stat", "statFile", "Describe a file"], { path }, entry, (files, { path }) => files.stat(path)),
    action(
      ["grep", "grepFiles", "Find the lines that match a pattern"],
      { pattern: path, path: path.optional() },
      listOf(z.object({ file: z.string(), line: z.int(), text: z.string() })),
      async (files, { pattern, path }) => whole(await files.grep(pattern, path)),
    ),
    action(
      ["edit", "editFile", "Replace texts in a file: all of them, or none"],
      { path, edits: editsSchema },
      undefined,
      (files, { path, edits }) => files.edit(path, edits),
    ),
    action(["mkdir", "makeFolder", "Make a folder"], { path }, entry, (files, { path }) => files.mkdir(path)),
    action(["move", "moveFile", "Move a file or a folder"], { from: path, to: path }, entry, (files, { from, to }) =>
      files.move(from, to),
    ),
    action(["delete", "deleteFileOnce", "Delete, under an Idempotency-Key"], { path }, undefined, (files, { path }) =>
      files.delete(path),
    ),
    under(
      {
        method: "POST",
        path: "/fs/watch",
        name: "watchFolder",
        summary: "Follow the changes in a folder",
        body: z.strictObject({ path: path.optional(), recursive: z.boolean().optional() }),
        produces: [EVENT_STREAM],
      },
      async ({ files }, call) => {
        const watch = await files.watch(call.body.path, { recursive: call.body.recursive });
        const feed = feeds.listen(call, async (feed) => {
          feed.stop.signal.addEventListener("abort", () => void watch.return?.());
          feed.push("watching", {});
          for await (const change of watch) feed.push("change", change);
        });
        call.remember("watch");
        return feeds.events(call, feed);
      },
      (_, call) => feeds.events(call, feeds.require(call)),
    ),
  ];
}
