// The client that the conformance suite starts for each scenario, with the server's URL as its last argument.
import {
  CrossAppAccessProvider,
  discoverOAuthServerInfo,
  PrivateKeyJwtProvider,
  requestJwtAuthorizationGrant,
} from "@modelcontextprotocol/client";
import { mcp } from "../../build/tools/mcp/mcp.js";

const url = process.argv.at(-1);
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const given = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const { client_id: clientId, client_secret: clientSecret } = given;
// Whoever is given a secret is told its issuer too, but the suite leaves that out.
const issuer = clientId && (await discoverOAuthServerInfo(url)).authorizationServerMetadata.issuer;

const assertion = async ({ authorizationServerUrl: audience, resourceUrl: resource }) => {
  const identity = {
    tokenEndpoint: given.idp_token_endpoint,
    idToken: given.idp_id_token,
    clientId: given.idp_client_id,
  };
  return (await requestJwtAuthorizationGrant({ ...identity, audience, resource })).jwtAuthGrant;
};
const bound = { clientId, clientSecret, expectedIssuer: issuer };
const special = {
  "auth/client-credentials-basic": () => ({ grant: "client_credentials", clientId, clientSecret, issuer }),
  "auth/client-credentials-jwt": () => ({
    provider: new PrivateKeyJwtProvider({ ...bound, privateKey: given.private_key_pem, algorithm: "ES256" }),
  }),
  "auth/cross-app-access-complete-flow": () => ({ provider: new CrossAppAccessProvider({ ...bound, assertion }) }),
};
const oauth = special[scenario]?.() ?? {
  clientId,
  clientSecret,
  issuer,
  clientMetadataUrl: "https://conformance-test.local/client-metadata.json", // Only an id; nobody fetches it.
  onAuthorize: async (address) => (await fetch(address)).text(),
};

const source = mcp({ url, oauth });
const { tools } = await source.load();
const context = { abortSignal: new AbortController().signal, ask: async () => ({ approved: true }) };
for (const tool of tools.values()) await tool.execute({ a: 2, b: 3 }, context);
await source.close();
