// Drives a server with oauth4webapi, which knows nothing of zanjir.
// Usage: node client.mjs LIBRARY SERVER JWT
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";

const [library, server, jwt] = process.argv.slice(2);
const oauth = await import(pathToFileURL(library));
const loopback = { [oauth.allowInsecureRequests]: true };
const accessToken = "urn:ietf:params:oauth:token-type:access_token";

const door = new URL("/mcp/tools", server);
const stranger = await oauth.protectedResourceRequest("none", "POST", door, undefined, "{}", loopback).catch((error) => error.cause[0]);
const described = await oauth.resourceDiscoveryRequest(door, loopback);
assert.equal(stranger.parameters.resource_metadata, described.url);
const resource = await oauth.processResourceDiscoveryResponse(door, described);
const issuer = new URL(resource.authorization_servers[0]);
const as = await oauth.processDiscoveryResponse(issuer, await oauth.discoveryRequest(issuer, { algorithm: "oauth2", ...loopback }));
console.log("discovered");

async function exchange(actor, subject, scope, DPoP) {
  const client = { client_id: actor };
  const parameters = { subject_token: subject, subject_token_type: accessToken, scope, resource: door.href };
  const response = await oauth.genericTokenEndpointRequest(as, client, oauth.None(), as.grant_types_supported[0], parameters, { DPoP, ...loopback });
  return oauth.processGenericTokenEndpointResponse(as, client, response);
}

const operator = { client_id: "operator" };
async function introspect(token, login = oauth.ClientSecretBasic(jwt)) {
  return oauth.processIntrospectionResponse(as, operator, await oauth.introspectionRequest(as, operator, login, token, loopback));
}
async function revoke(token, login) {
  await oauth.processRevocationResponse(await oauth.revocationRequest(as, operator, login, token, loopback));
}
const events = new URL("/s/calendar/calendars/team/events?max=1", server);
const read = (token, options) => oauth.protectedResourceRequest(token, "GET", events, undefined, undefined, { ...options, ...loopback });
const challenged = (error) => {
  assert.ok(error instanceof oauth.WWWAuthenticateChallengeError, error);
  assert.deepEqual([error.cause[0].scheme, error.cause[0].parameters.error], ["dpop", "invalid_dpop_proof"]);
  return true;
};

const task = JSON.stringify({ purpose: "interop", actor: "planner", allow: ["calendar.*"] });
const root = await (await oauth.protectedResourceRequest(jwt, "POST", new URL("/v1/tasks", server), undefined, task, loopback)).json();
const reader = await exchange("reader", root.token, "calendar.read");
assert.deepEqual([reader.token_type, reader.issued_token_type, reader.scope], ["bearer", accessToken, "calendar.read"]);
assert.equal((await read(reader.access_token)).status, 200);
await assert.rejects(exchange("wider", reader.access_token, "calendar.write"), { error: "invalid_scope" });
await assert.rejects(exchange("same", reader.access_token, "calendar.read"), { error: "invalid_scope" });
console.log("exchanged");

const DPoP = oauth.DPoP({}, await oauth.generateKeyPair("ES256"));
const bound = await exchange("worker", reader.access_token, "calendar.read:calendar=team|ops", DPoP);
assert.equal(bound.token_type, "dpop");
let sent;
const recording = (url, options) => fetch(url, (sent = options));
assert.equal((await read(bound.access_token, { DPoP, [oauth.customFetch]: recording })).status, 200);
await assert.rejects(read(bound.access_token, { DPoP, [oauth.customFetch]: (url) => fetch(url, sent) }), challenged);
await assert.rejects(read(bound.access_token), challenged);
const thief = oauth.DPoP({}, await oauth.generateKeyPair("PS256"));
await assert.rejects(read(bound.access_token, { DPoP: thief }), challenged);
for (const key of [undefined, thief]) {
  await assert.rejects(exchange("thief", bound.access_token, "calendar.read:calendar=team", key), { error: "invalid_dpop_proof" });
}
const leaf = await exchange("leaf", bound.access_token, "calendar.read:calendar=team", DPoP);
assert.equal((await read(leaf.access_token, { DPoP })).status, 200);
console.log("proved");

const seen = await introspect(leaf.access_token);
assert.deepEqual([seen.active, seen.iss, seen.sub, seen.scope], [true, as.issuer, "ci:subject-1", "calendar.read:calendar=team"]);
assert.deepEqual(seen.cnf, { jkt: await DPoP.calculateThumbprint() });
const chain = [];
for (let act = seen.act; act; act = act.act) chain.push(`${act.actor} ${act.sub}`);
assert.deepEqual(chain, [`leaf ${leaf.grant_id}`, `worker ${bound.grant_id}`, `reader ${reader.grant_id}`, `planner ${root.grant_id}`]);
console.log("introspected");

await revoke(bound.access_token, oauth.ClientSecretPost(reader.access_token));
assert.deepEqual(await introspect(leaf.access_token), { active: false });
assert.equal((await read(leaf.access_token, { DPoP })).headers.get("zanjir-error"), "revoked");
assert.equal((await introspect(reader.access_token)).active, true);
await revoke(reader.access_token, oauth.None());
assert.deepEqual(await introspect(reader.access_token), { active: false });
console.log("revoked");
