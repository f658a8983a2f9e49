// The real framework and its own model client, in a program that has only ZANJIR_URL and a key.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { MCPServerStreamableHttp, RunState, run, tool } from "@openai/agents";
import * as zanjir from "zanjir/openai-agents";
import { z } from "zod";
import { agent, asTools, call, delegate } from "./agents.ts";
import { ask, chains, states, type Trace } from "./record.ts";

const everything = { actor: "planner", allow: ["api.*", "model.call", "tools.echo"] };
const only = (...allow: string[]) => ({ allow: ["model.call", ...allow] });
const action = (name: string, execute: () => unknown, options: object = {}) =>
  tool({ name, description: name, parameters: z.object({}), execute, errorFunction: null, ...options });
const revokeSelf = action("revoke", () =>
  ask("/v1/revocations", { subject: zanjir.current().grantId, reason: "test" }),
);

/** The lines that an agent's model calls leave, with the agent's chain of steps. */
const thinks = (times: number, name: string, chain: string) => Array(times).fill(`${name} allow ${name} ${chain}`);

test("parallel agents as tools, and one within another, each have a grant", async () => {
  const names = ["w0", "w1", "w2", "w3", "w4", "w5", "w6", "w7"];
  zanjir.instrument({
    ...Object.fromEntries(names.map((name) => [name, only(`api.read:item=${name}*`)])),
    inner: only("api.read:item=w0-inner"),
  });
  const together = Promise.withResolvers<void>();
  let waiting = names.length;
  const meet = action("meet", () => (--waiting === 0 ? together.resolve() : together.promise));
  const inner = agent("inner", [[call("get", "w0-inner")]]);
  const workers = names.map((name) => {
    const calls = [call("get", `${name}-own`), call("get", "other"), ...(name === "w0" ? [delegate("inner")] : [])];
    return agent(name, [[call("meet")], calls], { tools: [meet, ...asTools(inner)] });
  });
  const planner = agent("planner", [names.map(delegate), [call("post", "report")]], { tools: asTools(...workers) });

  await zanjir.task("test", everything, async (root) => {
    assert.match(`${(await run(planner, "go")).finalOutput}`, /w7-own: ok\nother: scope_not_granted\nreport: ok$/);
    const want = [
      ...thinks(3, "planner", "/planner"),
      "report allow planner /planner/post",
      ...thinks(2, "inner", "/planner/w0/w0/inner/inner"),
      "w0-inner allow inner /planner/w0/w0/inner/inner/get",
      ...names.flatMap((name) => [
        ...thinks(3, name, `/planner/${name}/${name}`),
        `${name}-own allow ${name} /planner/${name}/${name}/get`,
        `other deny ${name} /planner/${name}/${name}/get`,
      ]),
    ];
    assert.deepEqual(await chains(root), want.sort());
    const closed = [...names, "inner"].map((name) => [name, "closed"]);
    assert.deepEqual(await states(root), { planner: "live", ...Object.fromEntries(closed) });
    const { steps } = await ask<Trace>(`/v1/trace/${root.taskId}?limit=1000`);
    const posts = steps.filter((step) => step.name === "post");
    assert.deepEqual(
      posts.map((step) => [step.tool, step.call_id]),
      [["post", "planner-9"]],
    );
  });
});

for (const stream of [false, true]) {
  test(`a handoff changes the grant, and handing back returns to it (stream: ${stream})`, async () => {
    zanjir.instrument({ billing: only("api.write:item=bill"), shipping: only("api.write:item=ship") });
    const shipping = agent("shipping", [[call("post", "ship"), call("post", "bill")], [call("transfer_to_triage")]]);
    const billing = agent("billing", [[call("post", "bill")], [call("transfer_to_shipping")]], {
      handoffs: [shipping],
    });
    const triage = agent("triage", [[call("transfer_to_billing")], [call("post", "done")]], { handoffs: [billing] });
    shipping.handoffs.push(triage);

    await zanjir.task("test", everything, async (root) => {
      if (stream) {
        const result = await run(triage, "go", { stream });
        for await (const _ of result) assert.equal(zanjir.current(), root);
        await result.completed;
        while ((await states(root)).triage !== "closed");
      } else {
        await run(triage, "go");
      }
      const billed = "/planner/triage/handoff from triage/billing";
      const shipped = "/planner/triage/handoff from billing/shipping";
      const want = [
        ...thinks(3, "triage", "/planner/triage"),
        ...thinks(2, "billing", billed),
        ...thinks(2, "shipping", shipped),
        `bill allow billing ${billed}/post`,
        `ship allow shipping ${shipped}/post`,
        `bill deny shipping ${shipped}/post`,
        "done allow triage /planner/triage/post",
      ];
      assert.deepEqual(await chains(root), want.sort());
      assert.deepEqual(await states(root), {
        planner: "live",
        triage: "closed",
        billing: "closed",
        shipping: "closed",
      });
    });
  });
}

