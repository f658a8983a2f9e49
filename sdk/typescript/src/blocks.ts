import { active, current, type Grant } from "./grant.js";
import { declare, delegate, inherited, type Lease, openTask } from "./lease.js";

/** What a new grant may do, and for how long, written as on the command line. */
export interface Terms {
  allow?: readonly string[];
  ask?: readonly string[];
  budget?: readonly string[];
  profile?: string;
  /** The values of the profile's parameters. Each is literal text, and children inherit them. */
  params?: Readonly<Record<string, readonly string[]>>;
  ttl?: string;
}

interface ServerOptions {
  /** The default is ZANJIR_URL. */
  url?: string;
  /** A file of roots for an https server. The default is ZANJIR_CA. */
  ca?: string;
}

export interface TaskOptions extends Terms, ServerOptions {
  actor?: string;
  labels?: Record<string, string>;
  /** A name under which the task stays open after the block. */
  resume?: string;
  /** A principal's key. The default is ZANJIR_KEY. */
  key?: string;
}

export interface SpawnOptions extends Terms {
  /** Why the child needs all that its parent holds. */
  fullAuthority?: string;
  /** Gives the child what a sub-agent holds by default: its parent's reads, and its parent's writes under `ask`. */
  derive?: boolean;
}

/** The tool call that a step stands for. */
export interface StepOptions {
  tool?: string;
  callId?: string;
}

export interface InheritOptions extends ServerOptions {
  /** The default is ZANJIR_TOKEN, at ZANJIR_STEP. */
  token?: string;
}

type Body<T> = (grant: Grant) => T | Promise<T>;

/** Makes a grant current where the context did not follow, as in a queue's worker. It is left open. */
export async function use<T>(grant: Grant, body: Body<T>): Promise<T> {
  return active.run({ grant }, body, grant);
}

async function hold<T>(lease: Lease, body: Body<T>): Promise<T> {
  let result: T;
  try {
    result = await use(lease.grant, body);
  } catch (error) {
    await lease.endOrWarn();
    throw error;
  }
  await lease.end();
  return result;
}

/** Opens a task, and closes it when `body` ends, unless it has a `resume` name. */
export async function task<T>(purpose: string, options: TaskOptions, body: Body<T>): Promise<T> {
  return hold(await openTask(purpose, options), body);
}

/** Acts under the grant that this process was started with, or under `options.token`. It is left open. */
export async function inherit<T>(body: Body<T>, options: InheritOptions = {}): Promise<T> {
  return hold(inherited(options), body);
}

/** Delegates part of the current grant, and closes the child and all below it when `body` ends. */
export async function spawn<T>(actor: string, options: SpawnOptions, body: Body<T>): Promise<T> {
  return hold(await delegate(current(), actor, options), body);
}

/** Records the requests and spawns of `body` under a new step of the current grant. */
export async function step<T>(name: string, body: Body<T>, options: StepOptions = {}): Promise<T> {
  return use(await declare(current(), name, options), body);
}
