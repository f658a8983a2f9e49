"""Plain httpx and requests after instrument(), in a program that has only ZANJIR_URL and a key."""

import asyncio
import contextvars
import os
import re
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import httpx
import pytest
import requests
from record import API, PLAIN, chains

import zanjir
import zanjir.mcp

# As a library makes its client, before the program's first line.
early = {"httpx": httpx.Client(follow_redirects=True, timeout=60), "requests": requests.Session()}
zanjir.instrument()
zanjir.instrument()

DOOR = os.environ["ZANJIR_URL"] + "/s/api"
AGENTS = 10


def planner(**options):
    return zanjir.task("test", actor="planner", allow=["api.*", "plain.read", "web.read", "tools.echo"], **options)


def agent(i):
    return zanjir.spawn(f"a{i}", allow=[f"api.read:item={i}", f"plain.read:item={i}"])


def each_agent():
    steps = ["first", "second"] * 3
    return sorted((f"{i}", "allow", f"a{i}", ["planner", f"a{i}", step]) for i in range(AGENTS) for step in steps)


@pytest.fixture(params=early)
def client(request):
    return early[request.param]


@contextmanager
def host(server_class, address):
    """Serves one page, and yields its address and the headers that it was sent."""
    seen = []

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(str(self.headers).lower())
            self.send_response_only(204)
            self.end_headers()

    with server_class(address, Page) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_address, seen
        finally:
            server.shutdown()


def test_threads_on_one_client_are_each_attributed_at_each_door(client):
    together = threading.Barrier(AGENTS, timeout=60)

    def work(i):
        with agent(i):
            for step in ("first", "second"):
                with zanjir.step(step):
                    together.wait()
                    for service in (API, PLAIN, DOOR):
                        client.get(f"{service}/items/{i}").raise_for_status()

    with planner() as root, ThreadPoolExecutor(AGENTS) as threads:
        list(threads.map(work, range(AGENTS)))
    assert chains(root) == each_agent()


def test_tasks_on_one_client_are_each_attributed_at_each_door():
    async def work(http, i):
        async with agent(i):
            for step in ("first", "second"):
                async with zanjir.step(step):
                    await asyncio.gather(*(http.get(f"{service}/items/{i}") for service in (API, PLAIN, DOOR)))

    async def main():
        async with httpx.AsyncClient(timeout=60) as http, planner() as root:
            await asyncio.gather(*(work(http, i) for i in range(AGENTS)))
        return root

    assert chains(asyncio.run(main())) == each_agent()


def test_a_pools_thread_keeps_no_grant_and_a_new_thread_has_its_starters():
    with ThreadPoolExecutor(1) as pool:
        with planner():
            for i in range(2):
                with agent(i) as grant:
                    assert pool.submit(zanjir.current).result() is grant
            seen = []
            thread = threading.Thread(target=lambda: seen.append(zanjir.current()))
            thread.start()
            thread.join()
            assert seen == [zanjir.current()]
        with pytest.raises(zanjir.NoGrant):
            pool.submit(zanjir.current).result()


@pytest.mark.parametrize("module", [httpx, requests])
def test_a_refusal_is_a_response_and_no_header_brings_the_parents_authority(module):
    with planner() as root, zanjir.spawn("child", allow=["api.write"]):
        for service in (API, DOOR):
            response = module.get(f"{service}/items/a", headers={"ZANJIR-TOKEN": root.token}, timeout=60)
            assert response.headers["Zanjir-Error"] == "scope_not_granted"
        key = {"Authorization": f"Bearer {root.token}"}
        assert module.post(f"{DOOR}/items/body", json=[1], headers=key, timeout=60).json() == [1]
    want = [("a", "deny"), ("a", "deny"), ("body", "allow")]
    assert chains(root) == [(*action, "child", ["planner", "child"]) for action in want]


def test_a_host_gets_no_token_by_a_redirect_from_the_gateway_or_outside_a_block(client):
    with host(socketserver.TCPServer, ("127.0.0.1", 0)) as ((_, port), seen), planner():
        page = f"http://127.0.0.1:{port}/"
        response = client.get(f"{DOOR}/items/307", params={"to": page})
        contextvars.Context().run(client.get, page)
    assert ["zanjir-attribution" in headers for headers in seen] == [True, False]
    assert not re.search("zt_|zanjir-token|zanjir-step|proxy-authorization", "".join(seen))
    assert "Zanjir-Token" not in response.history[0].request.headers


def test_a_unix_socket_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    with host(socketserver.UnixStreamServer, "socket") as (_, seen), planner():
        httpx.Client(transport=httpx.HTTPTransport(uds="socket"), timeout=60).get("http://docker/")
    assert len(seen) == 1
    assert "zanjir" not in seen[0]


def test_an_https_server(client):
    with planner(url=os.environ["TLS_URL"], key=os.environ["TLS_KEY"], ca=os.environ["TLS_CA"]) as root:
        for service in (API, PLAIN, f"{root.url}/s/api"):
            assert root.task_id in client.get(f"{service}/items/a").text


def test_an_mcp_call_keeps_its_own_step():
    async def main():
        async with planner() as root, zanjir.mcp.session("tools") as tools, zanjir.step("later"):
            await tools.call_tool("echo", {"item": "a"})
        return root

    assert chains(asyncio.run(main())) == [("a", "allow", "planner", ["planner", "later"])]
