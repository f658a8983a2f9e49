import http.client
import json
import ssl
from collections.abc import Mapping
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import SplitResult, urlsplit

from ._errors import from_response

Route = Literal["proxy", "door", "api"]


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


class Server:
    """Calls the JSON API. It ignores the proxy variables, which inside a run lead back to it."""

    def __init__(self, url: str, ca: str | None) -> None:
        self.url = url.rstrip("/")
        self._parts = urlsplit(self.url)
        self._ca = Path(ca).read_text("utf-8-sig") if ca else None
        if self._parts.scheme not in ("http", "https") or not self._parts.hostname:
            raise ValueError("set ZANJIR_URL to the server's address, such as http://127.0.0.1:7400")

    @cached_property
    def tls(self) -> ssl.SSLContext | None:
        """What an https server is trusted by."""
        if self._parts.scheme == "http":
            return None
        # Python takes only ASCII, and a bundle's comments may name a CA in any script.
        return ssl.create_default_context(cadata=self._ca and self._ca.encode("ascii", "ignore").decode())

    @cached_property
    def interception(self) -> ssl.SSLContext:
        """Trusts the gateway's CA alone, so that nobody else can answer through the proxy."""
        return ssl.create_default_context(cadata=self._send("GET", "/ca.pem", None, {}).decode())

    def route(self, url: str) -> Route:
        """Say how a URL is reached. The gateway is no proxy to itself, and only its doors take a grant's token."""
        parts = urlsplit(url)
        base = self._parts.path + "/"
        if _origin(parts) != _origin(self._parts) or not parts.path.startswith(base):
            return "proxy"
        return "door" if parts.path.startswith((base + "s/", base + "mcp/")) else "api"

    def post(self, path: str, credential: str, body: Mapping[str, object] | None = None) -> Any:
        given = None if body is None else json.dumps({k: v for k, v in body.items() if v is not None})
        headers = {"Authorization": f"Bearer {credential}", "Content-Type": "application/json"}
        return json.loads(self._send("POST", path, given, headers))

    def actor(self, token: str) -> str:
        """Return the name of a token's holder."""
        answer = self._send("GET", "/v1/self", None, {"Authorization": f"Bearer {token}"})
        return str(json.loads(answer)["grant"]["actor"])

    def check(self, token: str) -> None:
        """Raise the server's refusal of a token. Clients drop the reason for a refused CONNECT."""
        self.actor(token)

    def _send(self, method: str, path: str, body: str | None, headers: Mapping[str, str]) -> bytes:
        if self.tls is None:
            connection = http.client.HTTPConnection(self._parts.netloc, timeout=60)
        else:
            connection = http.client.HTTPSConnection(self._parts.netloc, timeout=60, context=self.tls)
        with closing(connection):
            connection.request(method, self._parts.path + path, body, headers)
            response = connection.getresponse()
            answer = response.read()
        if response.getheader("Zanjir-Error"):
            raise from_response(response.status, {k.title(): v for k, v in response.getheaders()}, answer)
        if response.status // 100 != 2:
            raise ConnectionError(f"{self.url} answered {response.status}, and not as a zanjir server does")
        return answer
