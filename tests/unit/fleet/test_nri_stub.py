"""The stub goes into the runtime's folder of plugins only where it helps, and leaves no trace."""

import os
from types import SimpleNamespace

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.node.settings import Settings
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.paths import NodePaths
from ansible_collections.cpuburst.node.plugins.module_utils.provision import files, nri_stub

FOLDER, STUB = "/opt/nri/plugins", "opt/nri/plugins/90-cpuburst"


@pytest.fixture
def put(rig, monkeypatch):
    """Gives the files that changed, and the warning."""
    monkeypatch.setattr(files, "OWNER", os.getuid())
    (rig.root / "opt").mkdir()
    rig.cri.version = "2.1.9"

    def put(folder=FOLDER, check=False, **settings):
        module = SimpleNamespace(check_mode=check, set_default_selinux_context=lambda path, changed: None)
        written = files.Files(module)
        warning = nri_stub.put_stub(module, written, NodePaths(str(rig.root)), Settings(**settings), folder)
        return written.changed, warning

    return put


def in_opt(rig):
    return sorted(str(path.relative_to(rig.root / "opt")) for path in (rig.root / "opt").rglob("*"))


def test_check_mode_foretells_it_and_a_second_run_changes_nothing(rig, put):
    foretold = put(check=True)
    assert in_opt(rig) == []
    assert put() == foretold
    assert os.access(rig.root / STUB, os.X_OK)
    assert put() == ([], "")


@pytest.mark.parametrize("unwanted", [{"folder": ""}, {"nri": "off"}])
def test_it_goes_with_the_folders_that_were_made_for_it(rig, put, unwanted):
    put()
    put()
    assert put(**unwanted)[0]
    assert in_opt(rig) == []
    assert put(**unwanted) == ([], "")


def test_other_plugins_and_folders_that_were_there_stay(rig, put):
    (rig.root / "opt/nri").mkdir()
    put()
    rig.write("opt/nri/plugins/10-other", "")
    put("/opt/nri/more")
    assert in_opt(rig) == ["nri", "nri/more", "nri/more/90-cpuburst", "nri/plugins", "nri/plugins/10-other"]
    (rig.root / "opt/nri/plugins/10-other").unlink()
    put("")
    assert in_opt(rig) == ["nri", "nri/plugins"]


@pytest.mark.parametrize(
    ("runtime", "is_there"),
    [
        ("containerd 1.7.15", False),
        ("containerd 1.7.25", False),
        ("containerd 1.7.26", True),
        ("containerd 2.0.2", False),
        ("cri-o 1.30.9", False),
        ("cri-o 1.31.0", True),
        ("docker 28.0.1", False),
    ],
)
def test_only_runtimes_on_which_a_registration_can_wait_have_it(rig, put, runtime, is_there):
    put()
    rig.cri.name, rig.cri.version = runtime.split()
    put()
    assert (rig.root / STUB).exists() == is_there


def test_it_stays_while_the_runtime_does_not_answer(rig, put):
    put()
    rig.cri.stop()
    assert put() == ([], "")


@pytest.mark.parametrize("flag", [os.ST_RDONLY, os.ST_NOEXEC])
def test_a_folder_that_cannot_hold_it_is_a_warning(rig, put, monkeypatch, flag):
    monkeypatch.setattr(os, "statvfs", lambda path: SimpleNamespace(f_flag=flag))
    changed, warning = put()
    assert (changed, in_opt(rig)) == ([], [])
    assert warning.startswith("/opt/nri/plugins is mounted read-only or noexec")


def test_no_draft_is_executable_and_an_interrupted_run_is_finished(rig, put, monkeypatch):
    def interrupt(draft, path, replace=os.replace):
        assert not os.access(draft, os.X_OK)
        replace(draft, path)
        if path.endswith(STUB):
            raise InterruptedError

    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(InterruptedError):
        put()
    assert put()[0] == [str(rig.root / STUB)]
    assert os.access(rig.root / STUB, os.X_OK)


def test_a_deferred_agent_promises_nri_only_with_a_stub(rig, put, plug):
    rig.add_pod("db", grace_s=300)
    plugin = plug()
    assert plugin.stays("deferred")
    assert "our stub is not in burst_nri_plugin_dir" in plugin.link.detail
    put()
    assert plugin.stays("deferred")
    assert plugin.link.detail.endswith("; NRI comes with the runtime's next start")
