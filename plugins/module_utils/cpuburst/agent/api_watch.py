"""Watches this node's pods on the API server, as edits to labels and annotations never reach the runtime."""

from __future__ import annotations

import http.client
import json
import logging
import random
import threading
import time
import urllib.parse
from typing import Any, Callable

from ..node.api_server import Refusal, own_node_name, read_json, request
from ..node.live_metadata import LiveMetadata, Metadata
from ..node.settings import Settings
from ..policy.annotations import MAX_ANNOTATION_LENGTH
from ..policy.pods import ANNOTATION_PREFIXES
from ..util.errors import CpuburstError
from ..util.files import MIB
from ..util.paths import NodePaths
from ..util.text import quoted

log = logging.getLogger("cpuburst")

_MAX_EVENT = 4 * MIB
_WATCH_S = 120
_FIRST_RETRY_S, _LAST_RETRY_S = 2.0, 30.0
# A refusal can come as the first event of a 200, so an open watch proves nothing at first.
_BELIEVED_AFTER_S = 1.0
# Short enough that a proxy which cuts idle connections does not drive up the back-off.
_LASTED_AFTER_S = 15.0
# What breaks a lasting watch breaks that of every node in the same moment.
_HERD_SPREAD_S = 10.0


class ApiWatch:
    def __init__(
        self,
        paths: NodePaths,
        settings: Settings,
        request_pass: Callable[[], None],
        stopping: threading.Event,
        *,
        clock: Callable[[], float] = time.monotonic,
        chance: Callable[[], float] = random.random,
    ) -> None:
        self._paths = paths
        self._settings = settings
        self._live_metadata = LiveMetadata(paths.live_metadata)
        self._request_pass = request_pass
        self._stopping = stopping
        self._clock, self._chance = clock, chance
        self.node_name = settings.node_name
        self._pods: dict[str, Metadata] | None = None  # None until listed.
        # The oldest that a list may be. "0" takes whatever the server's cache has, and "" only the newest.
        self._version = "0"
        self._opened_at: float | None = None
        self._state, self._logged = "connecting", ""
        self._error: str | None = None

    @property
    def state(self) -> str:
        return "watching" if self._open_for_s() >= _BELIEVED_AFTER_S else self._state

    @property
    def error(self) -> str | None:
        return None if self.state == "watching" else self._error

    def run(self) -> None:
        delay = _FIRST_RETRY_S
        while not self._stopping.is_set():
            state, error, retry_after_s = "unreachable", None, 0.0
            try:
                if self._watch(self._list() if self._pods is None else self._pods):
                    state = "watching"
                elif self._open_for_s() >= _LASTED_AFTER_S:
                    state = "connecting"
                else:
                    error = "it ended the watch early"
            except Refusal as refusal:
                error, retry_after_s = str(refusal), refusal.retry_after_s
                if refusal.is_version_unknown:
                    # A watch falls back to a list, and a list to one of the newest version.
                    self._version = "" if self._pods is None else self._version
                    state, self._pods = "connecting", None
            except (OSError, http.client.HTTPException, CpuburstError) as failure:
                error = str(failure) or type(failure).__name__
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                # Resuming would bring the same event again.
                error, self._pods = "its answer is not a list of pods", None
            except Exception as failure:
                error, self._pods = f"the watch failed with {type(failure).__name__}", None
            has_lasted = self._open_for_s() >= _LASTED_AFTER_S
            self._become(state, error)
            self._opened_at = None
            if has_lasted:
                delay = _FIRST_RETRY_S
            if state != "watching":
                least = max(delay, retry_after_s)
                self._stopping.wait(least + self._chance() * max(least, _HERD_SPREAD_S if has_lasted else 0))
                delay = min(delay * 2, _LAST_RETRY_S)

    def _list(self) -> dict[str, Metadata]:
        self.node_name = self.node_name or own_node_name(self._paths, self._settings)
        with request(self._paths, self._settings, self._path(), "PartialObjectMetadataList") as response:
            listing = read_json(response)
        pods = {item["metadata"]["uid"]: _metadata(item) for item in listing["items"] or ()}
        self._publish(pods, listing)
        return pods

    def _watch(self, pods: dict[str, Metadata]) -> bool:
        """Whether it ran for as long as we asked."""
        watch_s, first_version = int(_WATCH_S * (1 + self._chance())), self._version
        path = self._path(watch=1, allowWatchBookmarks="true", timeoutSeconds=watch_s)
        with request(self._paths, self._settings, path, "PartialObjectMetadata", watch_s=watch_s) as response:
            self._opened_at = self._clock()
            # A line that is neither whole nor too long was cut off with the connection.
            while (line := response.readline(_MAX_EVENT)).endswith(b"\n") or len(line) == _MAX_EVENT:
                event = json.loads(line)
                item = event["object"]
                if event["type"] == "ERROR":
                    code = item.get("code")
                    refusal = Refusal(f"it ended the watch with error {quoted(code)}", code, item)
                    # Any other error may lie in the history, where resuming would meet it again.
                    if code != 429 and not refusal.is_version_unknown:
                        self._pods = None
                    raise refusal
                if event["type"] == "DELETED":
                    pods.pop(item["metadata"]["uid"], None)
                elif event["type"] != "BOOKMARK":
                    pods[item["metadata"]["uid"]] = _metadata(item)
                self._publish(pods, item)
                self._become("watching")
                if self._stopping.is_set():
                    break
        # The server's timer started before ours.
        is_complete = self._open_for_s() >= watch_s - 5
        if is_complete and self._version == first_version:
            # Not even a bookmark: after etcd is restored, a watch from the lost future is silent.
            self._pods = None
        return is_complete

    def _path(self, **query: object) -> str:
        version = {"resourceVersion": self._version} if self._version else {}
        selector = {"fieldSelector": f"spec.nodeName={self.node_name}"}
        return "/api/v1/pods?" + urllib.parse.urlencode({**selector, **version, **query})

    def _publish(self, pods: dict[str, Metadata], source: Any) -> None:
        # Once we are stopped, the file belongs to the watch that replaced us.
        if not self._stopping.is_set() and pods != self._live_metadata.read():
            self._live_metadata.write(pods)
            self._request_pass()
        # Last, so that what could not be written is sent again.
        self._pods, self._version = pods, source["metadata"]["resourceVersion"]

    def _open_for_s(self) -> float:
        opened_at = self._opened_at
        return 0.0 if opened_at is None else self._clock() - opened_at

    def _become(self, state: str, error: str | None = None) -> None:
        self._state, self._error = state, error
        if state not in (self._logged, "connecting"):
            self._logged = state
            log.info(
                "API server: %s%s", state, f" ({error}); the last known annotations stay" if error else ""
            )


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
