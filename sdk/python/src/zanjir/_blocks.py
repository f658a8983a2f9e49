import asyncio
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import EllipsisType
from typing import Any, TypedDict, Unpack

from ._errors import NoGrant, ZanjirError
from ._grant import Grant, active, current
from ._server import Server


class Terms(TypedDict, total=False):
    """What a new grant may do, and for how long, written as on the command line."""

    allow: list[str]
    ask: list[str]
    budget: list[str]
    profile: str
    params: dict[str, list[str]]
    """The values of the profile's parameters. Each is literal text, and children inherit them."""
    ttl: str


class SpawnTerms(Terms, total=False):
    """The terms of a child grant."""

    full_authority: str | None
    """Why the child needs all that its parent holds."""
    derive: bool
    """Give the child what a sub-agent holds by default: its parent's reads, and its parent's writes under ``ask``."""


class Block:
    """Makes a grant current, for one ``with`` or ``async with``."""

    def __init__(self, begin: Callable[[], Grant], end: Callable[[Grant], None] = lambda _: None) -> None:
        self._begin = begin
        self._end = end
        self._once = threading.Lock()

    def _claim(self) -> None:
        if not self._once.acquire(blocking=False):
            raise RuntimeError("a block is entered once: make a new one, or enter zanjir.use(grant)")

    def _enter(self, grant: Grant) -> Grant:
        self._grant = grant
        self._outer = active.set(grant)
        return grant

    def _leave(self) -> None:
        innermost = active.get()
        active.reset(self._outer)
        if innermost is not self._grant:
            raise RuntimeError(
                "blocks ended out of order, so requests may have gone under another's grant: "
                "a generator must not yield inside a block"
            )

    def __enter__(self) -> Grant:
        self._claim()
        return self._enter(self._begin())

    def __exit__(self, *_: object) -> None:
        try:
            self._leave()
        finally:
            self._end(self._grant)

    async def __aenter__(self) -> Grant:
        self._claim()
        return self._enter(await self._abegin())

    async def _abegin(self) -> Grant:
        beginning = asyncio.ensure_future(asyncio.to_thread(self._begin))
        try:
            return await asyncio.shield(beginning)
        except asyncio.CancelledError:
            # The server issues the grant whether or not we wait for it.
            beginning.add_done_callback(self._abandon)
            raise

    def _abandon(self, beginning: asyncio.Future[Grant]) -> None:
        if not beginning.cancelled() and beginning.exception() is None:
            threading.Thread(target=self._end, args=(beginning.result(),)).start()

    async def __aexit__(self, *_: object) -> None:
        try:
            self._leave()
        finally:
            await self._aend(self._grant)

    async def _aend(self, grant: Grant) -> None:
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self._end, grant))


def _trim(text: str | None) -> str | None:
    return (text or "").removeprefix("\ufeff").strip() or None


def _env(name: str) -> str | None:
    return _trim(os.environ.get(name))


def _server(url: str | None, ca: str | None) -> Server:
    return Server(url or _env("ZANJIR_URL") or "", ca or _env("ZANJIR_CA"))


def _issued(server: Server, answer: Any) -> Grant:
    return Grant(answer["token"], answer["step_id"], answer["grant_id"], answer["task_id"], server)


def _close(grant: Grant) -> None:
    try:
        # With its own token: if another process has resumed the task, this must not end its turn.
        grant._server.post(f"/v1/grants/{grant.grant_id}/close", grant.token)
    except ZanjirError as error:
        if error.code not in ("closed", "revoked", "expired", "unauthenticated"):
            raise
    finally:
        grant._left.set()


def task(
    purpose: str,
    *,
    actor: str | None = None,
    labels: Mapping[str, str] | None = None,
    resume: str | None = None,
    url: str | None = None,
    key: str | None = None,
    ca: str | None = None,
    **terms: Unpack[Terms],
) -> Block:
    """Open a task, and close it at the end, unless it has a ``resume`` name.

    ``url``, ``key`` and ``ca`` default to ZANJIR_URL, ZANJIR_KEY and ZANJIR_CA.
    """

    def begin() -> Grant:
        credential = _env("ZANJIR_KEY") if key is None else _trim(key)
        if not credential:
            raise NoGrant("a task needs a principal's key in ZANJIR_KEY; under `zanjir run`, enter zanjir.inherit()")
        server = _server(url, ca)
        body = {"purpose": purpose, "actor": actor, "labels": dict(labels or {}), "resume": resume, **terms}
        return _issued(server, server.post("/v1/tasks", credential, body))

    return Block(begin, _close)


def inherit(token: str | EllipsisType | None = ..., *, url: str | None = None, ca: str | None = None) -> Block:
    """Act under the grant that this process was started with, or under ``token``. It is left open."""

    def begin() -> Grant:
        # A token that turns out to be missing, as from headers.get, must not become the process's own.
        held, step_id = (_env("ZANJIR_TOKEN"), _env("ZANJIR_STEP")) if token is ... else (_trim(token), None)
        if not held:
            raise NoGrant("there is no token to inherit: start this program with `zanjir run`, or enter zanjir.task()")
        return Grant(held, step_id, None, None, _server(url, ca))

    return Block(begin, lambda grant: grant._left.set())


def _delegate(parent: Grant, actor: str, terms: Mapping[str, object]) -> Grant:
    body = {"actor": actor, "parent_step": parent.step_id, **terms}
    return _issued(parent._server, parent._server.post("/v1/grants", parent.token, body))


def spawn(actor: str, **terms: Unpack[SpawnTerms]) -> Block:
    """Delegate part of the current grant, and close the child and all below it at the end."""
    return Block(lambda: _delegate(current(), actor, terms), _close)


def step(name: str, *, tool: str | None = None, call_id: str | None = None) -> Block:
    """Record the requests and spawns within under a new step of the current grant, which may be a tool call."""

    def begin() -> Grant:
        grant = current()
        body = {"name": name, "parent_step": grant.step_id, "tool": tool, "call_id": call_id}
        return replace(grant, step_id=grant._server.post("/v1/steps", grant.token, body)["step_id"])

    return Block(begin)


def use(grant: Grant) -> Block:
    """Make a grant current where the context did not follow, as in a new thread. It is left open."""
    return Block(lambda: grant)
