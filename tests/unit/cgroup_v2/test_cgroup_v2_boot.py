"""Setting and taking back the kernel argument, with both boot loaders."""

import itertools

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.boot import migration
from ansible_collections.cpuburst.node.plugins.module_utils.boot.loaders import asks_for_v2
from ansible_collections.cpuburst.node.plugins.module_utils.boot.system import BootRefusal, System
from boot_fakes import KEY, DebianNode, RedHatNode


@pytest.fixture(params=[DebianNode, RedHatNode])
def node(request, tmp_path):
    return request.param(tmp_path)


def present(node, check_mode=False):
    outcome = migration.move_to_v2(node, check_mode=check_mode)
    return outcome.changed, outcome.reboot_pending


def absent(node, check_mode=False):
    outcome = migration.move_back(node, check_mode=check_mode)
    return outcome.changed, outcome.reboot_pending


def move(node):
    present(node)
    node.boot("v2", node.next_boot())


@pytest.mark.parametrize(
    ("line", "wish"),
    [
        ("ro quiet", None),
        (f"x{KEY}=1 {KEY}x=1", None),
        (KEY, True),
        (f"{KEY}=0 {KEY}=1", True),
        (f'"{KEY}=Yes"', True),
        (f"{KEY}=1 systemd.unified-cgroup-hierarchy=off", False),
    ],
)
def test_the_last_argument_decides(line, wish):
    assert asks_for_v2(line) is wish


@pytest.mark.parametrize("old", ["", f"{KEY}=0", f"{KEY}=false"])
def test_there_and_back(node, old):
    node.set_arguments(old)
    before = node.snapshot()
    assert [present(node), present(node)] == [(True, True), (False, True)]
    assert node.next_boot().endswith(f"{KEY}=1")
    node.boot("v2", node.next_boot())
    assert present(node) == (False, False)
    assert [absent(node), absent(node)] == [(True, True), (False, True)]
    assert node.snapshot() == before
    node.boot("hybrid", node.next_boot())
    assert absent(node) == (False, False)


def test_absent_before_the_reboot_needs_no_reboot(node):
    before = node.snapshot()
    present(node)
    assert absent(node) == (True, False)
    assert node.snapshot() == before


def test_present_cancels_a_pending_absent(node):
    move(node)
    absent(node)
    assert [present(node), present(node)] == [(True, False), (False, False)]
    assert node.next_boot().endswith(f"{KEY}=1")


def test_check_mode_writes_nothing(node):
    before = node.snapshot()
    assert present(node, check_mode=True) == (True, True)
    assert node.snapshot() == before
    move(node)
    before = node.snapshot()
    assert absent(node, check_mode=True) == (True, True)
    assert node.snapshot() == before
    assert not node.exists(migration.REVERTED)


def test_someone_elses_argument_is_neither_repeated_nor_removed(node):
    node.set_arguments(f"{KEY}=1")
    if isinstance(node, DebianNode):
        node.write("/etc/default/grub", f"GRUB_CMDLINE_LINUX={KEY}=1\n")
        node.run_loader()
    before = node.snapshot()
    assert present(node) == (False, True)
    node.boot("v2", node.next_boot())
    assert absent(node) == (False, False)
    assert node.snapshot() == before


def test_a_node_on_v2_is_left_alone_but_warned_of_its_next_boot(node):
    node.boot("v2", "ro")
    node.systemd, before = 239, node.snapshot()
    outcome = migration.move_to_v2(node, check_mode=False)
    assert (outcome.changed, outcome.reboot_pending) == (False, False)
    assert "asks for v1" in outcome.warning
    assert node.snapshot() == before


@pytest.mark.parametrize(
    ("cause", "spoil"),
    [
        ("old-kernel.*5.4.0-91", lambda node: node.write("/proc/sys/kernel/osrelease", "5.4.0-91-generic")),
        ("old-systemd.*systemd 243", lambda node: setattr(node, "systemd", 243)),
        ("no-systemd", lambda node: (node.root / "run/systemd").rename(node.root / "run/other")),
        ("unknown-boot-loader.*no grubby", lambda node: setattr(node, "programs", {"systemctl"})),
        (
            "unknown-boot-loader.*did not start",
            lambda node: node.write("/proc/cmdline", "initrd=\\initrd ro"),
        ),
        ("argument-ignored", lambda node: node.boot("v1", f"{KEY}=1")),
    ],
)
@pytest.mark.parametrize("check_mode", [False, True])
def test_a_refusal_gives_its_cause_and_changes_nothing(node, cause, spoil, check_mode):
    spoil(node)
    before = node.snapshot()
    with pytest.raises(BootRefusal, match=cause):
        present(node, check_mode)
    assert node.snapshot() == before


