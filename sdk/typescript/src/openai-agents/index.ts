/**
 * A grant for each agent of the OpenAI Agents SDK, and a step for each tool call.
 *
 * ```ts
 * import * as zanjir from "zanjir/openai-agents";
 * zanjir.instrument({ researcher: { allow: ["openai.responses", "web.read"] } });
 * ```
 *
 * The SDK has no hook that surrounds a run or a tool call, and it makes its own runner for an
 * agent that is a tool. So this wraps methods of its classes. It exports all of "zanjir" too.
 *
 * @module
 */

import { Agent, type FunctionTool, Runner, RunState, StreamedRunResult } from "@openai/agents";
import { type SpawnOptions, step } from "../blocks.js";
import { instrument as instrumentFetch } from "../dispatch.js";
import { active } from "../grant.js";
import { separateSessions } from "./mcp.js";
import { Run } from "./run.js";

export * from "../index.js";

let termsByAgent: Map<string, SpawnOptions> | undefined;

/**
 * Instruments every agent of the process, and the global `fetch`. Call it before connecting an MCP server.
 *
 * `terms` says what an agent holds, by its name. Without an entry, the agent that the program
 * itself runs holds all that the program does, and any other derives its grant from its parent's.
 * A later call replaces the terms.
 */
export function instrument(terms: Record<string, SpawnOptions> = {}): void {
  instrumentFetch();
  if (!termsByAgent) {
    wrapRuns();
    wrapTurns();
    separateSessions();
  }
  termsByAgent = new Map(Object.entries(terms));
}

function wrapRuns(): void {
  const original = Runner.prototype.run;
  Runner.prototype.run = async function (this: Runner, ...args: Parameters<Runner["run"]>) {
    const [agent, input] = args;
    const run = await Run.begin(agent.name, termsByAgent ?? new Map());
    let streaming: Promise<void> | undefined;
    try {
      // A run that resumes may call tools before its next turn.
      if (input instanceof RunState) await run.turnTo(input.currentAgent.name);
      const result = await active.run(run, () => original.apply(this, args));
      if (result instanceof StreamedRunResult) streaming = result.completed;
      return result;
    } finally {
      const end = () => run.end();
      if (streaming) void streaming.then(end, end);
      else await end();
    }
  } as Runner["run"];
}

/** The runner asks an agent for its tools at the start of each turn, before the model is called. */
function wrapTurns(): void {
  const original = Agent.prototype.getAllTools;
  Agent.prototype.getAllTools = async function (this: Agent, ...args) {
    const block = active.getStore();
    if (block instanceof Run) await block.turnTo(this.name);
    const tools = await original.apply(this, args);
    for (const tool of tools) {
      if (tool.type === "function") wrapTool(tool);
    }
    return tools;
  };
}

const wrapped = new WeakSet<FunctionTool["invoke"]>();

/** Changes the tool in place, since the SDK knows an agent's tool and an MCP tool by their identity. */
function wrapTool(tool: Pick<FunctionTool, "name" | "invoke">): void {
  const original = tool.invoke;
  if (wrapped.has(original)) return;
  tool.invoke = function (this: typeof tool, context, input, details) {
    const call = () => original.call(this, context, input, details);
    if (!active.getStore()) return call();
    const name = details?.toolCall?.name ?? tool.name;
    return step(name, call, { tool: name, callId: details?.toolCall?.callId });
  };
  wrapped.add(tool.invoke);
}
