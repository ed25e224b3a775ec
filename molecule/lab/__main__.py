"""The lab's command line."""

from __future__ import annotations

import argparse
import dataclasses
import os
import re
import signal
import sys
from pathlib import Path

from lab import paths, runner
from lab.binaries import DEFAULT_KUBERNETES
from lab.commands import progress
from lab.demo import run_demo
from lab.errors import LabError
from lab.fleet import Fleet, temporary_guests
from lab.guests import GUESTS
from lab.helper_tests import helper_tests_pass
from lab.images import guest_image
from lab.plan import BOOTS, STAGES, Boot
from lab.target import Target
from lab.waiting import WaitTimeout

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _guest(name: str) -> str:
    if name not in GUESTS:
        raise argparse.ArgumentTypeError(f"no guest {name!r}; choose from {', '.join(GUESTS)}")
    return name


def _version(text: str) -> str:
    if not re.fullmatch(r"1\.\d+\.\d+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a version such as {DEFAULT_KUBERNETES}")
    return text


def _file(text: str) -> Path:
    if not text or not Path(text).expanduser().exists():
        raise argparse.ArgumentTypeError(f"no such file: {text!r}")
    return Path(text).expanduser().resolve()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m lab", description="Kubernetes nodes in QEMU guests.")
    commands = parser.add_subparsers(dest="command", required=True)
    build = commands.add_parser("build", help="build guest images ahead of time")
    build.add_argument("guests", nargs="+", type=_guest)
    up = commands.add_parser("up", help="boot guests and keep them up")
    up.add_argument("guests", nargs="+", type=_guest)
    down = commands.add_parser("down", help="stop guests that were kept up (default: all)")
    down.add_argument("guests", nargs="*", type=_guest)
    ssh = commands.add_parser("ssh", help="open a shell, or run a command, in a guest kept up")
    ssh.add_argument("guest", type=_guest)
    ssh.add_argument("words", nargs=argparse.REMAINDER)
    scenario = commands.add_parser("scenario", help="run scenarios on the guests kept up")
    scenario.add_argument("scenarios", nargs="+")
    test = commands.add_parser("test", help="run scenarios on fresh guests, or on your own VMs")
    test.add_argument("--stage", choices=list(STAGES), help="only this stage")
    test.add_argument("--guest", type=_guest, help="only what runs on this guest")
    test.add_argument("--scenario", help="only this scenario")
    test.add_argument("--inventory", type=_file, help="your own disposable nodes")
    test.add_argument("--kubeconfig", type=_file, help="an administrator of their cluster")
    commands.add_parser("unit", help="run the helper's unit tests on the oldest and the newest Python")
    demo = commands.add_parser("demo", help="measure a pod with burst beside one without")
    for command in (up, test, demo):
        command.add_argument("--kubernetes", type=_version, default=DEFAULT_KUBERNETES, metavar="VERSION")
    for command in (up, test):
        command.add_argument("--image", type=_file, help="a cloud image for the guest cloud, k3s or k0s")
        command.add_argument("--binary", type=_file, help="the program of the guest k3s or k0s")
    return parser


def _select(arguments: argparse.Namespace) -> list[Boot]:
    if arguments.guest and GUESTS[arguments.guest].cloud:
        return [Boot((arguments.guest,), (arguments.scenario or "default",))]
    if arguments.image or arguments.binary:
        takers = ", ".join(name for name, guest in GUESTS.items() if guest.cloud)
        raise LabError(f"IMAGE and BINARY need one of these as GUEST: {takers}")
    if arguments.inventory:
        return [Boot((), (arguments.scenario or "default",))]
    boots = []
    for boot in STAGES[arguments.stage] if arguments.stage else BOOTS:
        scenarios = tuple(name for name in boot.scenarios if arguments.scenario in (None, name))
        if scenarios and arguments.guest in (None, *boot.guests):
            boots.append(dataclasses.replace(boot, scenarios=scenarios))
    if not boots:
        raise LabError("nothing is planned for that stage, guest and scenario; see molecule/lab/plan.py")
    return boots


def _test(arguments: argparse.Namespace) -> list[runner.Outcome]:
    boots = _select(arguments)
    if not arguments.inventory and not arguments.kubeconfig:
        return runner.run_boots(boots, arguments.kubernetes, arguments.image, arguments.binary)
    if not arguments.inventory or not arguments.kubeconfig:
        raise LabError("to test your own VMs, give both an inventory and a kubeconfig")
    if arguments.stage:
        raise LabError("a stage needs the lab's guests; choose a SCENARIO for your own VMs")
    target = Target(arguments.inventory, arguments.kubeconfig, arguments.kubernetes)
    scenarios = [name for boot in boots for name in boot.scenarios]
    runner.require_scenarios(scenarios)
    runner.install_workload(target)
    return runner.run_scenarios(scenarios, target)


def _report(outcomes: list[runner.Outcome]) -> int:
    print(runner.summary(outcomes))
    return 0 if all(outcome.passed for outcome in outcomes) else 1


def _run(arguments: argparse.Namespace) -> int:
    kept = Fleet(paths.KEPT_LAB)
    if arguments.command == "build":
        for name in arguments.guests:
            guest_image(GUESTS[name])
    elif arguments.command == "up":
        guests = [GUESTS[name].given(arguments.image, arguments.binary) for name in arguments.guests]
        Fleet(paths.KEPT_LAB, arguments.kubernetes).up(guests)
        progress(f"Inventory {kept.target.inventory}, kubeconfig {kept.target.kubeconfig}")
    elif arguments.command == "down":
        kept.down(arguments.guests)
    elif arguments.command == "ssh":
        machine = kept.machine(arguments.guest)
        if not machine.running:
            raise LabError(f"{arguments.guest} is not up; start it with `make up GUEST={arguments.guest}`")
        command = (
            [*machine.ssh_command(), *arguments.words]
            if arguments.words
            else [*machine.ssh_command("-t"), "bash"]
        )
        os.execv(command[0], command)
    elif arguments.command == "scenario":
        return _report(runner.run_scenarios(arguments.scenarios, kept.running_target()))
    elif arguments.command == "unit":
        return 0 if helper_tests_pass() else 1
    elif arguments.command == "test":
        return _report(_test(arguments))
    else:
        with temporary_guests(["trixie"], arguments.kubernetes) as target:
            print(run_demo(target))
    return 0


def _interrupt_once(*_: object) -> None:
    """make passes signals on, and the second would cut the clean-up short."""
    for ending in ENDING_SIGNALS:
        signal.signal(ending, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> int:
    arguments = _parser().parse_args()
    for ending in ENDING_SIGNALS:
        signal.signal(ending, _interrupt_once)
    try:
        return _run(arguments)
    except (LabError, WaitTimeout) as error:
        print(f"lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("lab: interrupted", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
