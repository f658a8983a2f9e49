"""Run by `go test ./sdk`, which starts the servers and installs the package."""

import asyncio
import contextvars
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from record import API, PLAIN, chains, owner, states

import zanjir
import zanjir.httpx
import zanjir.mcp
import zanjir.requests

AGENTS = 50


def each_agent(calls):
    return sorted([(f"{i}", "allow", f"a{i}", ["planner", "plan", f"a{i}", f"s{i}"]) for i in range(AGENTS)] * calls)


def planner(**options):
    return zanjir.task("test", actor="planner", allow=["api.read", "plain.read", "tools.echo"], **options)


@pytest.fixture(params=["httpx", "requests"])
def make_client(request):
    if request.param == "httpx":
        return lambda **o: httpx.Client(transport=zanjir.httpx.Transport(**o), follow_redirects=True, timeout=60)
    return zanjir.requests.session


@pytest.fixture
def client(make_client):
    with make_client() as made:
        yield made


def test_fifty_tasks_are_each_attributed():
    async def agent(http, together, i):
        allow = [f"api.read:item={i}", f"tools.echo:item={i}"]
        async with zanjir.spawn(f"a{i}", allow=allow), zanjir.mcp.session("tools") as tools, zanjir.step(f"s{i}") as at:
            for _ in range(2):
                await together.wait()
                assert f'step="{at.step_id}"' in (await http.get(f"{API}/items/{i}")).text
            assert (await tools.call_tool("echo", {"item": f"{i}"})).content[0].text == f"{i}"

    async def main():
        http, together = httpx.AsyncClient(transport=zanjir.httpx.AsyncTransport(), timeout=60), asyncio.Barrier(AGENTS)
        async with http, planner() as root, zanjir.step("plan"):
            await asyncio.gather(*(agent(http, together, i) for i in range(AGENTS)))
            assert states(root) == {"planner": "live"} | {f"a{i}": "closed" for i in range(AGENTS)}
        return root

    assert chains(asyncio.run(main())) == each_agent(calls=3)


def test_fifty_threads_are_each_attributed(client):
    together = threading.Barrier(AGENTS, timeout=60)

    def agent(i):
        allow = [f"api.read:item={i}", f"plain.read:item={i}"]
        with zanjir.use(plan), zanjir.spawn(f"a{i}", allow=allow), zanjir.step(f"s{i}") as at:
            for service in (API, PLAIN):
                together.wait()
                assert f'step="{at.step_id}"' in client.get(f"{service}/items/{i}").text

    with planner() as root, zanjir.step("plan") as plan, ThreadPoolExecutor(AGENTS) as threads:
        list(threads.map(agent, range(AGENTS)))
    assert chains(root) == each_agent(calls=2)


def test_a_denial_names_the_permission(client, make_client):
    with planner(), zanjir.spawn("child", allow=["api.read:item=mine", "api.read:item=403"], budget=["*=1"]):
        with pytest.raises(zanjir.Denied) as denied:
            client.get(f"{API}/items/other")
        assert (denied.value.code, denied.value.needed) == ("scope_not_granted", "api.read:item=other")
        assert denied.value.action_id.startswith("act_")
        with pytest.raises(zanjir.Denied, match="scope_not_granted"):
            client.head(f"{API}/items/other")
        with make_client(raises=False) as quiet:
            assert quiet.get(f"{API}/items/other").json()["needed"] == "api.read:item=other"
        assert client.get(f"{API}/items/403").status_code == 403, "an upstream's own refusal is an answer"
        with pytest.raises(zanjir.Denied, match="budget_exhausted"):
            client.get(f"{API}/items/mine")
        with pytest.raises(zanjir.Denied, match="not_subset"), zanjir.spawn("wider", allow=["api.read"]):
            pass
        with pytest.raises(zanjir.ZanjirError, match=r"api\.read") as mistake, zanjir.spawn("x", allow=["api.raed"]):
            pass
        assert not isinstance(mistake.value, zanjir.Denied)


def test_the_process_token_is_used_only_when_asked_for(client, monkeypatch):
    with planner() as root, zanjir.step("outer") as outer:
        for name, value in {"ZANJIR_TOKEN": f"\ufeff{root.token}\r\n", "ZANJIR_STEP": outer.step_id}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("http_proxy", root.url.replace("//", f"//zanjir:{root.token}@"))
        with zanjir.inherit(), zanjir.spawn("child", allow=["plain.read"]), ThreadPoolExecutor() as threads:
            with pytest.raises(zanjir.NoGrant, match=r"zanjir\.use"):
                threads.submit(client.get, f"{PLAIN}/items/lost").result()
            client.get(f"{PLAIN}/items/302", headers={"Zanjir-Token": root.token})
        for missing in (zanjir.inherit(""), zanjir.inherit(None), planner(key="")):
            with pytest.raises(zanjir.NoGrant), missing:
                pass
        assert states(root)["planner"] == "live"
    assert chains(root) == [(item, "allow", "child", ["planner", "outer", "child"]) for item in ("302", "moved")]
    assert root.token not in repr(root)


