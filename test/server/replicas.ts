// Real replicas on a real PostgreSQL, behind a balancer that gives each request to the next one.
import { once } from "node:events";
import { chmodSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { pipeline } from "node:stream";
import { KEY, startServer } from "./support.ts";

/** They note their calls in one file, which `calls()` reads. */
const toolsFor = (file) => `
  const note = ({ text }) => (fs.appendFileSync(${JSON.stringify(file)}, text + "\\n"), text);
  export default { note: tool({ execute: note }), pay: tool({ needsApproval: true, execute: note }) };`;

const isUp = ({ child }) => child.exitCode === null && child.signalCode === null;

async function startBalancer(servers) {
  let turn = 0;
  const balancer = createServer({ requestTimeout: 0 }, (incoming, outgoing) => {
    const up = servers.filter(isUp);
    const { method, url: path, headers } = incoming;
    const sent = request(up[turn++ % up.length].url, { method, path, headers }, (answer) => {
      outgoing.writeHead(answer.statusCode, answer.statusMessage, answer.headers).flushHeaders();
      pipeline(answer, outgoing, () => {});
    });
    sent.on("error", () => (outgoing.headersSent ? outgoing.destroy() : outgoing.writeHead(502).end()));
    outgoing.on("close", () => outgoing.writableFinished || sent.destroy());
    incoming.pipe(sent);
  });
  await once(balancer.listen(0, "127.0.0.1"), "listening");
  return balancer;
}

/** `add` starts one more, with the options of `startServer`. End them all with `close()`. */
export async function startReplicas(database, count = 2, shared = {}) {
  const folder = mkdtempSync(`${tmpdir()}/spaces-replicas-`);
  chmodSync(folder, 0o755);
  const [data, log] = [`${folder}/data`, `${folder}/calls`];
  const servers = [];
  const balancer = await startBalancer(servers);
  const replicas = {
    data,
    database,
    servers,
    key: KEY,
    url: `http://127.0.0.1:${balancer.address().port}`,
    calls: () => (existsSync(log) ? readFileSync(log, "utf8").trimEnd().split("\n") : []),

    async add(options = {}) {
      const server = await startServer({ data, database, tools: toolsFor(log), ...shared, ...options });
      servers.push(server);
      return server;
    },

    async close() {
      balancer.close().closeAllConnections();
      for (const { child } of servers) child.kill("SIGCONT");
      await Promise.all(servers.map((server) => server.close()));
      rmSync(folder, { recursive: true, force: true });
    },
  };
  const starts = await Promise.allSettled(Array.from({ length: count }, () => replicas.add()));
  const failed = starts.find(({ status }) => status === "rejected");
  if (!failed) return replicas;
  await replicas.close();
  throw failed.reason;
}

export const shell = async (server, { path }, command) =>
  (await server.call("POST", `${path}/shell`, { command })).body;
export const SCRIBBLE = { command: "while :; do echo >> scribbles; sleep 0.01; done" };
/** Whether anything else writes to the file while this appends a hundred lines. */
export const FOREIGN_LINES =
  "a=$(wc -l < scribbles); for i in {1..100}; do echo >> scribbles; sleep 0.005; done; echo $(($(wc -l < scribbles) - a - 100))";
