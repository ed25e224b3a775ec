"""`apply` while the node changes under it."""

import json
import os

import pytest
from cpuburst.cli import main
from cpuburst.reconcile import passes


def set_mode(rig, mode):
    rig.write("etc/cpuburst/node.json", json.dumps({"mode": mode, "metrics_dir": "/metrics"}))


@pytest.mark.parametrize(("old", "new", "burst"), [("report", "enforce", 40_000), ("enforce", "report", 0)])
def test_a_pass_that_began_under_the_old_mode_writes_what_the_new_one_wants(rig, old, new, burst):
    rig.set_policy({})
    pod = rig.add_pod("web")
    set_mode(rig, old)
    lingering = rig.process()
    set_mode(rig, new)
    rig.apply()
    passes.apply(lingering)
    assert rig.bursts(pod) == [burst, burst]


def test_it_makes_another_pass_with_new_settings(rig):
    rig.set_policy({})
    rig.add_pod("web")
    lingering = rig.process()
    rig.cri.after["ListPodSandbox"] = lambda: rig.write("etc/cpuburst/node.json", '{"kubelet_root": "/k"}')
    passes.apply_until_quiet(lingering)
    assert lingering.observer.settings.kubelet_root == "/k"


def test_an_unfinished_pass_is_no_success(rig, monkeypatch, capsys):
    rig.set_policy({})
    rig.add_pod("web")
    set_mode(rig, "enforce")
    monkeypatch.setattr(passes, "_LONGEST_RUN_S", 0)
    # After the runtime's list was judged by the old policy, and before the lock is taken.
    finish = passes.finish
    monkeypatch.setattr(
        passes, "finish", lambda *given: (rig.set_policy({"burst": "50%"}), finish(*given))[1]
    )
    assert main(["apply", "--quiet", "--root", str(rig.root)]) == 1
    assert "left to the next pass" in capsys.readouterr().err
    assert (os.path.exists(rig.paths.metrics), os.path.exists(rig.paths.last_success)) == (True, False)


def test_it_tells_its_release(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out.startswith("cpuburst 0.")
