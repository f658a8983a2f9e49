// Under `zanjir run`, where the proxy variables hold the process's token.

import assert from "node:assert/strict";
import { test } from "node:test";
import { MCPServerStdio, run } from "@openai/agents";
import * as zanjir from "zanjir/openai-agents";
import { agent, asTools, call, delegate } from "./agents.ts";
import { API, ask, chains, PLAIN } from "./record.ts";

zanjir.instrument({ reader: { allow: ["model.call", "api.read:item=agent*", "tools.echo:item=agent*"] } });

const { task } = await ask<{ task: { id: string } }>("/v1/self", undefined, process.env.ZANJIR_TOKEN);
const recorded = async (prefix: string) => (await chains({ taskId: task.id })).filter((l) => l.startsWith(prefix));

test("plain fetch acts as its block, and outside one as the process", async () => {
  const both = async (item: string) => {
    for (const service of [API, PLAIN]) await (await fetch(`${service}/items/${item}`)).text();
  };
  await both("fetch-before");
  await zanjir.inherit(() => zanjir.spawn("child", { allow: ["plain.read"] }, () => both("fetch-inside")));
  assert.deepEqual(await recorded("fetch-"), [
    "fetch-before allow planner /planner",
    "fetch-before allow planner /planner",
    "fetch-inside allow child /planner/child",
    "fetch-inside deny child /planner/child",
  ]);
});

test("a run needs no block, and `zanjir mcp` acts as the agent that calls it", async () => {
  const env = process.env as Record<string, string>;
  const server = new MCPServerStdio({
    command: `${env.PROGRAM}`,
    args: ["mcp", "tools"],
    env,
    clientSessionTimeoutSeconds: 60,
  });
  await server.connect();
  const mcpServers = [server];
  const reader = agent("reader", [[call("get", "agent-get"), call("echo", "agent-echo")]], { mcpServers });
  const turns = [[delegate("reader"), call("echo", "agent-top")]];
  await run(agent("planner", turns, { mcpServers, tools: asTools(reader) }), "go");
  await server.close();
  assert.deepEqual(await recorded("agent-"), [
    "agent-echo allow reader /planner/reader/reader/echo",
    "agent-get allow reader /planner/reader/reader/get",
    "agent-top allow planner /planner/echo",
  ]);
});

test("the launch's rule gives an agent its profile", async () => {
  const ruled = agent("ruled", [[call("get", "ruled"), call("get", "other")]]);
  const result = await run(agent("main", [[delegate("ruled")]], { tools: asTools(ruled) }), "go");
  assert.equal(result.finalOutput, "ruled: ok\nother: scope_not_granted");
});
