"""Under `zanjir run`, where the proxy variables hold the process's token."""

import asyncio
import os
from types import SimpleNamespace

import httpx
import pytest
import requests
from agents import GO, agent, answer, as_tool, call
from record import API, PLAIN, chains, owner

import zanjir.langgraph

zanjir.langgraph.instrument({"reader": {"allow": ["model.call", "api.read:item=agent*"]}})


def recorded(prefix):
    self = owner.get("/v1/self", headers={"Authorization": "Bearer " + os.environ["ZANJIR_TOKEN"]}).json()
    task = SimpleNamespace(task_id=self["task"]["id"])
    return [action for action in chains(task) if action[0].startswith(prefix)]


async def aget(url):
    async with httpx.AsyncClient(timeout=60) as http:
        await http.get(url)


CLIENTS = {"httpx": httpx.Client(timeout=60).get, "requests": requests.get, "async": lambda url: asyncio.run(aget(url))}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_plain_client_acts_as_its_block_and_outside_one_as_the_process(client):
    def both(item):
        for service in (API, PLAIN):
            CLIENTS[client](f"{service}/items/{client}-{item}")

    both("before")
    with zanjir.inherit(), zanjir.spawn("child", allow=["plain.read"]):
        both("inside")
    assert recorded(client) == [
        *[(f"{client}-before", "allow", "planner", ["planner"])] * 2,
        *[(f"{client}-inside", decision, "child", ["planner", "child"]) for decision in ("allow", "deny")],
    ]


def test_a_graph_needs_no_block():
    reader = as_tool("ask", agent("reader", [[call("get", item="agent-get")]]))
    agent("planner", [[call("ask"), call("post", item="agent-top")]], [reader]).invoke(GO)
    assert recorded("agent-") == [
        ("agent-get", "allow", "reader", ["planner", "ask", "reader", "get"]),
        ("agent-top", "allow", "planner", ["planner", "post"]),
    ]


def test_the_launchs_rule_gives_an_agent_its_profile():
    ruled = as_tool("ask", agent("ruled", [[call("get", item="ruled"), call("get", item="other")]]))
    assert answer(agent("main", [[call("ask")]], [ruled]).invoke(GO)) == "ruled: ok\nother: scope_not_granted"
