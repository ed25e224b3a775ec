"""The one error of the containerd code, and how it travels between processes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Refusal(Exception):
    """Something was not done. `cause` is a fixed word; `detail` says why and what to do.

    The detail is shown to users, so it never quotes a config file.
    """

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(f"{cause}: {detail}")
        self.cause = cause
        self.detail = detail


def result_of(reply: dict[str, Any]) -> Any:
    if "cause" in reply:
        raise Refusal(reply["cause"], reply["detail"])
    return reply["result"]


def reply_from(work: Callable[[], object]) -> dict[str, Any]:
    try:
        return {"result": work()}
    except Refusal as refusal:
        return {"cause": refusal.cause, "detail": refusal.detail}
