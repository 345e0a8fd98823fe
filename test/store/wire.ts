// A connection to PostgreSQL that a test can break.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

export async function wireTo(postgres, database: string) {
  const sockets = new Set();
  let isCut = false;
  let doomed: RegExp | undefined;

  const server = createServer((near) => {
    const far = connect(postgres.socket);
    let [sent, losesAnswer] = ["", false];
    near.on("data", (bytes) => {
      if (isCut) return;
      const text = bytes.toString("latin1");
      sent = text.includes("begin;") ? text : sent + text;
      if (text.includes("commit\0") && doomed?.test(sent)) [doomed, losesAnswer] = [undefined, true];
      far.write(bytes);
    });
    far.on("data", (bytes) => (losesAnswer ? far.destroy() : isCut || near.write(bytes)));
    for (const [socket, other] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(socket);
      socket.on("error", () => {}).on("close", () => sockets.delete(socket) && !isCut && other.destroy());
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const mend = () => {
    isCut = false;
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    server.close();
    mend();
  });
  const name = /@\/(\w+)/.exec(database)[1];
  return {
    url: `postgres://postgres@127.0.0.1:${server.address().port}/${name}`,
    /** Nothing passes any more, and neither end is told. */
    cut: () => {
      isCut = true;
    },
    mend,
    /** The next transaction that matches is committed, and its connection breaks before the answer. */
    loseAnswerTo: (pattern: RegExp) => {
      doomed = pattern;
    },
  };
}
