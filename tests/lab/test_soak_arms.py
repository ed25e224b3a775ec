"""The soak's control, and the helper that it must fail on."""

import io
import subprocess
import zipfile

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.provision import artefact
from lab.paths import CHECKOUT
from soak import arms
from soak.broken_helper import without_resize_handling

ALLOCATION, NRI = "cpuburst/node/kubelet/state_files.py", "cpuburst/node/runtime/nri.py"
SHOW = b"""
from cpuburst.node.kubelet.state_files import AllocationFile
from cpuburst.node.runtime import nri
print(AllocationFile.read(None), nri._EVENT_MASK)
"""


def run_patched(tmp_path, changes, *arguments):
    """Builds the real helper as a node does, after `changes` to its files."""
    packed = artefact.pack_sources(str(CHECKOUT / "plugins" / "module_utils" / "cpuburst"))
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(packed)) as old, zipfile.ZipFile(changed, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name) + changes.get(name, b""))
    helper = tmp_path / "cpuburst"
    helper.write_bytes(without_resize_handling(artefact.build(changed.getvalue())))
    helper.chmod(0o755)
    return subprocess.run([helper, *arguments], capture_output=True, text=True, check=False)


def test_the_patched_helper_runs_without_either_resize_signal(tmp_path):
    show_at_exit = b"\nimport atexit\natexit.register(exec, %r, {})\n" % SHOW
    done = run_patched(tmp_path, {NRI: show_at_exit}, "--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("usage:")
    assert done.stdout.endswith("None 32\n")


@pytest.mark.parametrize(("file", "name"), [(ALLOCATION, "AllocationFile.read"), (NRI, "_EVENT_MASK")])
def test_the_patch_fails_if_a_name_is_gone(tmp_path, file, name):
    done = run_patched(tmp_path, {file: f"\ndel {name}\n".encode()}, "--help")
    assert done.returncode == 1
    assert f"has no attribute '{name.rpartition('.')[2]}'" in done.stderr


def test_the_control_has_the_faults_that_need_no_product():
    assert set(arms.faults_of("control")) == {"restart-containerd", "restart-kubelet", "reload", "fill-run"}


def test_an_unknown_arm_is_refused():
    with pytest.raises(ValueError, match="no arm 'contrl'; choose from product, control"):
        arms.faults_of("contrl")
