"""The official MCP client, at the gateway's MCP door: ``async with zanjir.mcp.session("airline")``."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import httpx
from mcp import ClientSession, McpError, types
from mcp.client.streamable_http import streamable_http_client

from ._errors import NoGrant, from_problem, from_response
from ._grant import Grant, current
from .httpx import _AsyncPool

__all__ = ["session"]


class _Session(ClientSession):
    # The client sends from a task of its own, which does not see the caller's
    # context. So the token is fixed, and the step travels in the message.
    grant: Grant

    async def send_request(self, request: types.ClientRequest, *args: Any, **options: Any) -> Any:
        grant = current()
        if grant.token != self.grant.token:
            raise NoGrant("this MCP session is another grant's: open one inside this sub-agent's block")
        message = request.model_dump(by_alias=True, exclude_none=True)
        if grant.step_id:
            message.setdefault("params", {}).setdefault("_meta", {})["zanjir/step"] = grant.step_id
        try:
            result = await super().send_request(types.ClientRequest.model_validate(message), *args, **options)
        except McpError as error:
            if error.error.message.startswith("zanjir: ") and _is_problem(error.error.data):
                raise from_problem(error.error.data or {}) from None
            raise
        if _is_problem(problem := (getattr(result, "meta", None) or {}).get("zanjir/error")):
            raise from_problem(problem or {})
        return result


def _is_problem(data: object) -> bool:
    return isinstance(data, dict) and {"status", "code", "detail"} <= data.keys()


async def _explain(response: httpx.Response) -> None:
    """Raise a refusal that came with no answer in the protocol, such as that of an unknown service."""
    if "Zanjir-Error" in response.headers and response.headers.get("Content-Type") == "application/problem+json":
        raise from_response(response.status_code, response.headers, await response.aread())


@asynccontextmanager
async def session(service: str, **options: Any) -> AsyncIterator[ClientSession]:
    """Yield an initialized session of the current grant. ``options`` go to ``ClientSession``.

    A refused call raises ``Denied``.
    """
    grant = current()
    client = httpx.AsyncClient(
        headers={"Authorization": f"Bearer {grant.token}"},
        transport=_AsyncPool(grant, "door"),
        trust_env=False,
        timeout=httpx.Timeout(60, read=None),
        event_hooks={"response": [_explain]},
    )
    url = f"{grant.url}/mcp/{quote(service, safe='')}"
    try:
        async with (
            client,
            streamable_http_client(url, http_client=client) as (read, write, _),
            _Session(read, write, **options) as opened,
        ):
            opened.grant = grant
            await opened.initialize()
            yield opened
    except BaseExceptionGroup as group:
        # The client's task groups wrap whatever is raised within them, which would hide it from `except Denied`.
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        raise error from error.__cause__
