import importlib.util
import json
import subprocess
from pathlib import Path

import cpuburst
import pytest
import yaml
from ansible_collections.cpuburst.node.plugins.module_utils.provision import artefact

HELPER = str(Path(cpuburst.__file__).parent)


@pytest.fixture(scope="module")
def sources():
    return artefact.pack_sources(HELPER)


@pytest.fixture(scope="module")
def built(sources):
    return artefact.build(sources)


def test_the_artefact_runs_by_itself(built, tmp_path):
    command = tmp_path / "cpuburst"
    command.write_bytes(built)
    command.chmod(0o755)
    done = subprocess.run(
        [command, "validate", "--json", "-"], input=b'{"rules": []}', capture_output=True, check=True
    )
    assert json.loads(done.stdout)["rules"] == 0


def test_a_command_that_is_under_way_outlives_the_replacement_of_its_file(built, tmp_path):
    command, sources = tmp_path / "cpuburst", tmp_path / "sources"
    sources.mkdir()
    (sources / "cli.py").write_text(
        "def run():\n    print(flush=True)\n    input()\n    import cpuburst.late\n"
    )
    (sources / "late.py").write_text("print('loaded')\n")
    (sources / "__init__.py").touch()
    command.write_bytes(artefact.build(artefact.pack_sources(str(sources))))
    command.chmod(0o755)
    with subprocess.Popen([command], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        command.unlink()
        command.write_bytes(built)
        assert running.communicate(b"\n")[0] == b"loaded\n"


def test_the_same_sources_need_no_new_artefact(built, sources):
    assert artefact.pack_sources(HELPER) == sources
    assert artefact.is_built_from(built, sources)


def test_other_sources_or_another_python_do(built, sources, tmp_path, monkeypatch):
    (tmp_path / "cli.py").write_text("")
    assert not artefact.is_built_from(built, artefact.pack_sources(str(tmp_path)))
    monkeypatch.setattr(importlib.util, "MAGIC_NUMBER", b"\0\0\r\n")
    assert not artefact.is_built_from(built, sources)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"kubepods", b"cubepods"),
    ],
    ids=["emptied", "cut", "edited"],
)
def test_a_damaged_artefact_is_replaced(built, sources, damage):
    assert not artefact.is_built_from(damage(built), sources)


def test_the_helper_and_the_collection_are_one_release():
    galaxy = yaml.safe_load((Path(__file__).parents[3] / "galaxy.yml").read_text())
    assert galaxy["version"] == cpuburst.VERSION