def test_the_oldest_supported_versions_pass(node):
    node.systemd = 244
    node.write("/proc/sys/kernel/osrelease", "5.8.0")
    assert present(node) == (True, True)


def test_a_later_drop_in_that_wins_fails_the_run_and_ours_is_taken_back(tmp_path):
    node = DebianNode(tmp_path)
    node.write("/etc/default/grub.d/zzz.cfg", f"GRUB_CMDLINE_LINUX_DEFAULT={KEY}=0\n")
    node.run_loader()
    before = node.snapshot()
    with pytest.raises(BootRefusal, match="overridden"):
        present(node)
    assert node.snapshot() == before


def test_a_failed_write_is_taken_back(node):
    before, writes = node.snapshot(), itertools.count()
    node.failing = lambda arguments: (not arguments or "--args" in arguments[-1]) and next(writes) == 0
    with pytest.raises(BootRefusal, match="command-failed"):
        present(node)
    assert node.snapshot() == before


def test_a_failed_absent_is_finished_by_the_next(node):
    before = node.snapshot()
    move(node)
    node.failing = lambda arguments: not arguments or "--args" in arguments[-1]
    with pytest.raises(BootRefusal, match="command-failed"):
        absent(node)
    node.failing = lambda arguments: False
    assert absent(node) == (True, True)
    assert node.snapshot() == before


def test_grubby_gives_each_kernel_its_own_value_back_and_a_new_one_the_defaults(tmp_path):
    node = RedHatNode(tmp_path)
    node.write("/boot/vmlinuz-0", "ro removed-later")
    node.write("/boot/vmlinuz-1", "ro")
    move(node)
    (tmp_path / "boot/vmlinuz-0").unlink()
    node.write("/boot/vmlinuz-3", f"ro new {KEY}=1")
    absent(node)
    assert list(map(node.read, node.kernels())) == [f"ro new {KEY}=0", f"ro quiet {KEY}=0", "ro"]


def test_absent_asks_for_no_reboot_where_others_now_choose_v2(tmp_path):
    node = DebianNode(tmp_path)
    move(node)
    node.write("/etc/default/grub", f"GRUB_CMDLINE_LINUX={KEY}=1\n")
    assert absent(node) == (True, False)


def test_a_damaged_record_is_refused(node):
    move(node)
    node.write(migration.RECORD, "{")
    with pytest.raises(BootRefusal, match="bad-record"):
        absent(node)


def test_a_failing_program_is_quoted(node):
    node.write("/usr/sbin/update-grub", "#!/bin/sh\necho no space left >&2; exit 3\n")
    (node.root / "usr/sbin/update-grub").chmod(0o755)
    with pytest.raises(BootRefusal, match="`update-grub` exited with 3: no space left"):
        System(node.paths).run("update-grub")


@pytest.mark.parametrize(("mode", "want_v2"), [("hybrid", True), ("v1", True), ("v2", False)])
def test_verification_believes_the_mounts_not_the_argument(node, mode, want_v2):
    node.boot(mode, f"{KEY}={want_v2:d}")
    with pytest.raises(BootRefusal, match=f"wrong-mode.*{mode} mode"):
        migration.verify_mounts(node, want_v2=want_v2)


def test_verification_wants_the_cpu_controller(node):
    move(node)
    migration.verify_mounts(node, want_v2=True)
    node.write("/sys/fs/cgroup/cgroup.controllers", "cpuset memory")
    with pytest.raises(BootRefusal, match="without cpu"):
        migration.verify_mounts(node, want_v2=True)


class Clock:
    def __init__(self, node, kubelet_runs):
        self.now, self._node, self._kubelet_runs = 0, node, kubelet_runs

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self._node.write("/proc/7/comm", "kubelet" if self._kubelet_runs(self.now) else "other")


def test_verification_waits_for_a_steady_kubelet(node, monkeypatch):
    monkeypatch.setattr(migration, "time", clock := Clock(node, lambda now: now > 30))
    migration.wait_for_kubelet(node, 60)
    assert clock.now == 40


def test_a_crashing_kubelet_fails_verification(node, monkeypatch):
    monkeypatch.setattr(migration, "time", Clock(node, lambda now: now % 10 < 3))
    with pytest.raises(BootRefusal, match="kubelet-down"):
        migration.wait_for_kubelet(node, 60)
