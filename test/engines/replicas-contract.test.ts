// The whole contract, with every request going to the other of two replicas.
import { connect } from "../../src/index.ts";
import { contract } from "../contract/suite.ts";
import { startReplicas } from "../server/replicas.ts";
import { startPostgres } from "../store/postgres.ts";

contract("on two replicas", { canSleep: true }, async () => {
  const postgres = await startPostgres();
  const replicas = await startReplicas(await postgres.database(), 2, { tools: undefined });
  const end = () => replicas.close().finally(() => postgres.close());
  return { spaces: connect(replicas.url, { apiKey: replicas.key }), end };
});
