import { readFileSync } from "node:fs";
import { Agent, type Dispatcher, ProxyAgent } from "undici";
import { unlessRefused } from "./errors.js";

/** The global fetch, on one of our dispatchers rather than on the proxy variables. */
export function via(dispatcher: Dispatcher, input: string | Request, init?: RequestInit): Promise<Response> {
  // Node declares its own copy of undici's types.
  return fetch(input, { ...init, dispatcher } as unknown as RequestInit);
}

export class Server {
  readonly url: string;
  readonly direct: Agent;
  readonly #trust: { ca?: string };
  #interception: string | undefined;

  constructor(url: string, caFile: string | undefined) {
    if (!/^https?:\/\/[^/]/.test(url)) {
      throw new TypeError("set ZANJIR_URL to the server's address, such as http://127.0.0.1:7400");
    }
    this.url = url.replace(/\/+$/, "");
    this.#trust = caFile ? { ca: readFileSync(caFile, "utf8").trimStart() } : {};
    this.direct = new Agent({ connect: this.#trust });
  }

  /** Says how a URL is reached. The gateway is no proxy to itself, and only its doors take a grant's token. */
  route(url: string): "proxy" | "door" | "api" {
    const own = `${new URL(this.url).href.replace(/\/$/, "")}/`;
    if (!url.startsWith(own)) return "proxy";
    return /^(s|mcp)\//.test(url.slice(own.length)) ? "door" : "api";
  }

  /** Returns the name of a token's holder. */
  async actor(token: string): Promise<string> {
    const response = await this.#send("/v1/self", { headers: { Authorization: `Bearer ${token}` } });
    return ((await response.json()) as { grant: { actor: string } }).grant.actor;
  }

  async post<T>(path: string, credential: string, body?: object): Promise<T> {
    const headers = { Authorization: `Bearer ${credential}`, "Content-Type": "application/json" };
    const response = await this.#send(path, { method: "POST", headers, body: body && JSON.stringify(body) });
    return (await response.json()) as T;
  }

  /** Returns a pool of one grant's connections. It trusts the gateway's CA alone, so nobody else can answer. */
  async proxy(token: string): Promise<ProxyAgent> {
    this.#interception ??= await (await this.#send("/ca.pem")).text();
    return new ProxyAgent({
      uri: this.url,
      token: `Basic ${btoa(`zanjir:${token}`)}`,
      proxyTls: this.#trust,
      requestTls: { ca: this.#interception },
    });
  }

  /** Throws the server's refusal of a token, and otherwise `failure`. fetch drops the reason for a refused CONNECT. */
  async explain(token: string, failure: unknown): Promise<never> {
    let cause = failure;
    while (cause instanceof Error && cause.cause) cause = cause.cause;
    if (cause instanceof Error && cause.message.startsWith("Proxy response (")) await this.actor(token);
    throw failure;
  }

  async #send(path: string, init?: RequestInit): Promise<Response> {
    const signal = AbortSignal.timeout(60_000);
    const response = await unlessRefused(await via(this.direct, this.url + path, { ...init, signal }));
    if (!response.ok) throw new Error(`${this.url} answered ${response.status}, and not as a zanjir server does`);
    return response;
  }
}
