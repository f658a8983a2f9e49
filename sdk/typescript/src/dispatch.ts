// Requests are given their grant in a dispatcher, below fetch. That reaches a library which
// kept its own reference to fetch, and each redirect is judged afresh, so none carries a token on.

import { Dispatcher, getGlobalDispatcher, setGlobalDispatcher } from "undici";
import { active, type Grant } from "./grant.js";

type Options = Dispatcher.DispatchOptions;
type Handler = Dispatcher.DispatchHandler;

/** Headers that would make a request another grant's. */
const foreign = ["proxy-authorization", "zanjir-token", "zanjir-step"];

/** Reads the forms that undici takes: a flat list, an iterable of pairs, or an object. */
function entries(headers: Options["headers"]): [string, string | string[] | undefined][] {
  if (Array.isArray(headers)) {
    return headers.flatMap((name, i) => (i % 2 === 0 ? [[name, headers[i + 1]] as [string, string]] : []));
  }
  return headers && Symbol.iterator in headers ? [...headers] : Object.entries(headers ?? {});
}

function labelled(options: Options, grant: Grant, route: "proxy" | "door"): Options {
  const headers: Record<string, string | string[]> = {};
  for (const [name, value] of entries(options.headers)) {
    if (value === undefined || foreign.includes(name.toLowerCase())) continue;
    // A client of a door is given the process's token as its API key.
    if (route === "door" && /\bzt_[a-z2-7]{48}/.test(`${value}`)) continue;
    headers[name] = Object.hasOwn(headers, name) ? [headers[name] ?? [], value].flat() : value;
  }
  if (route === "door") headers["zanjir-token"] = grant.token;
  if (grant.stepId) headers["zanjir-step"] = grant.stepId;
  return { ...options, headers };
}

/** @internal Sends every request to the gateway, under one grant. */
export class GrantDispatcher extends Dispatcher {
  readonly #grant: Grant;

  constructor(grant: Grant) {
    super();
    this.#grant = grant;
  }

  override dispatch(options: Options, handler: Handler): boolean {
    const { holder } = this.#grant;
    const { server } = holder;
    switch (server.route(new URL(options.origin ?? "").origin + options.path)) {
      case "api":
        return server.direct.dispatch(options, handler);
      case "door":
        return server.direct.dispatch(labelled(options, this.#grant, "door"), handler);
      case "proxy":
        holder
          .withPool((pool) => pool.dispatch(labelled(options, this.#grant, "proxy"), handler))
          .catch((error) => {
            // A handler has one of the two, by the version of undici that made it.
            handler.onError?.(error);
            handler.onResponseError?.(null as never, error);
          });
        return true;
    }
  }
}

class FollowingDispatcher extends Dispatcher {
  readonly #outside = getGlobalDispatcher();

  override dispatch(options: Options, handler: Handler): boolean {
    const block = active.getStore();
    return (block ? new GrantDispatcher(block.grant) : this.#outside).dispatch(options, handler);
  }
}

/**
 * Makes the global `fetch` follow the current grant and step, in every library of the process.
 *
 * A refusal is an ordinary response. Outside every block, a request goes as it did before.
 */
export function instrument(): void {
  if (!(getGlobalDispatcher() instanceof FollowingDispatcher)) setGlobalDispatcher(new FollowingDispatcher());
}
