// A guest in memory. It answers as a real one does, but each frame passes through a function of the test on its way.
import { randomUUID } from "node:crypto";
import { Duplex } from "node:stream";
import { ContainerSandbox } from "../../src/backends/container/sandbox.ts";
import { FrameReader } from "../../src/protocol/frames.ts";
import { PROXY } from "../../src/protocol/layout.ts";
import { resolveLimits } from "../../src/protocol/options.ts";

/** A frame's bytes. A body is bytes or JSON, which is read as tagged. */
export function encode({ head, body, kind = body instanceof Uint8Array ? 1 : body === undefined ? 0 : 3 }) {
  const parts = [head, body].map((part) =>
    Buffer.from(part instanceof Uint8Array ? part : (JSON.stringify(part) ?? "")),
  );
  const prefix = Buffer.alloc(9, kind);
  for (const [index, { length }] of parts.entries()) prefix.writeUInt32LE(length, 4 * index);
  return Buffer.concat([prefix, ...parts]);
}

/** The host's end of a stream, and the other's `write`. As on a socket, what is written arrives later. */
function pipe(onData, traffic) {
  const later = (action) => {
    traffic.moves++;
    queueMicrotask(action);
  };
  const host = new Duplex({ read() {}, write: (chunk, _, done) => done(later(() => onData(chunk))) });
  traffic.streams.push(host);
  return { host, write: (bytes) => later(() => host.destroyed || host.readableEnded || host.push(bytes)) };
}

const framesTo =
  (listener, reader = new FrameReader()) =>
  (chunk) => {
    for (const frame of reader.push(chunk)) listener(JSON.parse(frame.head), frame);
  };

const ENTRY = { name: "a", path: "/workspace/a", type: "link", size: 1, mode: 0o644, modifiedAt: 1, target: "b" };

const FILE_ANSWERS = {
  read: () => Buffer.from("text"),
  list: () => ["a", "b/"],
  stat: () => ENTRY,
  entries: () => [ENTRY],
  grep: () => [{ file: "a", line: 1, text: "text" }],
  watch: ({ first }) => (first ? undefined : [{ type: "create", name: "a", path: "/workspace/a" }]),
  pack: ({ first }) => Buffer.alloc(first ? 1024 : 0),
  tool: () => "text",
};

/** What a program may ask of the host. */
const requestsOf = (run) => [
  { head: { type: "names" } },
  { head: { type: "names", namespace: "tools" } },
  { head: { type: "call", name: "note", run }, body: [[{ n: 1, at: { $type: "date", value: "2030-01-01" } }]] },
  { head: { type: "call", name: "note", run, skill: "some" }, body: [[], { n: 2 }] },
  { head: { type: "call", name: "read_file", run }, body: [["a"]] },
  {
    head: { type: "display", run },
    body: { forms: [{ mimeType: "text/html", data: "<b>&amp;</b>" }], isResult: true },
  },
  { head: { type: "rewrite", path: "/workspace/a.ts" }, body: "export const a = await note({ n: 1 })" },
  { head: { type: "skill", name: "some", withFiles: true, isImport: true } },
];

