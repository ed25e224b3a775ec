"""The `cpuburst` command line."""

from __future__ import annotations

# The helper is a program of its own.
# pylint: disable=ansible-bad-function
import argparse
import contextlib
import gc
import io
import json
import os
import sys
from collections.abc import Sequence
from functools import partial

from . import VERSION
from .node.heartbeat import agent_is_healthy
from .util.errors import BadInput, CpuburstError
from .util.paths import NodePaths

_COMMANDS = {
    "preflight": "show what this node can do, and why not",
    "validate": "check a policy file",
    "plan": "show what `apply` would write",
    "apply": "bring every container's burst in line with the policy",
    "status": "show each container's rule, burst and throttling",
    "why": "watch one pod, and say why it is throttled and what to change",
    "explain": "decide offline for the pods in `kubectl get pods -o json`",
    "advise": "sample the node, and say who needs burst, a loan of CPU or another limit",
    "disable": "undo everything now, and stay off until `enable`",
    "enable": "switch on again, and apply",
    "release": "take back every raised quota; run when the agent stops",
    "agent": "run the resident service",
}
_CHANGING = ("apply", "disable", "enable", "release")


def _linger_seconds(text: str) -> int:
    if not (text.isdecimal() and len(text) <= 4):
        raise argparse.ArgumentTypeError("must be a whole number from 0 to 9999")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    # Without a width, argparse loads three compression libraries on its way to the terminal's.
    layout = partial(argparse.HelpFormatter, width=80)
    common = argparse.ArgumentParser(add_help=False, formatter_class=layout)
    common.add_argument("--json", action="store_true", help="print JSON, not a table")
    common.add_argument("--policy", metavar="FILE", help="use this policy, not the node's")
    common.add_argument(
        "--runtime-endpoint", metavar="unix://PATH", help="the CRI socket, if it is not found"
    )
    common.add_argument(
        "--root", metavar="DIR", default="/", help="look for /sys, /proc, /run, /etc and /var here"
    )

    parser = argparse.ArgumentParser(
        prog="cpuburst",
        formatter_class=layout,
        description="Gives Kubernetes containers CPU burst by policy.",
        epilog="Exit status: 0 done, 1 could not do it, 2 bad usage or input.",
    )
    parser.add_argument("--version", action="version", version=f"cpuburst {VERSION}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    parsers = {}
    for name, summary in _COMMANDS.items():
        parsers[name] = subparsers.add_parser(
            name, parents=[common], help=summary, description=summary, formatter_class=layout
        )
        parsers[name].set_defaults(command=name, quiet=False, linger=0, unless_agent=False)
    parsers["validate"].add_argument(
        "file", metavar="FILE", nargs="?", help="a JSON policy; - for standard input"
    )
    for name in ("status", "plan", "advise"):
        parsers[name].add_argument("-n", "--namespace", metavar="NAME", help="show only this namespace")
        parsers[name].add_argument("--pod", metavar="NAMESPACE/NAME", help="show only this pod")
    parsers["why"].add_argument("pod", metavar="NAMESPACE/NAME")
    parsers["why"].add_argument(
        "--duration", metavar="TIME", default="5s", help="how long to watch: 5s to 30m (default 5s)"
    )
    parsers["explain"].add_argument(
        "--pods",
        metavar="FILE",
        required=True,
        help="what `kubectl get pods -o json` printed; - for standard input",
    )
    parsers["advise"].add_argument(
        "--duration", metavar="TIME", default="60s", help="how long to sample: 5s to 7d (default 60s)"
    )
    parsers["advise"].add_argument(
        "--save", metavar="FILE", help="keep the sample in this file, and continue one that is there"
    )
    parsers["disable"].add_argument("--lending", action="store_true", help="stop loans, and keep burst")
    parsers["apply"].add_argument("--quiet", action="store_true", help="log changes, and print no report")
    parsers["apply"].add_argument(
        "--linger",
        metavar="SECONDS",
        type=_linger_seconds,
        default=0,
        help="keep watching this long after a pod's last event",
    )
    parsers["apply"].add_argument(
        "--unless-agent", action="store_true", help="end at once if a healthy agent makes the passes"
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if options.unless_agent and agent_is_healthy(NodePaths(options.root)):
        return 0
    # Loading these would be most of what the timer costs.
    from . import commands
    from .util.journal import copy_to_journal, start_logging

    start_logging()
    try:
        if not os.path.isdir(options.root):
            raise BadInput("--root", f"{options.root} is not a folder")
        if options.command in _CHANGING:
            copy_to_journal(NodePaths(options.root).journal_socket)
        return int(getattr(commands, options.command)(options))
    except BrokenPipeError:
        return 1
    except CpuburstError as error:
        return _fail(options, str(error), error.exit_code)
    except OSError as error:
        hint = "; run this as root" if isinstance(error, PermissionError) and os.geteuid() else ""
        return _fail(options, f"{error.filename or 'system call'}: {error.strerror or error}{hint}", 1)
    except KeyboardInterrupt:
        return 130


def _fail(options: argparse.Namespace, message: str, code: int) -> int:
    from .commands import log

    log.error("%s", message)
    if options.json:
        print(json.dumps({"error": message}, indent=2))
    return code


def run() -> None:
    # NRI tells us containers' environments, and a crash reporter can ignore LimitCORE. Before systemd 240,
    # even the watchdog ends us with a core dump.
    with contextlib.suppress(OSError), open("/proc/self/coredump_filter", "wb", buffering=0) as dumped:
        dumped.write(b"0")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A pass makes tens of thousands of objects, and no cycles worth a search.
    gc.set_threshold(100_000)
    code = main()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    # The path unit is blind until we are gone, so skip the interpreter's tidying up.
    os._exit(code)
