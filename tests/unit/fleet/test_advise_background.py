"""The unit of a long sample, on a folder that stands in for a node. A guest shows it under systemd."""

import base64
import json
import shlex
import subprocess
import time
from pathlib import Path

import cpuburst
import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.provision.artefact import pack_sources
from ansible_collections.cpuburst.node.plugins.modules import advise_background
from fakes.node import FakeNode
from install_fakes import Machine

UNIT = "cpuburst-advise.service"
SOURCES = base64.b64encode(pack_sources(str(Path(cpuburst.__file__).parent))).decode()


@pytest.fixture
def machine(monkeypatch):
    with FakeNode() as fake:
        fake.add_pod("web", namespace="shop")
        (fake.root / "run/systemd/system").rmdir()  # Machine makes its own.
        machine, processes = Machine(fake.root, monkeypatch), []
        run = machine.systemd.run

        def with_its_process(verb, arguments, helper):
            if verb == "restart" and UNIT in arguments:
                unit = dict(
                    line.split("=", 1) for line in machine.systemd.on_disk(UNIT).splitlines() if "=" in line
                )
                options = Path(unit["EnvironmentFile"]).read_text().split('"')[1]
                command = shlex.split(unit["ExecStart"].replace("$ARGUMENTS", options))
                processes.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            elif verb == "stop" and UNIT in arguments:
                processes[-1].terminate()
                assert processes[-1].wait(30) == 0
            return run(verb, arguments, helper)

        machine.systemd.run = with_its_process
        yield machine
        for process in processes:
            process.kill()
            process.wait()


def do(machine, state, check=False, **options):
    arguments = {"state": state, "root": str(machine.root), "sources": SOURCES, **options}
    return machine.run(advise_background, arguments, check)


def leftovers(machine):
    return list(machine.root.rglob("cpuburst-advise*")) + [
        name for name in machine.systemd.running if name == UNIT
    ]


def test_a_sample_from_its_start_to_its_removal(machine):
    assert do(machine, "read")["has_sample"] is False
    assert not do(machine, "absent")["changed"]
    assert do(machine, "started", check=True)["changed"]
    assert not leftovers(machine)

    assert do(machine, "started", namespace="shop")["changed"]
    assert not do(machine, "started", namespace="shop")["changed"]
    assert "collect or =cancel" in do(machine, "started", seconds=600)["msg"]
    assert "no result yet" in do(machine, "read")["msg"]

    machine.systemd.run("stop", [UNIT], None)
    advice = do(machine, "read")["advice"]
    assert ([row["pod"] for row in advice["containers"]], advice["is_finished"]) == (["web"], False)
    assert "is not running" in advice["warnings"][-1]

    file = machine.root / "var/lib/cpuburst-advise/sample.json"
    file.write_text(json.dumps(advice | {"started_at": time.time() - 2 * 86_400, "warnings": []}))
    advice = do(machine, "read")["advice"]
    assert advice["is_finished"]
    assert "stopped before its end" in advice["warnings"][0]

    assert do(machine, "absent")["changed"]
    assert not leftovers(machine)


def test_uninstall_removes_a_running_sample(machine):
    do(machine, "started")
    assert machine.uninstall()["changed"]
    assert not leftovers(machine)


def test_without_a_runtime_nothing_is_started(machine):
    assert do(machine, "started", runtime_endpoint="unix:///run/none.sock")["failed"]
    assert not leftovers(machine)
