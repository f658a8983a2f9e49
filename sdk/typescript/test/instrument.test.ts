// The global fetch after instrument(), in a program that has only ZANJIR_URL and a key.

import assert from "node:assert/strict";
import { AsyncResource } from "node:async_hooks";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { request } from "undici";
import * as zanjir from "zanjir";
import { API, chains, PLAIN } from "./record.ts";

const kept = fetch; // As a library's client keeps it, before the program's first line.
const openai = new OpenAI();
const anthropic = new Anthropic({ baseURL: "https://model.test", apiKey: "unused" });
zanjir.instrument();
zanjir.instrument();

const terms = { actor: "planner", allow: ["api.*", "plain.read", "web.read"] };
const text = async (url: string, init?: RequestInit) => (await kept(url, init)).text();

test("concurrent blocks are each attributed, at each door", async () => {
  const ids = Array.from({ length: 10 }, (_, i) => `${i}`);
  const agent = (i: string) =>
    zanjir.spawn(`a${i}`, { allow: [`api.read:item=${i}`, `plain.read:item=${i}`] }, async ({ url }) => {
      for (const step of ["first", "second"]) {
        await zanjir.step(step, () => Promise.all([API, PLAIN, `${url}/s/api`].map((at) => text(`${at}/items/${i}`))));
      }
    });
  await zanjir.task("test", terms, async (root) => {
    await Promise.all(ids.map(agent));
    const want = (step: string) => ids.flatMap((i) => Array(3).fill(`${i} allow a${i} /planner/a${i}/${step}`));
    assert.deepEqual(await chains(root), [...want("first"), ...want("second")].sort());
  });
});

test("a refusal is a response, and no header brings the parent's authority", () =>
  zanjir.task("test", terms, async (root) => {
    await zanjir.spawn("child", { allow: ["plain.read"] }, async () => {
      for (const service of [API, `${root.url}/s/api`]) {
        const response = await fetch(`${service}/items/a`, { headers: { "ZANJIR-TOKEN": root.token } });
        assert.equal(response.headers.get("Zanjir-Error"), "scope_not_granted");
      }
      const { body } = await request(`${PLAIN}/items/b`, { headers: ["Zanjir-Token", root.token] });
      await body.dump();
      // As a model's client does, whose base URL is the gateway's and whose key is the process's token.
      await text(`${root.url}/s/plain/items/c`, { headers: { Authorization: `Bearer ${root.token}` } });
    });
    const want = ["a deny", "a deny", "b allow", "c allow"];
    assert.deepEqual(
      await chains(root),
      want.map((action) => `${action} child /planner/child`),
    );
  }));

test("a body passes", () =>
  zanjir.task("test", terms, async () => {
    const body = new Blob(["one", "two"]).stream();
    assert.equal(await text(`${API}/items/body`, { method: "POST", body, duplex: "half" }), "onetwo");
  }));

test("a host gets no token, by a redirect from the gateway or outside a block", async (t) => {
  const seen: IncomingHttpHeaders[] = [];
  const host = createServer((incoming, response) => {
    seen.push(incoming.headers);
    response.setHeader("Connection", "close").end();
  });
  await once(host.listen(0, "127.0.0.1"), "listening");
  t.after(() => host.close());
  const page = `http://127.0.0.1:${(host.address() as AddressInfo).port}/`;
  const outside = AsyncResource.bind(text);
  await zanjir.task("test", terms, async ({ url }) => {
    await text(`${url}/s/api/items/307?to=${page}`);
    await outside(page);
  });
  assert.deepEqual(
    seen.map((headers) => "zanjir-attribution" in headers),
    [true, false],
  );
  assert.doesNotMatch(JSON.stringify(seen), /zt_|zanjir-token|zanjir-step|proxy-authorization/);
});

test("a request fails when the gateway is away", () =>
  zanjir.inherit(() => assert.rejects(fetch(`${PLAIN}/items/a`), TypeError), {
    token: "zt_unknown",
    url: process.env.TLS_URL, // Without its CA, which the client then refuses.
  }));

test("a model's client shows the reason for a refusal", () =>
  zanjir.task("test", terms, async () => {
    const reason = { status: 403, message: /model\.call/ };
    await assert.rejects(openai.responses.create({ model: "m", input: "hello" }), reason);
    await assert.rejects(openai.responses.create({ model: "m", input: "hello", stream: true }), reason);
    await assert.rejects(anthropic.messages.create({ model: "m", max_tokens: 1, messages: [] }), reason);
  }));
