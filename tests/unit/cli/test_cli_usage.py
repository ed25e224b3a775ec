import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import cpuburst
import pytest
from cpuburst import cli
from cpuburst.advise import sampler
from cpuburst.advise.duration import parse_duration
from fakes.node import FakeNode


@pytest.fixture(autouse=True)
def _restore_logging():
    log = logging.getLogger("cpuburst")
    handlers, level = log.handlers, log.level
    yield
    log.handlers = handlers
    log.setLevel(level)


@pytest.fixture
def run(tmp_path, capsys):
    def run(*arguments, root=tmp_path):
        try:
            code = cli.main([*arguments, "--root", str(root)])
        except SystemExit as stop:
            code = stop.code
        return (code, *capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["advice"], "invalid choice"),
        (["status", "--jason"], "unrecognized arguments"),
        (["explain"], "--pods"),
        (["apply", "--linger", "soon"], "--linger"),
        (["apply", "--linger", "9" * 400], "--linger"),
        (["apply", "--linger", "-1"], "--linger"),
        (["validate", "missing.json"], "cannot be read"),
        (["status", "--runtime-endpoint", "tcp://localhost"], "unix:///path"),
        (["advise", "--duration", "soon"], "is not a time like 60s"),
        (["advise", "--duration", "500ms"], "is not a time like 60s"),
        (["advise", "--pod", "web"], "--pod: 'web' is not NAMESPACE/NAME"),
        (["advise", "--duration", "0"], "between 5s and 7d"),
        (["advise", "--duration", "8d"], "between 5s and 7d"),
    ],
)
def test_bad_usage_exits_with_2(run, arguments, message):
    code, out, err = run(*arguments)
    assert (code, out) == (2, "")
    assert message in err


def test_a_root_that_is_no_folder_is_bad_usage(run, tmp_path):
    code, out, _err = run("status", "--json", root=tmp_path / "missing")
    assert code == 2
    assert "is not a folder" in json.loads(out)["error"]


@pytest.mark.parametrize(("text", "code"), [('{"rules": []}', 0), ('{"rule": []}', 2), ("rules: []", 2)])
def test_validate_tells_by_its_exit_code(run, tmp_path, text, code):
    (tmp_path / "policy.json").write_text(text)
    assert run("validate", str(tmp_path / "policy.json"))[0] == code


def test_what_cannot_be_done_exits_with_1(run):
    code, out, err = run("advise", "--json")
    assert code == 1
    assert json.loads(out)["error"] in err


def test_advise_filters_and_keeps_progress_out_of_its_json(run, monkeypatch):
    monkeypatch.setattr(sampler.sample_node, "__defaults__", (None, lambda _seconds: None))
    with FakeNode() as fake:
        fake.add_pod("web")
        fake.add_pod("api", namespace="pay")
        code, out, err = run("advise", "--duration", "5s", "-n", "default", "--json", root=fake.root)
    assert code == 0
    assert [row["pod"] for row in json.loads(out)["containers"]] == ["web"]
    assert "sampled 5 of 5 s" in err


def test_an_interrupt_exits_with_130(run, monkeypatch):
    def interrupt(*_arguments, **_options):
        raise KeyboardInterrupt

    monkeypatch.setattr(sampler, "sample_node", interrupt)
    assert run("advise")[0] == 130


@pytest.mark.parametrize(("text", "seconds"), [("60s", 60), (90, 90), (" 1.5 M ", 90), ("0.5h", 1800)])
def test_durations(text, seconds):
    assert parse_duration(text, "--duration") == seconds


def test_the_frequent_apply_does_not_load_the_advice():
    code = "import sys, cpuburst.commands; print(*sys.modules)"
    environment = {**os.environ, "PYTHONPATH": str(Path(cpuburst.__file__).parents[1])}
    loaded = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split()
    assert "cpuburst.commands" in loaded
    assert "cpuburst.advise" not in loaded
