"""Watches this node's pods on the API server, as edits to labels and annotations never reach the runtime."""

from __future__ import annotations

import contextlib
import http.client
import json
import logging
import socket
import ssl
import threading
import time
import urllib.parse
from collections.abc import Iterator
from typing import Any, Callable

from ..base.errors import CpuburstError
from ..base.files import MIB, read_text
from ..base.paths import NodePaths
from ..node.live_metadata import LiveMetadata, Metadata
from ..node.settings import Settings
from ..policy.annotations import MAX_ANNOTATION_LENGTH
from ..policy.pods import ANNOTATION_PREFIXES

log = logging.getLogger("cpuburst")

_MAX_LIST, _MAX_EVENT = 64 * MIB, 4 * MIB
_TIMEOUT_S, _WATCH_S = 20, 120
_FIRST_RETRY_S, _LAST_RETRY_S = 1.0, 15.0
# Metadata alone: pod specs hold secrets that we have no use for.
_METADATA_ONLY = "application/json;as={};g=meta.k8s.io;v=v1"


class ApiWatch:
    def __init__(
        self,
        paths: NodePaths,
        settings: Settings,
        request_pass: Callable[[], None],
        stopping: threading.Event,
    ) -> None:
        self._paths = paths
        self._settings = settings
        self._live_metadata = LiveMetadata(paths.live_metadata)
        self._request_pass = request_pass
        self._stopping = stopping
        self._node_name = settings.node_name
        self.state = "connecting"
        self.error: str | None = None

    def run(self) -> None:
        delay = _FIRST_RETRY_S
        while not self._stopping.is_set():
            began = time.monotonic()
            try:
                self._follow()
            except (OSError, http.client.HTTPException, CpuburstError) as error:
                self._become("unreachable", str(error) or type(error).__name__)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                self._become("unreachable", "its answer is not a list of pods")
            delay = (
                _FIRST_RETRY_S if time.monotonic() - began > _LAST_RETRY_S else min(delay * 2, _LAST_RETRY_S)
            )
            self._stopping.wait(delay)

    def _follow(self) -> None:
        """Returns when the server has forgotten our place in the history, and we must list again."""
        self._node_name = self._node_name or self._own_node_name()
        path = "/api/v1/pods?fieldSelector=" + urllib.parse.quote(f"spec.nodeName={self._node_name}")
        with self._request(path, "PartialObjectMetadataList") as response:
            listing = json.loads(_read(response))
        pods = {item["metadata"]["uid"]: _metadata(item) for item in listing["items"] or ()}
        version = listing["metadata"]["resourceVersion"]
        self._publish(pods)
        while not self._stopping.wait(0.1):
            query = urllib.parse.urlencode(
                {
                    "watch": 1,
                    "allowWatchBookmarks": "true",
                    "timeoutSeconds": _WATCH_S,
                    "resourceVersion": version,
                }
            )
            with self._request(
                f"{path}&{query}", "PartialObjectMetadata", timeout_s=_WATCH_S + _TIMEOUT_S
            ) as response:
                self._become("watching")
                while line := response.readline(_MAX_EVENT):
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        return
                    item = event["object"]
                    version = item["metadata"]["resourceVersion"]
                    if event["type"] == "DELETED":
                        pods.pop(item["metadata"]["uid"], None)
                    elif event["type"] != "BOOKMARK":
                        pods[item["metadata"]["uid"]] = _metadata(item)
                    self._publish(pods)

    def _publish(self, pods: dict[str, Metadata]) -> None:
        if pods != self._live_metadata.read():
            self._live_metadata.write(pods)
            self._request_pass()

    def _own_node_name(self) -> str:
        """Kubelet's credentials carry its name; servers before 1.28 cannot tell us."""
        body = json.dumps({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"})
        with (
            contextlib.suppress(_NotFound),
            self._request("/apis/authentication.k8s.io/v1/selfsubjectreviews", body=body) as response,
        ):
            user: str = json.loads(_read(response))["status"]["userInfo"]["username"]
            if user.startswith("system:node:"):
                return user.removeprefix("system:node:")
        return socket.gethostname().lower()

    @contextlib.contextmanager
    def _request(
        self, path: str, kind: str | None = None, body: str | None = None, timeout_s: float = _TIMEOUT_S
    ) -> Iterator[http.client.HTTPResponse]:
        settings, at = self._settings, self._paths.at
        server = urllib.parse.urlsplit(settings.api_server)
        # Credentials are read for each request, as kubelet rotates them.
        context = ssl.create_default_context(
            cafile=at(settings.api_ca_file) if settings.api_ca_file else None
        )
        # Python 3.13's strict checks refuse many a cluster's own CA, which kubelet accepts.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.api_certificate_file:
            context.load_cert_chain(at(settings.api_certificate_file), at(settings.api_key_file))
        headers = {
            "Accept": _METADATA_ONLY.format(kind) if kind else "application/json",
            "User-Agent": "cpuburst",
        }
        if settings.api_token_file:
            headers["Authorization"] = "Bearer " + read_text(at(settings.api_token_file))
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
            connection.sock.settimeout(timeout_s)
            connection.request("POST" if body else "GET", server.path.rstrip("/") + path, body, headers)
            response = connection.getresponse()
            if response.status >= 300:
                failure = _NotFound if response.status == 404 else CpuburstError
                raise failure(f"it answered {response.status} {response.reason} to {path.partition('?')[0]}")
            yield response

    def _become(self, state: str, error: str | None = None) -> None:
        if state != self.state:
            log.info(
                "API server: %s%s", state, f" ({error}); the last known annotations stay" if error else ""
            )
        self.state, self.error = state, error


class _NotFound(CpuburstError):
    pass


def _read(response: http.client.HTTPResponse) -> bytes:
    data = response.read(_MAX_LIST + 1)
    if len(data) > _MAX_LIST:
        raise CpuburstError(f"its answer is larger than the limit of {_MAX_LIST // MIB} MiB")
    return data


def _metadata(item: Any) -> Metadata:
    annotations = item["metadata"].get("annotations") or {}
    return Metadata(
        labels=item["metadata"].get("labels") or {},
        # One character over the limit is enough for the parser to refuse it.
        annotations={
            key: value[: MAX_ANNOTATION_LENGTH + 1]
            for key, value in annotations.items()
            if key.startswith(ANNOTATION_PREFIXES)
        },
    )
