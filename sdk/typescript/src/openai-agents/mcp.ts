// Agents share an MCP server's object, but a session belongs to the grant that opened it.
// So the shared object only passes each call to a copy of itself that the current grant has connected.

import { type MCPServer, MCPServerStdio, MCPServerStreamableHttp } from "@openai/agents";
import { inherit, use } from "../blocks.js";
import { active, current, type Grant, type Holder } from "../grant.js";
import { env } from "../lease.js";

interface Options {
  env?: Record<string, string>;
}

interface Session {
  connected: Promise<MCPServer>;
  close(): Promise<void>;
}

type Method = (this: MCPServer, ...args: unknown[]) => Promise<unknown>;
type ServerClass = new (options: Options) => MCPServer;

const forwarded = ["listTools", "callToolResult", "listResources", "listResourceTemplates", "readResource"];
const copies = new WeakSet<MCPServer>();
const sessions = new WeakMap<MCPServer, Map<Holder, Session>>();

/** The SDK keeps the options that a server was made with, but does not declare them. */
const optionsOf = (server: MCPServer) => (server as unknown as { underlying: { params: Options } }).underlying.params;

/** A command acts under a grant only if it is given a token, as `zanjir mcp` is. Any other stays one process. */
function isShared(server: MCPServer): boolean {
  return !copies.has(server) && (!(server instanceof MCPServerStdio) || Boolean(optionsOf(server).env?.ZANJIR_TOKEN));
}

/** Puts a grant's token and step wherever a command's variables have its parent's, as in a proxy's URL. */
function variablesFor(grant: Grant, variables: Record<string, string>): Record<string, string> {
  const replace = (value: string) =>
    value
      .replaceAll(variables.ZANJIR_TOKEN?.trim() ?? "", grant.token)
      .replace(/(?<=\/\/)stp_\w+(?=:)/, grant.stepId ?? "zanjir");
  const own = Object.entries(variables).map(([name, value]) => [name, value && replace(value)]);
  return { ...Object.fromEntries(own), ZANJIR_STEP: grant.stepId ?? "" };
}

async function connectCopy(shared: MCPServer, grant: Grant): Promise<MCPServer> {
  const options = { ...optionsOf(shared) };
  if (options.env) options.env = variablesFor(grant, options.env);
  const copy = new (shared.constructor as ServerClass)(options);
  copies.add(copy);
  await copy.connect();
  return copy;
}

function sessionOf(shared: MCPServer): Promise<MCPServer> {
  const grant = current();
  const byHolder = sessions.get(shared) ?? new Map<Holder, Session>();
  sessions.set(shared, byHolder);
  const open = byHolder.get(grant.holder);
  if (open) return open.connected;

  // The gateway lists only what a grant may use, so one agent's list must not be kept for another.
  shared.cacheToolsList = false;
  const connected = connectCopy(shared, grant);
  connected.catch(() => byHolder.delete(grant.holder)); // The caller is told, and the next call tries again.
  const close = async () => {
    byHolder.delete(grant.holder);
    await use(grant, async () => (await connected).close());
  };
  byHolder.set(grant.holder, { connected, close });
  grant.holder.cleanups.push(close);
  return connected;
}

function withSession<T>(shared: MCPServer, body: (session: MCPServer) => Promise<T>): Promise<T> {
  const call = async () => body(await sessionOf(shared));
  return active.getStore() ? call() : inherit(call);
}

/** A command's messages have no headers, so the step travels in the call's `_meta`. */
function withStep(method: string, args: unknown[]): unknown[] {
  const { stepId } = current();
  if (method !== "callToolResult" || !stepId) return args;
  const [name, input, meta, ...rest] = args;
  return [name, input, { ...(meta as object), "zanjir/step": stepId }, ...rest];
}

function whenShared(prototype: object, method: string, replacement: Method): void {
  const methods = prototype as Record<string, Method>;
  const original = methods[method] as Method;
  methods[method] = function (...args) {
    return (isShared(this) ? replacement : original).apply(this, args);
  };
}

/** @internal */
export function separateSessions(): void {
  for (const { prototype } of [MCPServerStreamableHttp, MCPServerStdio]) {
    for (const method of forwarded) {
      whenShared(prototype, method, function (...args) {
        return withSession(this, (session) => Reflect.get(session, method).apply(session, withStep(method, args)));
      });
    }
    whenShared(prototype, "connect", async function () {
      // A program that has only a key has no grant yet. Its agents connect when they first need to.
      if (active.getStore() || env("ZANJIR_TOKEN")) await withSession(this, async () => {});
    });
    whenShared(prototype, "close", async function () {
      await Promise.all([...(sessions.get(this)?.values() ?? [])].map((session) => session.close()));
    });
  }
}
