// Run by `go test ./sdk`, which starts the servers and installs the package.

import assert from "node:assert/strict";
import { AsyncResource } from "node:async_hooks";
import { test } from "node:test";
import { inspect } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as zanjir from "zanjir";
import { API, ask, chains, PLAIN, states } from "./record.ts";

const terms = { actor: "planner", allow: ["api.read", "plain.read", "tools.echo"] };
const text = async (url: string, init?: RequestInit) => (await zanjir.fetch(url, init)).text();

async function withTools<T>(service: string, body: (client: Client) => Promise<T>) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(...zanjir.mcp(service)));
  return body(client).finally(() => client.close());
}

const echo = async (client: Client, item: string) =>
  assert.deepEqual((await client.callTool({ name: "echo", arguments: { item } })).content, [
    { type: "text", text: item },
  ]);

test("fifty concurrent sub-agents are each attributed", async () => {
  const ids = Array.from({ length: 50 }, (_, i) => `${i}`);
  const together = Promise.withResolvers<void>();
  let waiting = ids.length;
  const agent = (i: string) =>
    zanjir.spawn(`a${i}`, { allow: terms.allow.map((scope) => `${scope}:item=${i}`) }, () =>
      withTools("tools", (tools) =>
        zanjir.step(`s${i}`, async ({ stepId }) => {
          if (--waiting === 0) together.resolve();
          await together.promise;
          for (const service of [API, PLAIN]) assert.match(await text(`${service}/items/${i}`), RegExp(`"${stepId}"`));
          await echo(tools, i);
        }),
      ),
    );
  await zanjir.task("test", terms, async (root) => {
    await zanjir.step("plan", () => Promise.all(ids.map(agent)));
    const want = ids.flatMap((i) => Array(3).fill(`${i} allow a${i} /planner/plan/a${i}/s${i}`));
    assert.deepEqual(await chains(root), want.sort());
    assert.deepEqual(await states(root), {
      planner: "live",
      ...Object.fromEntries(ids.map((i) => [`a${i}`, "closed"])),
    });
  });
});

test("a denial names the permission", () =>
  zanjir.task("test", terms, () =>
    zanjir.spawn("child", { allow: ["api.read:item=403"], budget: ["*=1"] }, async () => {
      const denied = { name: "Denied", code: "scope_not_granted", actionId: /^act_/ };
      await assert.rejects(text(`${API}/items/other`), { ...denied, needed: "api.read:item=other" });
      await assert.rejects(text(`${API}/items/other`, { method: "HEAD" }), denied);
      assert.equal((await zanjir.send(`${API}/items/other`)).headers.get("Zanjir-Error"), denied.code);
      assert.equal((await zanjir.fetch(new Request(`${API}/items/403`))).status, 403, "an upstream's is an answer");
      await assert.rejects(text(`${API}/items/403`), { name: "Denied", code: "budget_exhausted" });
      await assert.rejects(zanjir.spawn("x", { allow: ["api.read"] }, String), { name: "Denied", code: "not_subset" });
      await assert.rejects(zanjir.spawn("x", { allow: ["api.raed"] }, String), { name: "ZanjirError" });
    }),
  ));

test("the process's token is used only when asked for", async (t) => {
  const outside = AsyncResource.bind(text);
  t.after(() => delete process.env.ZANJIR_TOKEN);
  await zanjir.task("test", terms, async (root) => {
    process.env.ZANJIR_TOKEN = `${root.token}\r\n`;
    process.env.ZANJIR_STEP = await zanjir.step("outer", (at) => at.stepId);
    await assert.rejects(outside(`${PLAIN}/items/lost`), zanjir.NoGrant);
    await assert.rejects(zanjir.inherit(String, { token: undefined }), zanjir.NoGrant);
    const call = () => text(`${PLAIN}/items/302`, { headers: { "Zanjir-Token": root.token } });
    await zanjir.inherit(() => zanjir.spawn("child", { allow: ["plain.read"] }, call));
    const chain = "allow child /planner/outer/child";
    assert.deepEqual(await chains(root), [`302 ${chain}`, `moved ${chain}`]);
    assert.equal((await states(root)).planner, "live");
    assert.ok(!(inspect(root) + JSON.stringify(root)).includes(root.token));
  });
});

test("an unknown token is a typed error", async () => {
  for (const service of [API, PLAIN]) {
    const call = zanjir.inherit(() => text(`${service}/items/a`), { token: "zt_unknown" });
    await assert.rejects(call, { name: "ZanjirError", code: "unauthenticated" });
  }
});

test("blocks close what they opened", async () => {
  const root = await zanjir.task("test", terms, async (root) => {
    const thrown = await zanjir.spawn("failed", { allow: ["api.read"] }, (g) => Promise.reject(g)).catch((g) => g);
    const late = zanjir.use(thrown, () => text(`${API}/items/late`));
    await assert.rejects(late, { name: "Denied", code: "closed" });
    await zanjir.spawn("revoked", {}, (g) => ask("/v1/revocations", { subject: g.grantId, reason: "test" }));
    assert.deepEqual(await states(root), { planner: "live", failed: "closed", revoked: "revoked" });
    return zanjir.current();
  });
  assert.equal((await states(root)).planner, "closed");
  assert.throws(zanjir.current, zanjir.NoGrant);
});

test("a task resumes", async () => {
  const open = () => zanjir.task("test", { ...terms, resume: "typescript" }, (root) => root.taskId);
  assert.equal(await open(), await open());
});

test("MCP denials are typed, and a session is one grant's", () =>
  zanjir.task("test", { allow: ["tools.echo:item=a*"] }, async () => {
    await withTools("tools", async (tools) => {
      await assert.rejects(echo(tools, "b"), { name: "Denied", needed: "tools.echo:item=b" });
      await assert.rejects(tools.readResource({ uri: "file:///a" }), zanjir.Denied);
      await zanjir.spawn("child", {}, () => assert.rejects(echo(tools, "a"), zanjir.NoGrant));
      await echo(tools, "a");
    });
    const unknown = withTools("unknown", (tools) => tools.ping());
    await assert.rejects(unknown, { name: "Denied", code: "no_route" });
  }));

test("an https server", async () => {
  const server = { ...terms, url: process.env.TLS_URL, key: process.env.TLS_KEY };
  await assert.rejects(zanjir.task("test", server, String), (error) => inspect(error).includes("SELF_SIGNED"));
  await zanjir.task("test", { ...server, ca: process.env.TLS_CA }, async ({ taskId }) => {
    for (const service of [API, PLAIN]) assert.match(await text(`${service}/items/a`), RegExp(`${taskId}`));
    await withTools("tools", (tools) => echo(tools, "a"));
  });
});

test("a child inherits parameters", () =>
  zanjir.task("test", { ...terms, params: { item: ["own", "*"] } }, () =>
    zanjir.spawn("bound", { profile: "bound" }, async () => {
      await text(`${API}/items/own`);
      await assert.rejects(text(`${API}/items/other`), { code: "scope_not_granted" });
    }),
  ));
