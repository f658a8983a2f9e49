"""A grant for each agent of LangGraph, and a step for each tool call.

    import zanjir.langgraph
    zanjir.langgraph.instrument({"researcher": {"allow": ["openai.responses", "web.read"]}})

An agent is a compiled graph, or a node that has terms. LangGraph's callbacks cannot surround
what they report, so this wraps methods of its classes.
"""

import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import langsmith
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph._internal._runnable import RunnableSeq
from langgraph.pregel import Pregel

from . import _blocks, _instrument
from ._blocks import Block, SpawnTerms
from ._errors import ZanjirError
from ._grant import Agent, Grant, acting, active, current
from ._instrument import wrap

__all__ = ["instrument"]

_UNNAMED = "LangGraph"
# The server cuts this to the parent's life, so an agent with no ttl does not expire first.
_DEFAULT_TTL = "8760h"

_terms: dict[str, SpawnTerms] = {}


def instrument(terms: Mapping[str, SpawnTerms] | None = None) -> None:
    """Instrument every graph and tool of the process, and call ``zanjir.instrument()``.

    ``terms`` says what an agent holds, by the name of its graph or node. Without an entry, the graph
    that the program itself runs holds all that the program does, and a graph within it derives its
    grant from its parent's. A later call replaces the terms.
    """
    global _terms
    _terms = dict(terms or {})
    _instrument.instrument()
    _wrap_classes()


def _terms_for(agent: str, parent: Grant) -> SpawnTerms | None:
    """Return what an agent holds below ``parent``, or None if that grant is the agent's own already."""
    given = _terms.get(agent, {})
    if given.keys() & {"allow", "ask", "profile", "full_authority"} or given.get("derive"):
        return given
    if parent._agent:
        return {**given, "derive": True}
    if not given and agent in (_UNNAMED, parent._server.actor(parent.token)):
        return None
    return {**given, "full_authority": "the program runs this agent itself"}


def _close(grant: Grant, name: str, caller: Agent | None) -> None:
    try:
        grant._server.check(grant.token)
    except ZanjirError as refusal:
        if caller and refusal.code == "revoked":
            caller.revoked[name] = refusal
    finally:
        _blocks._close(grant)


def _agent(name: str) -> Block:
    """Act as an agent, below the current block or, outside every block, below the process's grant."""
    ends = ExitStack()

    def begin() -> Grant:
        grant = active.get()
        if not grant:
            grant = _blocks.inherit()._begin()
            ends.callback(grant._left.set)
        caller = grant._agent
        if caller and caller.name == name:
            return grant
        if caller and name in caller.revoked:
            raise caller.revoked[name]
        if terms := _terms_for(name, grant):
            grant = _blocks._delegate(grant, name, {**terms, "default_ttl": _DEFAULT_TTL})
            ends.callback(_close, grant, name, caller)
        return replace(grant, _agent=Agent(name), _site=name)

    return Block(begin, lambda _: ends.close())


def _graph(graph: Pregel[Any]) -> Block:
    """A graph goes by the node or tool that runs it if it has no name, or if only that one has terms."""
    grant = active.get()
    site = grant and grant._site
    if site and graph.name not in _terms and (graph.name == _UNNAMED or site in _terms):
        return _agent(site)
    return _agent(graph.name)


def _node(config: RunnableConfig | None) -> Block:
    name = (config or {}).get("metadata", {}).get("langgraph_node")
    if name in _terms:
        return _agent(name)
    return _Nearby(replace(current(), _site=name))


def _tool_call(tool: BaseTool, call_id: str | None) -> Block:
    step = _blocks.step(tool.name, tool=tool.name, call_id=call_id)
    return Block(lambda: replace(step._begin(), _site=tool.name))


class _Nearby(Block):
    """A block that asks nothing of the server, and so needs no thread."""

    def __init__(self, grant: Grant) -> None:
        super().__init__(lambda: grant)

    async def _abegin(self) -> Grant:
        return self._begin()

    async def _aend(self, grant: Grant) -> None:
        pass


def _stream(make: Callable[[], Block], items: Generator[Any]) -> Generator[Any]:
    """Run a generator in a block whose grant is never current for the consumer."""
    block = make()
    grant = block._begin()
    try:
        while True:
            with acting(grant):
                try:
                    item = next(items)
                except StopIteration:
                    return
            yield item
    finally:
        try:
            with acting(grant):
                items.close()
        finally:
            block._end(grant)


async def _astream(make: Callable[[], Block], items: AsyncGenerator[Any]) -> AsyncGenerator[Any]:
    block = make()
    grant = await block._abegin()
    try:
        while True:
            with acting(grant):
                try:
                    item = await anext(items)
                except StopAsyncIteration:
                    return
            yield item
    finally:
        try:
            with acting(grant):
                await items.aclose()
        finally:
            await block._aend(grant)


@functools.cache
def _wrap_classes() -> None:
    _wrap_graphs()
    _wrap_nodes()
    _wrap_tools()
    _wrap_tracing()


def _wrap_graphs() -> None:
    """Every way to run a graph goes through one of its two streams."""

    @wrap(Pregel, "stream")
    def stream(original: Callable[..., Any], self: Pregel[Any], /, *args: Any, **options: Any) -> Any:
        return _stream(lambda: _graph(self), original(self, *args, **options))

    @wrap(Pregel, "astream")
    def astream(original: Callable[..., Any], self: Pregel[Any], /, *args: Any, **options: Any) -> Any:
        return _astream(lambda: _graph(self), original(self, *args, **options))


def _wrap_nodes() -> None:
    """A graph runs each node as a sequence of its function and its writes."""

    @wrap(RunnableSeq, "invoke")
    def invoke(original: Callable[..., Any], self: RunnableSeq, input: Any, config: Any = None, **options: Any) -> Any:
        if not active.get():  # update_state runs a node's writes, outside any run.
            return original(self, input, config, **options)
        with _node(config):
            return original(self, input, config, **options)

    @wrap(RunnableSeq, "ainvoke")
    async def ainvoke(
        original: Callable[..., Awaitable[Any]], self: RunnableSeq, input: Any, config: Any = None, **options: Any
    ) -> Any:
        if not active.get():
            return await original(self, input, config, **options)
        async with _node(config):
            return await original(self, input, config, **options)

    @wrap(RunnableSeq, "astream")
    def astream(original: Callable[..., Any], self: RunnableSeq, input: Any, config: Any = None, **options: Any) -> Any:
        return _astream(lambda: _node(config), original(self, input, config, **options))


def _wrap_tools() -> None:
    """A ToolNode and a node that calls a tool itself both end here."""

    @wrap(BaseTool, "run")
    def run(original: Callable[..., Any], self: BaseTool, /, *args: Any, **options: Any) -> Any:
        if not active.get():
            return original(self, *args, **options)
        with _tool_call(self, options.get("tool_call_id")):
            return original(self, *args, **options)

    @wrap(BaseTool, "arun")
    async def arun(original: Callable[..., Awaitable[Any]], self: BaseTool, /, *args: Any, **options: Any) -> Any:
        if not active.get():
            return await original(self, *args, **options)
        async with _tool_call(self, options.get("tool_call_id")):
            return await original(self, *args, **options)


def _wrap_tracing() -> None:
    """The first traced run starts LangSmith's thread, which serves the process and must outlive that agent."""

    @wrap(langsmith.Client, "__init__")
    def init(original: Callable[..., None], /, *args: Any, **options: Any) -> None:
        with acting(None):
            original(*args, **options)