def test_an_unknown_token_is_a_typed_error(client):
    async def get(url):
        async with httpx.AsyncClient(transport=zanjir.httpx.AsyncTransport(), timeout=60) as http:
            await http.get(url)

    for service in (API, PLAIN):
        for send in (client.get, lambda url: asyncio.run(get(url))):
            with zanjir.inherit("zt_unknown"), pytest.raises(zanjir.ZanjirError, match="unauthenticated"):
                send(f"{service}/items/a")


def test_generators_that_mix_their_grants_are_told():
    def agent(name, allow):
        with zanjir.spawn(name, allow=allow):
            yield

    def consume():
        first, second = agent("first", ["api.read"]), agent("second", [])
        next(first), next(second)
        for interleaved in (first, second):
            with pytest.raises(RuntimeError, match="generator"):
                next(interleaved)

    with planner() as root:
        contextvars.copy_context().run(consume)
        assert states(root) == {"planner": "live", "first": "closed", "second": "closed"}


def test_blocks_close_what_they_opened(client):
    with planner() as root:
        with pytest.raises(KeyError), zanjir.spawn("failed", allow=["api.read"]) as failed:
            raise KeyError
        with zanjir.use(failed), pytest.raises(zanjir.Denied, match="closed"):
            client.get(f"{API}/items/late")
        with zanjir.spawn("revoked") as child:
            owner.post("/v1/revocations", json={"subject": child.grant_id, "reason": "test"}).raise_for_status()
        assert zanjir.current() is root
    assert states(root) == {"planner": "closed", "failed": "closed", "revoked": "revoked"}
    with pytest.raises(zanjir.NoGrant):
        zanjir.current()


def test_a_cancelled_agent_is_closed():
    async def agent(name, entered):
        async with zanjir.spawn(name):
            entered.set()
            await asyncio.Event().wait()

    async def main():
        async with planner() as root:
            entered = asyncio.Event()
            inside = asyncio.create_task(agent("inside", entered))
            await entered.wait()
            entering = asyncio.create_task(agent("entering", entered))
            await asyncio.sleep(0)
            inside.cancel()
            entering.cancel()
            deadline = time.monotonic() + 60
            while (now := states(root)) != {"planner": "live", "inside": "closed", "entering": "closed"}:
                assert time.monotonic() < deadline, now
                await asyncio.sleep(0.01)

    asyncio.run(main())


def test_a_task_resumes():
    with planner(resume="python") as first:
        pass
    with planner(resume="python") as second:
        assert second.task_id == first.task_id


def test_mcp_denials_are_typed_and_a_session_is_one_grants():
    async def main():
        async with planner(), zanjir.spawn("child", allow=["tools.echo:item=a*"]):
            with pytest.raises(zanjir.Denied) as denied:
                async with zanjir.mcp.session("tools") as tools:
                    await tools.call_tool("echo", {"item": "b"})
            assert denied.value.needed == "tools.echo:item=b"
            async with zanjir.mcp.session("tools") as tools:
                assert [tool.name for tool in (await tools.list_tools()).tools] == ["echo"]
                with pytest.raises(zanjir.Denied):
                    await tools.read_resource("file:///a")
                async with zanjir.spawn("grandchild"):
                    with pytest.raises(zanjir.NoGrant, match="another grant"):
                        await tools.call_tool("echo", {"item": "a"})
            with pytest.raises(zanjir.Denied, match="no_route"):
                async with zanjir.mcp.session("unknown"):
                    pass

    asyncio.run(main())


def test_an_https_server(client):
    async def call():
        async with zanjir.mcp.session("tools") as tools:
            return (await tools.call_tool("echo", {"item": "a"})).content[0].text

    server = {"url": os.environ["TLS_URL"], "key": os.environ["TLS_KEY"]}
    with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"), planner(**server):
        pass
    with planner(**server, ca=os.environ["TLS_CA"]) as root:
        assert all(root.task_id in client.get(f"{service}/items/a").text for service in (API, PLAIN))
        assert asyncio.run(call()) == "a"


def test_a_child_inherits_parameters(client):
    with planner(params={"item": ["own", "*"]}), zanjir.spawn("bound", profile="bound"):
        assert client.get(f"{API}/items/own").status_code == 200
        with pytest.raises(zanjir.Denied, match="scope_not_granted"):
            client.get(f"{API}/items/other")
