"""Transports for httpx: ``httpx.Client(transport=zanjir.httpx.Transport())``."""

import asyncio
from collections.abc import Awaitable, Callable
from copy import copy
from typing import Any

import httpx

from ._errors import from_response
from ._grant import Grant, Pools, active, current, label
from ._instrument import attached, wrap
from ._server import Route

__all__ = ["AsyncTransport", "Transport"]


def _options(grant: Grant, route: Route) -> dict[str, Any]:
    server = grant._server
    limits = httpx.Limits(max_connections=100, max_keepalive_connections=0 if grant._left.is_set() else 20)
    if route != "proxy":
        return {"verify": server.tls or False, "limits": limits}  # False only for http, where it saves loading roots.
    proxy = httpx.Proxy(server.url, auth=("zanjir", grant.token), ssl_context=server.tls)
    return {"proxy": proxy, "verify": server.interception, "limits": limits}


class _Pool(httpx.HTTPTransport):
    """One grant's connections."""

    handle_request = httpx.HTTPTransport.handle_request  # As it is before instrument().

    def __init__(self, grant: Grant, route: Route) -> None:
        super().__init__(**_options(grant, route))


class _AsyncPool(httpx.AsyncHTTPTransport):
    handle_async_request = httpx.AsyncHTTPTransport.handle_async_request

    def __init__(self, grant: Grant, route: Route) -> None:
        super().__init__(**_options(grant, route))


def _labelled(request: httpx.Request, grant: Grant) -> tuple[httpx.Request, Route]:
    route = grant._server.route(str(request.url))
    labelled = copy(request)
    labelled.stream = request.stream  # A copy leaves these two out.
    labelled.extensions = request.extensions
    labelled.headers = request.headers.copy()
    label(labelled.headers, grant, route)
    return labelled, route


class Transport(httpx.BaseTransport):
    """Sends each request through the gateway, under the grant that is current then.

    A refusal raises ``ZanjirError`` or, with ``raises=False``, is returned as a response.
    """

    def __init__(self, *, raises: bool = True) -> None:
        self._raises = raises
        self._pools = Pools(_Pool)

    def _send(self, request: httpx.Request, grant: Grant) -> httpx.Response:
        for pool in self._pools.drain():
            pool.close()
        labelled, route = _labelled(request, grant)
        return self._pools.get(grant, route).handle_request(labelled)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        grant = current()
        try:
            response = self._send(request, grant)
        except httpx.ProxyError:
            grant._server.check(grant.token)
            raise
        if self._raises and "Zanjir-Error" in response.headers:
            raise from_response(response.status_code, response.headers, response.read())
        return response

    def close(self) -> None:
        for pool in self._pools.drain(everything=True):
            pool.close()


class AsyncTransport(httpx.AsyncBaseTransport):
    """``Transport``, for ``httpx.AsyncClient`` on asyncio."""

    def __init__(self, *, raises: bool = True) -> None:
        self._raises = raises
        self._pools = Pools(_AsyncPool)

    async def _send(self, request: httpx.Request, grant: Grant) -> httpx.Response:
        for pool in self._pools.drain():
            await pool.aclose()
        if "interception" not in vars(grant._server):
            await asyncio.to_thread(lambda: grant._server.interception)  # Fetch the CA off the event loop.
        labelled, route = _labelled(request, grant)
        return await self._pools.get(grant, route).handle_async_request(labelled)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        grant = current()
        try:
            response = await self._send(request, grant)
        except httpx.ProxyError:
            await asyncio.to_thread(grant._server.check, grant.token)
            raise
        if self._raises and "Zanjir-Error" in response.headers:
            raise from_response(response.status_code, response.headers, await response.aread())
        return response

    async def aclose(self) -> None:
        for pool in self._pools.drain(everything=True):
            await pool.aclose()


def _grant_for(transport: httpx.HTTPTransport | httpx.AsyncHTTPTransport) -> Grant | None:
    """Return the current grant, unless the transport leads to a Unix socket and not to the network."""
    return None if transport._pool._uds else active.get()


def _instrument() -> None:
    # Each of httpx's transports gets one of ours, which is closed with it, on its event loop.
    @wrap(httpx.HTTPTransport, "handle_request")
    def send(
        original: Callable[..., httpx.Response], self: httpx.HTTPTransport, request: httpx.Request
    ) -> httpx.Response:
        if grant := _grant_for(self):
            return attached(self, Transport)._send(request, grant)
        return original(self, request)

    @wrap(httpx.AsyncHTTPTransport, "handle_async_request")
    async def asend(
        original: Callable[..., Awaitable[httpx.Response]], self: httpx.AsyncHTTPTransport, request: httpx.Request
    ) -> httpx.Response:
        if grant := _grant_for(self):
            return await attached(self, AsyncTransport)._send(request, grant)
        return await original(self, request)

    @wrap(httpx.HTTPTransport, "close", "__exit__")
    def close(original: Callable[..., None], self: httpx.HTTPTransport, *error: object) -> None:
        attached(self, Transport).close()
        original(self, *error)

    @wrap(httpx.AsyncHTTPTransport, "aclose", "__aexit__")
    async def aclose(original: Callable[..., Awaitable[None]], self: httpx.AsyncHTTPTransport, *error: object) -> None:
        await attached(self, AsyncTransport).aclose()
        await original(self, *error)
