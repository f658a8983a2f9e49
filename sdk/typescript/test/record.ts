// What the server has recorded.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

export const API = "https://api.test";
export const PLAIN = "http://plain.test";
const key = readFileSync("record.key", "utf8");

export async function ask<T>(path: string, body?: object, credential = key): Promise<T> {
  const response = await fetch(process.env.ZANJIR_URL + path, {
    headers: {
      Authorization: `Bearer ${credential}`,
      "Content-Type": "application/json",
    },
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  });
  assert.ok(response.ok);
  return (await response.json()) as T;
}

export type Trace = {
  grants: { actor: string; state: string; id: string; allow: string[]; ask?: string[] }[];
  steps: { id: string; name: string; parent?: string; tool?: string; call_id?: string }[];
};
type Action = { fields: { item: string[] }; decision: string; actor: string; parent_step: string };

export async function states(root: { taskId?: string }) {
  return Object.fromEntries((await ask<Trace>(`/v1/trace/${root.taskId}`)).grants.map((g) => [g.actor, g.state]));
}

/** Each action of a task, as its item, decision, actor and the names of its steps. */
export async function chains(root: { taskId?: string }) {
  const { steps } = await ask<Trace>(`/v1/trace/${root.taskId}?limit=1000`);
  const names = (id?: string): string => {
    const step = steps.find((s) => s.id === id);
    return step ? `${names(step.parent)}/${step.name}` : "";
  };
  const { actions } = await ask<{ actions: Action[] }>(`/v1/actions?task=${root.taskId}&limit=1000`);
  return actions.map((a) => `${a.fields.item} ${a.decision} ${a.actor} ${names(a.parent_step)}`).sort();
}
