"""A session for requests: ``zanjir.requests.session().get(url)``."""

from collections.abc import Callable, MutableMapping
from typing import Any, cast

import requests
from requests.adapters import BaseAdapter, HTTPAdapter

from ._errors import from_response
from ._grant import Grant, Pools, active, current, label
from ._instrument import attached, wrap
from ._server import Route

__all__ = ["Adapter", "session"]


class _Pool(HTTPAdapter):
    """One grant's connections. Whom they trust is the server's matter, not that of ``verify``."""

    send = HTTPAdapter.send  # As it is before instrument().

    def __init__(self, grant: Grant, route: Route) -> None:
        super().__init__()
        self._server = grant._server
        self.proxies = {"all": grant.url.replace("://", f"://zanjir:{grant.token}@", 1)} if route == "proxy" else {}

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return super().proxy_manager_for(proxy, proxy_ssl_context=self._server.tls, **options)  # type: ignore[no-untyped-call]

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, True)
        intercepted = self.proxies and host["scheme"] == "https"
        context = self._server.interception if intercepted else self._server.tls
        return host, {"ssl_context": context} if context else {}

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        pass


def _close(pools: list[_Pool]) -> None:
    for pool in pools:
        pool.close()  # type: ignore[no-untyped-call]


def _send(
    adapter: BaseAdapter, pools: Pools[_Pool], request: requests.PreparedRequest, stream: bool, timeout: Any
) -> requests.Response:
    grant = current()
    _close(pools.drain())
    route = grant._server.route(request.url or "")
    labelled = request.copy()
    label(cast(MutableMapping[str, str], labelled.headers), grant, route)
    pool = pools.get(grant, route)
    if isinstance(adapter, HTTPAdapter):
        pool.max_retries = adapter.max_retries
    response = pool.send(labelled, stream=stream, timeout=timeout, proxies=pool.proxies)
    # A second try, as for digest authentication, is made from these two.
    response.request = request
    response.connection = cast(HTTPAdapter, adapter)
    return response


class Adapter(BaseAdapter):
    """Sends each request through the gateway, under the grant that is current then.

    A refusal raises ``ZanjirError`` or, with ``raises=False``, is returned as a response.
    """

    def __init__(self, *, raises: bool = True) -> None:
        super().__init__()
        self._raises = raises
        self._pools = Pools(_Pool)

    def send(
        self,
        request: requests.PreparedRequest,
        stream: bool = False,
        timeout: Any = None,
        verify: Any = True,
        cert: Any = None,
        proxies: Any = None,
    ) -> requests.Response:
        grant = current()
        try:
            response = _send(self, self._pools, request, stream, timeout)
        except requests.exceptions.ProxyError as error:
            # The same error stands for a server that is down.
            if "Tunnel connection failed" in str(error):
                grant._server.check(grant.token)
            raise
        if self._raises and "Zanjir-Error" in response.headers:
            raise from_response(response.status_code, response.headers, response.content)
        return response

    def close(self) -> None:
        _close(self._pools.drain(everything=True))


def session(*, raises: bool = True) -> requests.Session:
    """Return a session with an ``Adapter`` for http and https."""
    made = requests.Session()
    adapter = Adapter(raises=raises)
    made.mount("http://", adapter)
    made.mount("https://", adapter)
    return made


def _instrument() -> None:
    def pools(adapter: HTTPAdapter) -> Pools[_Pool]:
        return attached(adapter, lambda: Pools(_Pool))

    @wrap(HTTPAdapter, "send")
    def send(
        original: Callable[..., requests.Response],
        self: HTTPAdapter,
        request: requests.PreparedRequest,
        stream: bool = False,
        timeout: Any = None,
        *args: Any,
        **options: Any,
    ) -> requests.Response:
        # Another scheme, such as http+docker, leads to a Unix socket and not to the network.
        if active.get() and (request.url or "").startswith(("http://", "https://")):
            return _send(self, pools(self), request, stream, timeout)
        return original(self, request, stream, timeout, *args, **options)

    @wrap(HTTPAdapter, "close")
    def close(original: Callable[..., None], self: HTTPAdapter) -> None:
        _close(pools(self).drain(everything=True))
        original(self)
