// How grants and steps begin and end. Blocks and the frameworks' adapters decide when.

import type { InheritOptions, SpawnOptions, StepOptions, TaskOptions } from "./blocks.js";
import { NoGrant, ZanjirError } from "./errors.js";
import { Grant, Holder } from "./grant.js";
import { Server } from "./server.js";

type Issued = Record<"token" | "step_id" | "grant_id" | "task_id", string>;

/** @internal */
export const env = (name: string): string | undefined => process.env[name]?.trim() || undefined;
const connect = (url?: string, ca?: string) => new Server(url ?? env("ZANJIR_URL") ?? "", ca ?? env("ZANJIR_CA"));
const ended = ["closed", "revoked", "expired", "unauthenticated"];

/** @internal A grant that its taker must end. One that was issued to the taker is then closed. */
export class Lease {
  readonly grant: Grant;

  constructor(grant: Grant) {
    this.grant = grant;
  }

  async end(): Promise<void> {
    const { holder, grantId } = this.grant;
    await holder.leave();
    if (!grantId) return;
    try {
      // With its own token: if another process has resumed the task, this must not end its turn.
      await holder.server.post(`/v1/grants/${grantId}/close`, holder.token);
    } catch (error) {
      if (!(error instanceof ZanjirError && ended.includes(error.code))) throw error;
    }
  }

  /** Ends it where an error would hide another, or has no caller to go to. */
  async endOrWarn(): Promise<void> {
    await this.end().catch((cause) => process.emitWarning(`zanjir: ${this.grant.grantId} is still open: ${cause}`));
  }
}

async function issue(server: Server, path: string, credential: string, request: object): Promise<Lease> {
  const issued = await server.post<Issued>(path, credential, request);
  const place = { stepId: issued.step_id, grantId: issued.grant_id, taskId: issued.task_id };
  return new Lease(new Grant(new Holder(server, issued.token), place));
}

/** @internal */
export async function openTask(purpose: string, options: TaskOptions): Promise<Lease> {
  const { url, ca, key = env("ZANJIR_KEY"), ...terms } = options;
  if (!key) throw new NoGrant("a task needs a principal's key in ZANJIR_KEY; under `zanjir run`, call inherit()");
  return issue(connect(url, ca), "/v1/tasks", key.trim(), { ...terms, purpose });
}

/** @internal */
export function inherited(options: InheritOptions = {}): Lease {
  // A token that turns out to be missing must not become the process's own.
  const given = "token" in options;
  const token = given ? options.token?.trim() : env("ZANJIR_TOKEN");
  if (!token) throw new NoGrant("there is no token to inherit: start this program with `zanjir run`, or call task()");
  const holder = new Holder(connect(options.url, options.ca), token);
  return new Lease(new Grant(holder, { stepId: given ? undefined : env("ZANJIR_STEP") }));
}

/** @internal */
export async function delegate(
  parent: Grant,
  actor: string,
  options: SpawnOptions & { defaultTTL?: string },
): Promise<Lease> {
  const { fullAuthority, defaultTTL, ...terms } = options;
  const request = { ...terms, full_authority: fullAuthority, default_ttl: defaultTTL };
  return issue(parent.holder.server, "/v1/grants", parent.token, { ...request, actor, parent_step: parent.stepId });
}

/** @internal */
export async function declare(grant: Grant, name: string, options: StepOptions = {}): Promise<Grant> {
  const request = { name, parent_step: grant.stepId, tool: options.tool, call_id: options.callId };
  const declared = await grant.holder.server.post<{ step_id: string }>("/v1/steps", grant.token, request);
  return grant.with({ stepId: declared.step_id });
}
