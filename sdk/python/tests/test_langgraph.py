"""The real framework, in a program that has only ZANJIR_URL and a key."""

import asyncio
import os
import queue
import threading

import langsmith
import pytest
from agents import GO, agent, answer, as_tool, call, get
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from record import ask, chains, owner, states

import zanjir
from zanjir.langgraph import instrument


def planner():
    return zanjir.task("test", actor="planner", allow=["api.*", "model.call"])


def only(*allow):
    return {"allow": ["model.call", *allow]}


def thinks(times, name, *chain):
    """What an agent's model calls leave, with the agent's chain of steps."""
    return [(name, "allow", name, ["planner", *chain])] * times


async def last_event(graph):
    return [event async for event in graph.astream_events(GO)][-1]["data"]["output"]


@pytest.fixture(params=["invoke", "ainvoke", "astream_events"])
def run(request):
    return {
        "invoke": lambda graph: graph.invoke(GO),
        "ainvoke": lambda graph: asyncio.run(graph.ainvoke(GO)),
        "astream_events": lambda graph: asyncio.run(last_event(graph)),
    }[request.param]


def test_parallel_agents_as_tools_and_one_within_another_each_have_a_grant(run):
    names = ["w0", "w1", "w2"]
    instrument({name: only(f"api.read:item={name}*") for name in names} | {"inner": only("api.read:item=w0-inner")})
    together = threading.Barrier(len(names), timeout=60)

    @tool
    def meet() -> int:
        """Wait for the others."""
        return together.wait()

    inner = as_tool("inner", agent("inner", [[call("get", item="w0-inner")]], named=False))

    def worker(name):
        calls = [call("get", item=f"{name}-own"), call("get", item="other"), *[call("inner")] * (name == "w0")]
        return as_tool(f"ask_{name}", agent(name, [[call("meet")], calls], [meet, inner]))

    turns = [[call(f"ask_{name}") for name in names], [call("post", item="report")]]
    with planner() as root:
        result = answer(run(agent("planner", turns, map(worker, names))))
        assert result.endswith("w2-own: ok\nother: scope_not_granted\nreport: ok")
        assert states(root) == {"planner": "live"} | dict.fromkeys([*names, "inner"], "closed")
    want = [
        *thinks(3, "planner"),
        ("report", "allow", "planner", ["planner", "post"]),
        *thinks(2, "inner", "ask_w0", "w0", "inner", "inner"),
        ("w0-inner", "allow", "inner", ["planner", "ask_w0", "w0", "inner", "inner", "get"]),
    ]
    for name in names:
        chain = ["planner", f"ask_{name}", name, "get"]
        want += thinks(3, name, f"ask_{name}", name)
        want += [(f"{name}-own", "allow", name, chain), ("other", "deny", name, chain)]
    assert chains(root) == sorted(want)
    posts = [s for s in ask(f"/v1/trace/{root.task_id}", limit=1000)["steps"] if s["name"] == "post"]
    assert [(s["tool"], s["call_id"]) for s in posts] == [("post", "planner-4")]


def test_subgraphs_and_nodes_are_known_by_their_nodes_names(run):
    instrument({name: only(f"api.read:item={name}") for name in ("unnamed", "renamed", "function")})

    def function(_):
        get.invoke({"item": "function"})

    def unlisted(_):
        get.invoke({"item": "unlisted"})

    graph = StateGraph(MessagesState).add_node(function).add_node(unlisted)
    graph.add_node("unnamed", agent("unnamed", [[call("get", item="unnamed")]], named=False))
    graph.add_node("renamed", agent("other", [[call("get", item="renamed")]]))
    for node in graph.nodes:
        graph.add_edge(START, node)
    with planner() as root:
        run(graph.compile())
    assert [action for action in chains(root) if action[3][-1] == "get"] == [
        ("function", "allow", "function", ["planner", "function", "get"]),
        ("renamed", "allow", "renamed", ["planner", "renamed", "get"]),
        ("unlisted", "allow", "planner", ["planner", "get"]),
        ("unnamed", "allow", "unnamed", ["planner", "unnamed", "get"]),
    ]


