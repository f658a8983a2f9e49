import re
import threading
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ._errors import NoGrant, ZanjirError
from ._server import Route, Server


@dataclass(frozen=True)
class Agent:
    """One run of a framework's agent."""

    name: str
    revoked: dict[str, ZanjirError] = field(default_factory=dict)
    """The refusals of its revoked sub-agents, by name. A retry must not give one a new grant."""


@dataclass(frozen=True)
class Grant:
    """One actor's authority, at one of its steps. An inherited grant knows only its token and step."""

    token: str = field(repr=False)
    step_id: str | None
    grant_id: str | None
    task_id: str | None
    _server: Server = field(repr=False)
    # Set when the block that made the grant ends. Its steps share it.
    _left: threading.Event = field(repr=False, default_factory=threading.Event)
    # The framework's agent that acts under it, and the node or tool that is running.
    _agent: Agent | None = field(repr=False, default=None)
    _site: str | None = field(repr=False, default=None)

    @property
    def url(self) -> str:
        """The server's address."""
        return self._server.url


active: ContextVar[Grant | None] = ContextVar("zanjir grant", default=None)


@contextmanager
def acting(grant: Grant | None) -> Iterator[None]:
    """Make a grant current, or none, without beginning or ending it."""
    outer = active.set(grant)
    try:
        yield
    finally:
        active.reset(outer)


def current() -> Grant:
    """Return the grant of the innermost block."""
    if grant := active.get():
        return grant
    raise NoGrant(
        "no grant is current: enter zanjir.task(), or zanjir.inherit() under `zanjir run`; "
        "in a new thread, enter zanjir.use(grant)"
    )


def label(headers: MutableMapping[str, str], grant: Grant, route: Route) -> None:
    """Name the step, and drop whatever would make the request another grant's.

    The headers must be a copy: a client builds a redirect from the ones that it gave.
    """
    if route == "api":
        return
    for name in ("Proxy-Authorization", "Zanjir-Token", "Zanjir-Step"):
        headers.pop(name, None)
    if grant.step_id:
        headers["Zanjir-Step"] = grant.step_id
    if route == "door":
        # A client of a door is given the process's token as its API key.
        for name in [name for name, value in headers.items() if re.search(r"\bzt_[a-z2-7]{48}", str(value))]:
            del headers[name]
        headers["Zanjir-Token"] = grant.token


T = TypeVar("T")


class Pools(Generic[T]):
    """A pool of connections for each grant and route, so that none carries two tokens."""

    def __init__(self, make: Callable[[Grant, Route], T]) -> None:
        self._make = make
        self._pools: dict[tuple[threading.Event, Route], T] = {}
        self._lock = threading.Lock()

    def get(self, grant: Grant, route: Route) -> T:
        """Return the grant's pool. One that is made after its block has ended is not kept."""
        key = (grant._left, route)
        with self._lock:
            if grant._left.is_set():
                return self._make(grant, route)
            if key not in self._pools:
                self._pools[key] = self._make(grant, route)
            return self._pools[key]

    def drain(self, *, everything: bool = False) -> list[T]:
        """Give up the pools whose blocks have ended, for the caller to close."""
        with self._lock:
            return [self._pools.pop(key) for key in list(self._pools) if everything or key[0].is_set()]
