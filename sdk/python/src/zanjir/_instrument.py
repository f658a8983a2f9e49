import functools
import importlib
import importlib.util
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar, cast

from ._grant import acting, active

T = TypeVar("T")


def wrap(owner: type, *names: str) -> Callable[[Callable[..., Any]], None]:
    """Replace methods of another package's class with a function, which is first given the original."""

    def replace(name: str, wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(*args: Any, **options: Any) -> Any:
            return wrapper(original, *args, **options)

        setattr(owner, name, method)

    def decorate(wrapper: Callable[..., Any]) -> None:
        for name in names:
            replace(name, wrapper)

    return decorate


def attached(host: object, make: Callable[[], T]) -> T:
    """Return what is kept on another package's object, and lives as long as it does."""
    return cast(T, vars(host).get("_zanjir") or vars(host).setdefault("_zanjir", make()))


def _bound(function: Callable[..., T]) -> Callable[..., T]:
    """Make a function run under the grant that is current now or, if none is, under none."""
    grant = active.get()

    def call(*args: Any, **options: Any) -> T:
        with acting(grant):
            return function(*args, **options)

    return call


def _instrument_threads() -> None:
    @wrap(threading.Thread, "start")
    def start(original: Callable[..., None], self: threading.Thread) -> None:
        if active.get():
            self.run = _bound(self.run)  # type: ignore[method-assign]
        original(self)

    # A pool's thread outlives the block that started it, so each job brings its own grant.
    @wrap(ThreadPoolExecutor, "submit")
    def submit(
        original: Callable[..., Future[T]], self: ThreadPoolExecutor, job: Callable[..., T], /, *args: Any, **kw: Any
    ) -> Future[T]:
        bound = _bound(job)
        with acting(None):
            return original(self, bound, *args, **kw)


@functools.cache
def instrument() -> None:
    """Make every client of httpx and requests follow the current grant and step, in every library of the process.

    The grant also follows into a new thread, and into a job of a ``ThreadPoolExecutor``. A refusal is an
    ordinary response. Outside every block, a request goes as it did before.
    """
    _instrument_threads()
    for client in ("httpx", "requests"):
        if importlib.util.find_spec(client):
            importlib.import_module(f"zanjir.{client}")._instrument()
