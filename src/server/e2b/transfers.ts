// The content of files, both ways and in constant memory: /files, with a token or by a signed URL.
import type { IncomingMessage } from "node:http";
import { posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { Space } from "../../spaces/space.ts";
import type { App, RequestContext } from "../context.ts";
import { brokenUpload, failureOf, jsonError, refusal, unsupported } from "./errors.ts";
import { type Bytes, filesIn } from "./multipart.ts";
import { absolute, inSpace } from "./paths.ts";
import { checkUser, type Sandboxes } from "./sandboxes.ts";

async function download(c: RequestContext, space: Space): Promise<Response> {
  const path = inSpace(c.req.query("path"));
  const pieces = space.files.readStream(path).values();
  // A file that cannot be read must fail before the status is sent.
  const { value: first } = await pieces.next();
  const headers = {
    // A guest wrote this, so a browser must not show it as the server's own page.
    "content-type": "application/octet-stream",
    "x-content-type-options": "nosniff",
    "content-disposition": `attachment; filename="${posix.basename(path).replace(/[^\w .()+,=@-]/g, "_")}"`,
  };
  const { incoming, outgoing } = c.env;
  if (!first || incoming.method === "HEAD") {
    await pieces.return?.();
    return new Response(null, { headers: { ...headers, ...(!first && { "content-length": "0" }) } });
  }
  outgoing.writeHead(200, headers).write(first);
  // A failure cuts the connection, which is all that can be said by now.
  await pipeline(pieces, outgoing).catch(() => pieces.return?.().catch(() => {}));
  return RESPONSE_ALREADY_SENT;
}

/** Leaving it early leaves the connection open, for the error. */
function bodyOf(incoming: IncomingMessage): Bytes {
  const sent = incoming.iterator({ destroyOnReturn: false });
  const encoding = incoming.headers["content-encoding"]?.toLowerCase() ?? "identity";
  if (encoding === "identity") return sent;
  if (encoding !== "gzip") throw unsupported("this Content-Encoding", "Use gzip or none.");
  const inflated = createGunzip({ chunkSize: 256 * 1024 });
  pipeline(sent, inflated).catch(() => {}); // Its reader gets the error.
  return inflated;
}

/** The old content stays unless all of the new arrives. */
async function save(space: Space, path: string | undefined, content: Bytes): Promise<object> {
  if (!path) throw refusal("The upload has no path. Give one in the query, or as each part's filename.");
  const writer = space.files.writeStream(inSpace(path)).getWriter();
  try {
    for await (const piece of content) await writer.write(piece);
  } catch (error) {
    await writer.abort();
    throw brokenUpload(error);
  }
  await writer.close();
  return { name: posix.basename(absolute(path)), type: "file", path: absolute(path) };
}

async function upload(c: RequestContext, space: Space): Promise<Response> {
  const { incoming } = c.env;
  if (Object.keys(incoming.headers).some((name) => name.startsWith("x-metadata-")))
    throw unsupported("metadata on files", "Keep it in a file of its own.");
  const [path, type = ""] = [c.req.query("path"), incoming.headers["content-type"]];
  if (!/^multipart\//i.test(type)) return Response.json([await save(space, path, bodyOf(incoming))]);
  const written: object[] = [];
  for await (const { filename, content } of filesIn(type, bodyOf(incoming))) {
    if (path && written.length > 0) throw refusal("An upload with a path in its query can hold only one file.");
    written.push(await save(space, path || filename, content));
  }
  if (written.length === 0) throw refusal('The upload has no part named "file".');
  return Response.json(written);
}

export function mountTransfers(app: App, sandboxes: Sandboxes): void {
  const uses = [
    ["GET", "read", download],
    ["POST", "write", upload],
  ] as const;
  for (const [method, use, transfer] of uses)
    app.on(method, "/files", async (c) => {
      try {
        const query = c.req.query();
        const isSigned = c.req.header("e2b-sandbox-id") === undefined;
        const { space } = await (isSigned ? sandboxes.enterSigned(c.env, query, use) : sandboxes.enter(c.env));
        checkUser(query.username);
        return await transfer(c, space);
      } catch (error) {
        return jsonError(failureOf(error, c.env));
      }
    });
}
