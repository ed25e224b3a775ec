"""HTTPS requests to the API server, with the credentials that the settings name."""

from __future__ import annotations

import contextlib
import http.client
import json
import re
import socket
import ssl
import urllib.parse
from collections.abc import Iterator
from typing import Any

from ..util.errors import CpuburstError
from ..util.files import MIB, read_text
from ..util.paths import NodePaths
from ..util.text import quoted
from .settings import Settings

_MAX_ANSWER = 64 * MIB
_TIMEOUT_S, _MAX_RETRY_AFTER_S = 20, 300
# Metadata alone: pod specs hold secrets that we have no use for.
_METADATA_ONLY = "application/json;as={};g=meta.k8s.io;v=v1"


class Refusal(CpuburstError):
    """An HTTP error or an ERROR event. Either has a Status object, unless a proxy made it."""

    def __init__(self, summary: str, code: object, status: Any, retry_after: object = None) -> None:
        message = ""
        with contextlib.suppress(LookupError, TypeError, AttributeError):
            message = str(status.get("message") or "")
            retry_after = retry_after or status["details"]["retryAfterSeconds"]
        super().__init__(f"{summary}: {quoted(message, 200)}" if message else summary)
        self.code = code
        # The second comes as a 504, which alone could be any timeout.
        self.is_version_unknown = code == 410 or "Too large resource version" in message
        seconds = re.fullmatch("[0-9]+", str(retry_after).strip())
        self.retry_after_s = min(float(seconds[0]), _MAX_RETRY_AFTER_S) if seconds else 0.0


@contextlib.contextmanager
def request(
    paths: NodePaths, settings: Settings, path: str, kind: str = "", body: str | None = None, watch_s: int = 0
) -> Iterator[http.client.HTTPResponse]:
    server, at = urllib.parse.urlsplit(settings.api_server), paths.at
    # Credentials are read for each request, as kubelet rotates them.
    context = ssl.create_default_context(cafile=at(settings.api_ca_file) if settings.api_ca_file else None)
    # Python 3.13's strict checks refuse many a cluster's own CA, which kubelet accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.api_certificate_file:
        context.load_cert_chain(at(settings.api_certificate_file), at(settings.api_key_file))
    headers = {
        "Accept": _METADATA_ONLY.format(kind) if kind else "application/json",
        "User-Agent": "cpuburst",
    }
    if settings.api_token_file:
        token = read_text(at(settings.api_token_file))
        # Python's own refusal would quote it.
        if not (token.isascii() and token.isprintable()):
            raise CpuburstError(f"the token in {settings.api_token_file} is not one line of plain text")
        headers["Authorization"] = "Bearer " + token
    if body:
        headers["Content-Type"] = "application/json"

    connection = http.client.HTTPSConnection(server.netloc, context=context)
    with (
        contextlib.closing(connection),
        socket.create_connection((connection.host, connection.port), _TIMEOUT_S) as plain,
    ):
        connection.sock = context.wrap_socket(
            plain, server_hostname=settings.api_server_name or connection.host
        )
        connection.sock.settimeout(watch_s + _TIMEOUT_S)
        connection.request("POST" if body else "GET", server.path.rstrip("/") + path, body, headers)
        with connection.getresponse() as response:
            if response.status >= 300:
                status = None
                with contextlib.suppress(OSError, http.client.HTTPException, ValueError, RecursionError):
                    status = json.loads(response.read(MIB))
                summary = f"it answered {response.status} {response.reason} to {path.partition('?')[0]}"
                raise Refusal(summary, response.status, status, response.getheader("Retry-After"))
            yield response


def read_json(response: http.client.HTTPResponse) -> Any:
    data = response.read(_MAX_ANSWER + 1)
    if len(data) > _MAX_ANSWER:
        raise CpuburstError(f"its answer is larger than the limit of {_MAX_ANSWER // MIB} MiB")
    return json.loads(data)


def own_node_name(paths: NodePaths, settings: Settings) -> str:
    """Kubelet's credentials carry its name; servers before 1.28 cannot tell us."""
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    body = json.dumps({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"})
    try:
        with request(paths, settings, path, body=body) as response:
            user: str = read_json(response)["status"]["userInfo"]["username"]
        if user.startswith("system:node:"):
            return user.removeprefix("system:node:")
    except Refusal as refusal:
        if refusal.code != 404:
            raise
    return socket.gethostname().lower()