test("an agent that throws is closed, a revoked one stops, and the others finish", async () => {
  zanjir.instrument({ thrower: only(), revoked: only("api.read"), sound: only("api.read"), wider: only("plain.read") });
  const fail = action("fail", () => Promise.reject(new Error("broken tool")));
  const workers = [
    agent("thrower", [[call("fail")]], { tools: [fail] }),
    agent("revoked", [[call("revoke")], [call("get", "late")]], { tools: [revokeSelf] }),
    agent("sound", [[call("get", "a")]]),
    agent("wider", [[call("get", "b")]]),
  ];
  const turns = [workers.map(({ name }) => delegate(name)), [delegate("revoked")]];
  const planner = agent("planner", turns, { tools: asTools(...workers) });
  const warned = once(process, "warning");
  await zanjir.task("test", everything, async (root) => {
    assert.match(`${(await run(planner, "go")).finalOutput}`, /^An error.*\nAn error.*\na: ok\nAn error.*\nAn error/);
    assert.match(`${await warned}`, /wider got no grant.*not_subset/);
    assert.deepEqual(await states(root), { planner: "live", thrower: "closed", revoked: "revoked", sound: "closed" });
    const own = (await chains(root)).filter((line) => line.includes("/revoked"));
    const chain = "revoked /planner/revoked/revoked";
    assert.deepEqual(own, [`revoked allow ${chain}`, `revoked deny ${chain}`], "a second call gets no new grant");
  });
});

test("an agent with no terms reads outright, and asks to write", async () => {
  zanjir.instrument({ helper: { budget: ["api.read=1"] } });
  const heir = agent("heir", [[call("get", "h"), call("post", "h")]]);
  const helper = agent("helper", [[call("get", "r")], [call("get", "r"), call("post", "w")]]);
  const turns = [[delegate("helper")], [call("transfer_to_heir")]];
  await zanjir.task("test", everything, async (root) => {
    const result = await run(agent("planner", turns, { tools: asTools(helper), handoffs: [heir] }), "go");
    assert.match(JSON.stringify(result.history), /r: ok\\nr: budget_exhausted\\nw: approval_pending/);
    assert.equal(result.finalOutput, "h: ok\nh: approval_pending");
    assert.deepEqual(await states(root), { planner: "live", helper: "closed", heir: "closed" });
  });
});

test("agents that the program runs side by side have a grant each, also when one throws", async () => {
  zanjir.instrument();
  await assert.rejects(run(agent("alone", []), "go"), zanjir.NoGrant);
  await zanjir.task("test", everything, async (root) => {
    const agents = [agent("left", [[call("post", "l")]]), agent("right", [[call("unknown")]])];
    const results = await Promise.allSettled(agents.map((each) => run(each, "go")));
    assert.deepEqual(
      results.map(({ status }) => status),
      ["fulfilled", "rejected"],
    );
    assert.ok((await chains(root)).includes("l allow left /planner/left/post"));
    assert.deepEqual(await states(root), { planner: "live", left: "closed", right: "closed" });
  });
});

test("a run that resumes after an approval acts as the agent that was interrupted", async () => {
  zanjir.instrument({ clerk: only("api.read:item=kept") });
  const guarded = action("guarded", () => zanjir.fetch("https://api.test/items/kept"), { needsApproval: true });
  const clerk = agent("clerk", [[call("guarded")]], { tools: [guarded] });
  const planner = agent("planner", [[call("transfer_to_clerk")]], { handoffs: [clerk] });
  await zanjir.task("test", everything, async (root) => {
    const state = await RunState.fromString(planner, (await run(planner, "go")).state.toString());
    for (const interruption of state.getInterruptions()) state.approve(interruption);
    await run(planner, state);
    assert.ok((await chains(root)).includes("kept allow clerk /planner/handoff from planner/clerk/guarded"));
  });
});

test("agents share an MCP server, and each has a session of its own", async () => {
  zanjir.instrument({ a: only("tools.echo:item=a"), b: only("tools.echo:item=b") });
  const server = new MCPServerStreamableHttp({
    url: `${process.env.ZANJIR_URL}/mcp/tools`,
    cacheToolsList: true,
    clientSessionTimeoutSeconds: 60,
  });
  await server.connect();
  const mcpServers = [server];
  const workers = ["a", "b"].map((name) => agent(name, [[call("echo", "a"), call("echo", "b")]], { mcpServers }));
  const turns = [[delegate("a"), delegate("b"), call("echo", "c")]];
  await zanjir.task("test", everything, async (root) => {
    await run(agent("planner", turns, { mcpServers, tools: asTools(...workers) }), "go");
    assert.deepEqual(
      (await chains(root)).filter((line) => line.endsWith("/echo")),
      [
        "a allow a /planner/a/a/echo",
        "a deny b /planner/b/b/echo",
        "b allow b /planner/b/b/echo",
        "b deny a /planner/a/a/echo",
        "c allow planner /planner/echo",
      ],
    );
  });
  await server.close();
});
