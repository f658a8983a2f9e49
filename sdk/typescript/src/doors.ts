import { GrantDispatcher } from "./dispatch.js";
import { NoGrant, unlessRefused } from "./errors.js";
import { current } from "./grant.js";
import { via } from "./server.js";

/** Like `fetch`, but a refusal is returned as a response, for libraries that retry whatever is thrown. */
export async function send(input: string | URL | Request, init?: RequestInit): Promise<Response> {
  const grant = current();
  const sending = via(new GrantDispatcher(grant), new Request(input, init));
  return sending.catch((failure) => grant.holder.server.explain(grant.token, failure));
}

/** Sends a request through the gateway, under the current grant. A refusal throws `ZanjirError`. */
export async function fetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
  return unlessRefused(await send(input, init));
}

/**
 * Returns the arguments of the official MCP client's transport for a service:
 * `new StreamableHTTPClientTransport(...mcp("airline"))`.
 *
 * The session is the current grant's. A refused call throws `Denied`.
 */
export function mcp(service: string): [URL, { fetch: (url: string | URL, init?: RequestInit) => Promise<Response> }] {
  const { url, token } = current();
  const door = new URL(`${url}/mcp/${encodeURIComponent(service)}`);
  const fetchDoor = async (_: string | URL, init?: RequestInit) => {
    if (current().token !== token) {
      throw new NoGrant("this MCP session is another grant's: open one inside this sub-agent's block");
    }
    return fetch(door, init);
  };
  return [door, { fetch: fetchDoor }];
}