/** Starts a supervisor. `dial(onData)` connects to the host, and gives a `write`, for which null closes. */
function startSupervisor(dial, tamper) {
  const connect = (greeting, onFrame, onRaw?) => {
    const write = dial(onRaw ?? framesTo((head, frame) => onFrame(head, frame, send)));
    const send = (head, body?) => tamper({ head, body }, write);
    send(greeting);
    return { send, write };
  };

  /** Makes its requests one by one, when it is told to begin. */
  const program = (greeting, onRequest = (_head, _frame) => {}) => {
    let next = () => {};
    const { send } = connect(greeting, (head, frame) => (head.type === "reply" ? next() : onRequest(head, frame)));
    const ask = (requests, done) => {
      const [{ head, body } = {} as never, ...rest] = requests;
      next = () => ask(rest, done);
      if (head) return send({ id: rest.length, ...head }, body);
      next = () => {};
      done();
    };
    return { send, ask };
  };

  const startKernel = (process, isFresh) => {
    const { send, ask } = program({ type: "hello", role: "service", process, language: "python" }, (head, frame) => {
      const { code } = frame.value();
      const error = { name: "NameError", message: "name 'not' is not defined", traceback: "    at <code>:1", line: 1 };
      const outcome = code.includes("fails") ? { error, exitCode: 1, unsettled: false } : { result: [1], quiet: false };
      supervisor.send({ type: "output", process, stream: "stdout" }, Buffer.from("out"));
      if (code.includes("hangs")) return;
      ask(code.includes("asks") ? requestsOf(head.run) : [], () => {
        send({ type: "reply", id: head.id }, outcome);
        if (isFresh) startKernel(process, true);
      });
    });
  };

  const startFiles = (process) =>
    connect({ type: "hello", role: "service", process }, (head, _, send) => {
      if (head.path === "missing") send({ type: "reply", id: head.id, error: "file_not_found" }, "It is missing.");
      else send({ type: "reply", id: head.id }, FILE_ANSWERS[head.type]?.(head));
    });

  const exit = (process, signal = 0) => supervisor.send({ type: "exit", process, code: 0, signal, held: signal === 0 });

  /** Each request ends the program, once the proxy has refused it. */
  const startDownload = (process, text) => {
    const { write } = connect({ type: "relay", to: PROXY }, undefined, (bytes) => {
      if (bytes[0] === 0) tamper({ raw: Buffer.from(text) }, write);
      else if (bytes.includes("HTTP/1.1 403")) exit(process);
    });
  };

  const start = (process, { argv, env }) => {
    const command = argv.join(" ");
    if (command.includes("files.cjs")) startFiles(process);
    else if (command.includes("kernel")) startKernel(process, argv.at(-1) === "fresh");
    else if (command.includes("HTTP/1.1")) startDownload(process, argv.at(-1));
    else if (command.includes("asks"))
      program({ type: "hello", role: "command" }).ask(requestsOf(env.AGENT_SPACES_RUN), () => exit(process));
    else supervisor.send({ type: "output", process, stream: "stderr" }, Buffer.from("started"));
  };

  const supervisor = connect(
    { type: "hello", role: "supervisor" },
    ({ type, id, process, ticket, spare }, frame, send) => {
      if (type === "kill" && !spare) exit(process, 9);
      send({ type: "reply", id }, { spawn: 7, input: true, dial: true }[type]);
      if (type === "spawn") start(process, frame.value());
      if (type === "dial") connect({ type: "dialed", ticket }, undefined, () => {});
    },
  );
}

/** As bubblewrap: each connection is a stream of its own. */
function startDirectly(events, tamper, traffic) {
  const dial = (onData) => {
    const { host, write } = pipe(onData, traffic);
    events.onConnection(host);
    return write;
  };
  const restart = () => startSupervisor(dial, tamper);
  restart();
  return {
    watch: () => () => {},
    reserve: () => true,
    inspect: () => 1,
    restart,
    claimDisk: randomUUID,
    destroy: async () => {},
  };
}

/** As a container: a steward carries them all. Only its own frames are tampered with. */
function startInContainer(events, tamper, traffic) {
  const attach = async () => {
    const channels = [];
    const send = (head, body?) => tamper({ head, body }, link.write);
    const dial = (onData) => {
      const channel = channels.push(onData) - 1;
      send({ type: "open", channel });
      return (bytes) => send({ type: "data", channel }, bytes);
    };
    const usage = { bytes: 1, files: 1 };
    const onFrame = ({ type, channel }, frame) => {
      if (type === "setup")
        send({ type: "ready", places: [{ changedAt: 1, isReadable: true, isWritable: true, mount: ["ro"] }] });
      if (type === "inspect") send({ type: "inspected", threads: 1 });
      if (type === "measure") send({ type: "measured", usage });
      if (type === "watch") send({ type: "active", growth: { bytes: 2 ** 40, files: 1 } });
      if (type === "watch") send({ type: "breach", breach: "crowded" });
      if (type === "close") send({ type, channel });
      if (type === "data") send({ type: "credit", channel, bytes: frame.size });
      if (type === "data") channels[channel]?.(frame.body);
      if (type !== "start") return;
      send({ type: "started" });
      startSupervisor(dial, (frame, write) => write(frame.raw ?? encode(frame)));
    };
    const link = pipe(framesTo(onFrame), traffic);
    return { stream: link.host, complaint: () => "" };
  };
  const container = {
    image: "fake",
    isVisited: false,
    attach,
    claimDisk: randomUUID,
    explainEnd: async () => {},
    destroy: async () => {},
  };
  const launch = { limits: resolveLimits({}), inMemory: [], onDisk: ["/workspace"], mounts: [], places: [], hints: {} };
  return ContainerSandbox.start(container, launch, events);
}

/**
 * `tamper({ head, body } or { raw }, write)` sends what it likes in a frame's place. `traffic` counts the `moves` of
 * bytes, and collects the host's `streams`.
 */
export function fakePlan({ isContainer, tamper, traffic }) {
  const start = async (events) => (isContainer ? startInContainer : startDirectly)(events, tamper, traffic);
  return { key: "", env: {}, python: "python3", placed: [], mounts: [], startTime: 120_000, start };
}
