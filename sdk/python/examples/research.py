"""A LangGraph planner gives each page to a reader that may reach only that page's host.

    zanjir run --purpose research --as planner --allow web.read -- \\
        python research.py https://example.com https://example.org

The model is a script, so no API key is needed. Each reader also strays to the
next reader's page, and is told which permission it lacks.
"""

import asyncio
import operator
import sys
from typing import Annotated, TypedDict
from urllib.parse import urlsplit

import httpx
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Send

import zanjir.langgraph

# One plain client serves all readers: each request goes under the grant of the reader that made it.
http = httpx.AsyncClient()


@tool
async def fetch(url: str) -> str:
    """Fetch a page."""
    response = await http.get(url)
    if "Zanjir-Error" not in response.headers:
        return f"read {url}: {response.status_code}"
    refusal = response.json()
    return f"denied {url}: " + (f"needs {refusal['needed']}" if "needed" in refusal else refusal["detail"])


class Job(TypedDict):
    page: str
    stray: str


class Plan(TypedDict):
    pages: list[str]
    notes: Annotated[list[str], operator.add]


async def reader(state: Job) -> dict[str, list[str]]:
    calls = [AIMessage("", tool_calls=[{"name": "fetch", "args": {"url": url}, "id": k}]) for k, url in state.items()]
    model = GenericFakeChatModel(messages=iter([*calls, AIMessage("done")]))

    async def think(state: MessagesState) -> MessagesState:
        return {"messages": [await model.ainvoke(state["messages"])]}

    agent = StateGraph(MessagesState).add_node(think).add_node(ToolNode([fetch]))
    agent.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")

    # Terms that are known only now go in a block. The graph within it acts under the block's grant.
    host = urlsplit(state["page"]).netloc
    async with zanjir.spawn(f"reader of {host}", allow=[f"web.read:host={host}"], budget=["*=5"]):
        result = await agent.compile().ainvoke({"messages": [HumanMessage(f"Read {state['page']}")]})
    return {"notes": [f"reader of {host}: {m.content}" for m in result["messages"] if isinstance(m, ToolMessage)]}


def delegate(state: Plan) -> list[Send]:
    pages = state["pages"]
    return [Send("reader", Job(page=page, stray=pages[(i + 1) % len(pages)])) for i, page in enumerate(pages)]


async def main(pages: list[str]) -> None:
    planner = StateGraph(Plan).add_node(reader, input_schema=Job).add_conditional_edges(START, delegate).compile()
    async with http:
        result = await planner.ainvoke({"pages": pages, "notes": []})
    print(*result["notes"], sep="\n")


if __name__ == "__main__":
    zanjir.langgraph.instrument()
    asyncio.run(main(sys.argv[1:]))
