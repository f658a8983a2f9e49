import type { SpawnOptions } from "../blocks.js";
import { ZanjirError } from "../errors.js";
import { type Agent, active, type Grant } from "../grant.js";
import { declare, delegate, inherited, Lease } from "../lease.js";

type TermsByAgent = ReadonlyMap<string, SpawnOptions>;

/** The server cuts this to the parent's life, so an agent with no `ttl` does not expire first. */
const defaultTTL = "8760h";

/**
 * @internal The grants of one run of the SDK's runner, and the block that it runs in.
 *
 * An agent that takes a handoff is a child of the run's first agent. So peers may hold different
 * things, and none holds more than the run. Each keeps its grant until the run ends, so that handing
 * off and back renews no budget and undoes no revocation.
 */
export class Run {
  grant: Grant;
  readonly #terms: TermsByAgent;
  /** The agent whose tool began this run. */
  readonly #caller: Agent | undefined;
  readonly #grants = new Map<string, Grant>();
  readonly #leases: Lease[] = [];

  private constructor(around: Grant, terms: TermsByAgent) {
    this.grant = around;
    this.#terms = terms;
    this.#caller = around.agent;
  }

  /** Begins a run below the current block or, outside every block, below the process's grant. */
  static async begin(agent: string, terms: TermsByAgent): Promise<Run> {
    const around = active.getStore() ?? inherited();
    const run = new Run(around.grant, terms);
    if (around instanceof Lease) run.#leases.push(around);
    await run.#admit(agent, run.grant);
    return run;
  }

  /** Makes an agent's grant the current one. */
  async turnTo(agent: string): Promise<void> {
    const known = this.#grants.get(agent);
    if (known) {
      this.grant = known;
      return;
    }
    const [first = this.grant] = this.#grants.values();
    await this.#admit(agent, await declare(first, `handoff from ${this.grant.agent?.name}`));
  }

  async end(): Promise<void> {
    await Promise.all([...this.#grants].map(([name, grant]) => this.#noteRevocation(name, grant)));
    for (const lease of this.#leases.toReversed()) await lease.endOrWarn();
  }

  /** The note is made before the server answers, since the caller of a stream does not wait for its end. */
  async #noteRevocation(name: string, grant: Grant): Promise<void> {
    if (!this.#caller) return;
    const earlier = this.#caller.revoked.get(name);
    const refusal = grant.holder.server.actor(grant.token).then(
      () => earlier,
      (error) => (error instanceof ZanjirError && error.code === "revoked" ? error : earlier),
    );
    this.#caller.revoked.set(name, refusal);
    await refusal;
  }

  async #admit(name: string, parent: Grant): Promise<void> {
    const refusal = await this.#caller?.revoked.get(name);
    if (refusal) throw refusal;
    this.grant = parent.agent?.name === name ? parent : await this.#issue(name, parent);
    this.#grants.set(name, this.grant);
  }

  async #issue(name: string, parent: Grant): Promise<Grant> {
    const agent = { name, revoked: new Map() };
    const terms = await this.#termsFor(name, parent);
    if (!terms) return parent.with({ agent });
    const lease = await delegate(parent, name, { ...terms, defaultTTL }).catch((error) => {
      // The SDK keeps a tool's error from everybody, and this one is often a mistake in the terms.
      if (this.#caller) process.emitWarning(`zanjir: the agent ${name} got no grant: ${error}`);
      throw error;
    });
    this.#leases.push(lease);
    return lease.grant.with({ agent });
  }

  /** Returns what an agent holds below `parent`, or nothing if that grant is the agent's own already. */
  async #termsFor(agent: string, parent: Grant): Promise<SpawnOptions | undefined> {
    const given = this.#terms.get(agent);
    if (given && (given.allow || given.ask || given.profile || given.fullAuthority || given.derive)) return given;
    if (parent.agent) return { ...given, derive: true };
    if (!given && (await parent.holder.server.actor(parent.token)) === agent) return undefined;
    return { ...given, fullAuthority: "the program runs this agent itself" };
  }
}
