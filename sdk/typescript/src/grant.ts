import { AsyncLocalStorage } from "node:async_hooks";
import type { ProxyAgent } from "undici";
import { NoGrant, type ZanjirError } from "./errors.js";
import type { Server } from "./server.js";

/** @internal A token and its connections, which carry no other. A grant's steps share it. */
export class Holder {
  readonly server: Server;
  readonly token: string;
  /** What to end while the grant still holds, such as its MCP sessions. */
  readonly cleanups: (() => Promise<void>)[] = [];
  #pool: Promise<ProxyAgent> | undefined;
  #left = false;

  constructor(server: Server, token: string) {
    this.server = server;
    this.token = token;
  }

  /** Hands the grant's pool to `start`, which begins one request on it. */
  async withPool(start: (pool: ProxyAgent) => void): Promise<void> {
    // A request after the block's end is still sent, so that its denial is recorded.
    if (this.#left) {
      const once = await this.server.proxy(this.token);
      start(once);
      return once.close();
    }
    this.#pool ??= this.server.proxy(this.token).catch((error) => {
      this.#pool = undefined;
      throw error;
    });
    start(await this.#pool);
  }

  /** Runs the cleanups, and lets go of the connections, each when its answer has ended. */
  async leave(): Promise<void> {
    await Promise.allSettled(this.cleanups.splice(0).map((cleanup) => cleanup()));
    this.#left = true;
    this.#pool?.then((pool) => pool.close()).catch(() => {}); // A pool that failed has told its caller.
  }
}

/** @internal One run of a framework's agent. */
export interface Agent {
  name: string;
  /** The refusals of its revoked sub-agents, by name. A retry must not give one a new grant. */
  revoked: Map<string, Promise<ZanjirError | undefined>>;
}

/** @internal */
export interface Place {
  stepId?: string;
  grantId?: string;
  taskId?: string;
  agent?: Agent;
}

/** One actor's authority, at one of its steps. An inherited grant knows only its token and step. */
export class Grant {
  readonly stepId: string | undefined;
  readonly grantId: string | undefined;
  readonly taskId: string | undefined;
  /** @internal The framework's agent that acts under it. */
  readonly agent: Agent | undefined;
  // Private, so that logging a grant does not show its token.
  readonly #holder: Holder;

  /** @internal */
  constructor(holder: Holder, place: Place) {
    this.#holder = holder;
    this.stepId = place.stepId;
    this.grantId = place.grantId;
    this.taskId = place.taskId;
    this.agent = place.agent;
  }

  /** @internal */
  with(changes: Place): Grant {
    return new Grant(this.#holder, { ...this, ...changes });
  }

  /** @internal */
  get holder(): Holder {
    return this.#holder;
  }

  get token(): string {
    return this.#holder.token;
  }

  /** The server's address. */
  get url(): string {
    return this.#holder.server.url;
  }
}

/** @internal The innermost block. Its grant changes only where an agent hands off to another. */
export const active = new AsyncLocalStorage<{ readonly grant: Grant }>();

/** Returns the grant of the innermost block. */
export function current(): Grant {
  const block = active.getStore();
  if (block) return block.grant;
  throw new NoGrant("no grant is current: call this within task(), or within inherit() under `zanjir run`");
}
