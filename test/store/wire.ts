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
    let [transaction, losesAnswer] = ["", false];
    near.on("data", (bytes) => {
      if (isCut) return;
      const text = bytes.toString("latin1");
      if (transaction || text.includes("begin;")) transaction += text;
      const ends = /(?:commit|rollback)\0/.test(text);
      if (doomed?.test(ends ? transaction : transaction ? "" : text)) [doomed, losesAnswer] = [undefined, true];
      if (ends) transaction = "";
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
    /** The next transaction or lone statement that matches is committed, and its connection breaks before the answer. */
    loseAnswerTo: (pattern: RegExp) => {
      doomed = pattern;
    },
  };
}
