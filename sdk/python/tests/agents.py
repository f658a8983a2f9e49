"""Graphs that follow a script, which they send to the test's model with plain httpx."""

import json

import httpx
import requests
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from record import API

GO = {"messages": [("user", "go")]}
http = httpx.Client(timeout=60)


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def outcome(item, response):
    return f"{item}: {response.headers.get('Zanjir-Error', 'ok')}"


@tool
def get(item: str) -> str:
    """Read an item."""
    return outcome(item, requests.get(f"{API}/items/{item}", timeout=60))


@tool
def post(item: str) -> str:
    """Write an item."""
    return outcome(item, http.post(f"{API}/items/{item}"))


def agent(model, turns, tools=(), *, named=True, **options):
    def think(state):
        results = [m for m in state["messages"] if isinstance(m, ToolMessage)]
        items = [{"call_id": m.tool_call_id, "output": m.content} for m in results]
        request = {"model": model, "instructions": json.dumps(turns), "input": items}
        output = http.post("https://model.test/v1/responses", json=request).raise_for_status().json()["output"]
        if output[0]["type"] == "message":
            return {"messages": [AIMessage(output[0]["content"][0]["text"])]}
        calls = [{"name": c["name"], "args": json.loads(c["arguments"]), "id": c["call_id"]} for c in output]
        return {"messages": [AIMessage("", tool_calls=calls)]}

    graph = StateGraph(MessagesState).add_node("think", RunnableLambda(think))
    graph.add_node(ToolNode([get, post, *tools], handle_tool_errors=model == "planner"))
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    return graph.compile(name=model if named else None, **options)


def answer(state):
    return state["messages"][-1].content


def as_tool(name, graph):
    async def arun():
        return answer(await graph.ainvoke(GO))

    return StructuredTool.from_function(lambda: answer(graph.invoke(GO)), arun, name=name, description=name)
