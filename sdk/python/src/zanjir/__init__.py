"""Tasks, grants and steps of a zanjir gateway, for sub-agents that share a process.

A block makes a grant current, in a context variable, and closes what it opened.
``zanjir.httpx``, ``zanjir.requests`` and ``zanjir.mcp`` send each request under
the current grant. Outside every block they send nothing: a thread that has lost
its context must not act as its parent. After ``instrument()``, every client of
httpx and requests follows the current grant too.

This attributes and limits code that cooperates. Any code in the process can
read any token in it.
"""

from ._blocks import Block, SpawnTerms, Terms, inherit, spawn, step, task, use
from ._errors import Denied, NoGrant, ZanjirError
from ._grant import Grant, current
from ._instrument import instrument

__all__ = [
    "Block",
    "Denied",
    "Grant",
    "NoGrant",
    "SpawnTerms",
    "Terms",
    "ZanjirError",
    "current",
    "inherit",
    "instrument",
    "spawn",
    "step",
    "task",
    "use",
]
