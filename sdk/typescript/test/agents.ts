// Agents whose instructions are a script for the test's model.

import { Agent, type AgentConfiguration, tool } from "@openai/agents";
import { z } from "zod";
import { API } from "./record.ts";

type Call = { name: string; arguments: object };

export const call = (name: string, item?: string): Call => ({ name, arguments: item ? { item } : {} });
export const delegate = (name: string): Call => ({ name, arguments: { input: "go" } });

const request = (name: string, method: string) =>
  tool({
    name,
    description: name,
    parameters: z.object({ item: z.string() }),
    execute: async ({ item }) => {
      const response = await fetch(`${API}/items/${item}`, { method });
      await response.text();
      return `${item}: ${response.headers.get("Zanjir-Error") ?? "ok"}`;
    },
  });

const shared = [request("get", "GET"), request("post", "POST")];

export function agent(name: string, turns: Call[][], config: Partial<AgentConfiguration> = {}): Agent {
  const tools = [...shared, ...(config.tools ?? [])];
  return new Agent({ ...config, name, model: name, instructions: JSON.stringify(turns), tools });
}

/** Some run as streams, which end in another way. */
export const asTools = (...agents: Agent[]) => agents.map((each, i) => each.asTool(i % 2 ? { onStream() {} } : {}));
