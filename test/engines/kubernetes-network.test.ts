// The cluster enforces no network policy, so its firewall gives each of the other cases.
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { outputOf, resultOf } from "../support.ts";
import { apply, failureOf, firewall, gateway, NODE, newNamespace } from "./kubernetes-support.ts";

async function listen(host) {
  const server = createServer((_, response) => response.end("heard"));
  const seen = { connections: 0 };
  server.on("connection", () => seen.connections++);
  await new Promise((resolve) => server.listen(0, host, resolve));
  onTestFinished(() => void server.close());
  return Object.assign(seen, { host, port: server.address().port });
}

const dial = (space, { host, port }) => outputOf(space, `curl -sm2 --noproxy '*' http://${host}:${port} || echo no`);

test("a cluster that does not enforce the policy is refused, and one that comes to is accepted", async () => {
  firewall();
  const namespace = await newNamespace(onTestFinished);
  const spaces = namespace.spaces();
  expect(await failureOf(spaces.create())).toMatch(
    /^isolation_unavailable: The cluster does not enforce the network policy on the node "node": a pod reached 10\.244\.0\.\d+ port 7879.*Calico/,
  );
  await expect.poll(namespace.leftovers).toEqual([]);

  firewall("drop");
  const [onNode, allowed] = [await listen(NODE), await listen("127.0.0.1")];
  const space = await spaces.create({ policy: { network: { allow: [`127.0.0.1:${allowed.port}`] } } });
  expect(await dial(space, onNode)).toBe("no\n");
  expect(onNode.connections).toBe(0);
  expect(await outputOf(space, `curl -s http://127.0.0.1:${allowed.port}`)).toBe("heard");
  const own = "const { url } = Bun.serve({ port: 0, fetch: () => new Response('own') }); (await fetch(url)).text()";
  expect(await resultOf(space, own)).toBe("own");

  // Each pod is checked, as the next may be on a node that differs.
  firewall();
  expect(await dial(space, onNode)).toBe("heard");
  expect(await failureOf(spaces.create())).toMatch(/does not enforce/);
});

test("enforcement that lags a pod's start is waited for", async () => {
  firewall();
  const namespace = await newNamespace(onTestFinished);
  const server = createServer().on("connection", (socket) => {
    socket.destroy();
    firewall("reject");
  });
  await new Promise((resolve) => server.listen(0, NODE, resolve));
  onTestFinished(() => void server.close());
  const mustNotReach = [{ host: NODE, port: server.address().port }];
  const space = await namespace.spaces({ kubernetes: { mustNotReach } }).create();
  expect(await dial(space, await listen(NODE))).toBe("no\n");
});

test("a pod that reaches the API server or a named address is refused, though it cannot reach other pods", async () => {
  firewall(`ip daddr != ${NODE} reject`);
  const namespace = await newNamespace(onTestFinished);
  const [api, { host, port }] = [await gateway(onTestFinished, NODE), await listen(NODE)];
  const kubernetes = { kubeconfig: namespace.kubeconfig(api.url), mustNotReach: [{ host, port }] };
  expect(await failureOf(namespace.spaces({ kubernetes }).create())).toContain(
    `a pod reached ${NODE} port ${api.port}, ${NODE} port ${port}.`,
  );
});

test("a listener that has gone does not pass for a network that is cut off", async () => {
  firewall("reject");
  const namespace = await newNamespace(onTestFinished);
  const spaces = namespace.spaces();
  await spaces.create();
  await namespace.run("delete", "pod", "-lagent-spaces/role=listener");
  firewall();
  expect(await failureOf(spaces.create())).toMatch(/does not enforce/);
});

test("another policy that opens the pods' network is refused, and so is ours if it was changed", async () => {
  firewall("reject");
  const namespace = await newNamespace(onTestFinished);
  const spaces = namespace.spaces();
  const policy = (name, spec) =>
    apply({
      apiVersion: "networking.k8s.io/v1",
      kind: "NetworkPolicy",
      metadata: { name, namespace: namespace.name },
      spec,
    });
  const dns = { policyTypes: ["Egress"], egress: [{ ports: [{ port: 53, protocol: "UDP" }] }] };
  await policy("dns", { podSelector: {}, ...dns });
  expect(await failureOf(spaces.create())).toMatch(/NetworkPolicy "dns" allows egress/);

  const matchExpressions = [{ key: "agent-spaces/role", operator: "NotIn", values: ["space"] }];
  await policy("dns", { podSelector: { matchExpressions }, ...dns });
  await spaces.create();
  const [{ spec }] = await namespace.get("networkpolicies", "--field-selector=metadata.name=agent-spaces-deny-all");
  expect(spec).toEqual({
    podSelector: { matchLabels: { "agent-spaces/role": "space" } },
    policyTypes: ["Ingress", "Egress"],
  });

  await policy("agent-spaces-deny-all", { ...spec, policyTypes: ["Ingress"] });
  expect(await failureOf(spaces.create())).toMatch(/no longer denies egress/);
});
