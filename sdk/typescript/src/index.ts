/**
 * Tasks, grants and steps of a zanjir gateway, for sub-agents that share a process.
 *
 * A block makes a grant current, in AsyncLocalStorage, and closes what it opened.
 * `fetch` and `mcp` send each request under the current grant. Outside every block
 * they send nothing: a callback that has lost its context must not act as its parent.
 * After `instrument()`, the global `fetch` follows the current grant too.
 *
 * This attributes and limits code that cooperates. Any code in the process can read
 * any token in it.
 *
 * @module
 */

export type { InheritOptions, SpawnOptions, StepOptions, TaskOptions, Terms } from "./blocks.js";
export { inherit, spawn, step, task, use } from "./blocks.js";
export { instrument } from "./dispatch.js";
export { fetch, mcp, send } from "./doors.js";
export { Denied, NoGrant, ZanjirError } from "./errors.js";
export { current, type Grant } from "./grant.js";