def test_an_agent_that_throws_is_closed_a_revoked_one_stops_and_the_others_finish(run):
    reads = only("api.read")
    instrument({"thrower": only(), "revoked": reads, "sound": reads, "wider": only("plain.read")})

    @tool
    def fail() -> str:
        """Fail."""
        raise KeyError("broken tool")

    @tool
    def revoke() -> str:
        """Revoke the caller."""
        return owner.post("/v1/revocations", json={"subject": zanjir.current().grant_id, "reason": "test"}).text

    scripts = {
        "thrower": [[call("fail")]],
        "revoked": [[call("revoke")], [call("get", item="late")]],
        "sound": [[call("get", item="a")]],
        "wider": [[call("get", item="b")]],
    }
    workers = [as_tool(name, agent(name, turns, [fail, revoke])) for name, turns in scripts.items()]
    with planner() as root:
        result = answer(run(agent("planner", [[call(name) for name in scripts], [call("revoked")]], workers)))
        assert "revoked" in result.splitlines()[-2], "a second call gets no new grant"
        assert all(part in result for part in ("broken tool", "403", "a: ok", "not_subset")), result
        assert states(root) == {"planner": "live", "thrower": "closed", "revoked": "revoked", "sound": "closed"}
    assert [decision for _, decision, actor, _ in chains(root) if actor == "revoked"] == ["allow", "deny"]


def test_an_agent_with_no_terms_reads_outright_and_asks_to_write():
    instrument({"helper": {"budget": ["api.read=1"]}})
    inner = as_tool("inner", agent("inner", [[call("post", item="w")]]))
    helper = as_tool(
        "helper", agent("helper", [[call("get", item="r")], [call("get", item="r"), call("inner")]], [inner])
    )
    with planner():
        result = answer(agent("planner", [[call("helper")]], [helper]).invoke(GO))
    assert result == "r: ok\nr: budget_exhausted\nw: approval_pending"


def test_interleaved_streams_keep_their_grants_and_one_that_is_dropped_is_closed():
    instrument()
    with pytest.raises(zanjir.NoGrant):
        agent("alone", []).invoke(GO)
    with planner() as root:
        streams = [agent(name, [[call("post", item=name)]]).stream(GO) for name in ("left", "right")]
        for stream in streams * 2:
            next(stream)
            assert zanjir.current() is root
        streams[0].close()
        assert states(root) == {"planner": "live", "left": "closed", "right": "live"}
    posts = [action for action in chains(root) if action[3][-1] == "post"]
    assert posts == [(name, "allow", name, ["planner", name, "post"]) for name in ("left", "right")]


def test_a_graph_resumes_after_an_interrupt():
    instrument({"clerk": only("api.read:item=chosen")})

    @tool
    def choose() -> str:
        """Ask a person."""
        return get.invoke({"item": interrupt("which?")})

    graph = agent("clerk", [[call("choose")]], [choose], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    with planner() as root:
        graph.invoke(GO, config)
        assert answer(graph.invoke(Command(resume="chosen"), config)) == "chosen: ok"
    assert ("chosen", "allow", "clerk", ["planner", "clerk", "choose", "get"]) in chains(root)
    graph.update_state(config, GO, as_node="think")  # It needs no grant.


def test_the_tracing_thread_is_no_agents(monkeypatch):
    instrument()
    seen = queue.Queue()

    def export_nothing(_):
        try:
            seen.put(zanjir.current())
        except zanjir.NoGrant:
            seen.put(None)

    monkeypatch.setattr(langsmith.client, "_tracing_control_thread_func", export_nothing)
    with planner():
        langsmith.Client(api_url=os.environ["ZANJIR_URL"], api_key="unused")
    assert seen.get(timeout=60) is None
