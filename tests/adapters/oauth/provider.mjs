// A real OpenID provider on loopback: node provider.mjs MODULES PORT GATEWAY. Each start makes a new signing key.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [modules, port, gateway] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(createRequire(`${modules}/`).resolve("oidc-provider")));
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const machine = (client_id) => ({
  client_id,
  client_secret: "s3 cret:+%",
  grant_types: ["client_credentials"],
  response_types: [],
  redirect_uris: [],
});

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [{ ...key, kid: randomUUID() }] },
  cookies: { keys: [randomUUID()] },
  clients: [
    { client_id: "gate", client_secret: "s3 cret:+%", redirect_uris: [`${gateway}/oauth/callback`] },
    machine("signed"),
    machine("opaque"),
  ],
  claims: { openid: ["sub"], groups: ["groups"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, groups: ["ops"] }) }),
  extraTokenClaims: () => ({ groups: ["robots"] }),
  features: {
    clientCredentials: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, resource, client) => ({
        scope: "",
        audience: resource,
        accessTokenFormat: client.clientId === "signed" ? "jwt" : "opaque",
      }),
    },
  },
});
provider.listen(Number(port), "127.0.0.1", () => console.log("ready"));
