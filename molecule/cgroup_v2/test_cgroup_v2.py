"""A hybrid node that boots through GRUB goes to cgroup v2 and back. The tests build on each other."""

from pathlib import Path

import pytest

HERE = Path(__file__).parent
HOOKS = dict.fromkeys(["cgroup_v2_drain_tasks", "cgroup_v2_uncordon_tasks"], str(HERE / "tasks" / "step.yml"))
CONSENT = {"cgroup_v2_reboot": True, **HOOKS}
CLOUD_DROP_IN = "/etc/default/grub.d/50-cloud.cfg"


@pytest.fixture
def move(node, playbook):
    return lambda variables=None, **options: playbook(
        HERE / "converge.yml", {"cpuburst_hosts": node.name, **(variables or {})}, **options
    )


@pytest.fixture(scope="module", autouse=True)
def cloud_image(node):
    """As on cloud images, a drop-in overwrites the variable that ends the command line."""
    node.put(CLOUD_DROP_IN, 'GRUB_CMDLINE_LINUX_DEFAULT="systemd.unified_cgroup_hierarchy=false"\n')
    yield
    node.sh(f"rm -f {CLOUD_DROP_IN} /root/steps")


def boot_id(node):
    return node.sh("cat /proc/sys/kernel/random/boot_id")


def boot_files(node):
    return node.sh("grep -r '' /etc/default/grub /etc/default/grub.d /boot/grub/grub.cfg")


def steps(node):
    """What the drain and uncordon tasks saw at /sys/fs/cgroup since the last look."""
    return node.sh("touch /root/steps; cat /root/steps; rm /root/steps").split()


def test_check_mode_announces_the_change_and_the_reboot_and_does_neither(node, move):
    assert node.cgroup_mode == "hybrid"
    before = boot_id(node), boot_files(node)
    run = move(CONSENT, check=True, diff=True)
    assert (run.rc, run.changed) == (0, 2)
    assert "+next boot: cgroup v2" in run.output
    assert (boot_id(node), boot_files(node)) == before
    assert steps(node) == []


def test_without_consent_every_run_reports_a_pending_reboot(node, move):
    before = boot_id(node)
    for changed in (1, 0):
        run = move(HOOKS)
        assert (run.rc, run.changed) == (0, changed)
        assert "cgroup mode hybrid, reboot pending" in run.output
    assert (boot_id(node), steps(node)) == (before, [])


def test_a_failed_drain_stops_the_reboot(node, move):
    before = boot_id(node)
    assert move({**CONSENT, "failing_step": 1}, arguments=["--tags=cgroup_v2"]).rc == 2
    assert (boot_id(node), steps(node)) == (before, ["tmpfs"])


def test_consent_reboots_into_v2_and_the_next_run_finishes_a_failed_uncordon(node, move):
    assert move({**CONSENT, "failing_step": 2}).rc == 2
    assert steps(node) == ["tmpfs", "cgroup2fs"]
    before = boot_id(node)
    run = move(CONSENT)
    assert run.rc == 0
    assert "cgroup mode v2." in run.output
    assert (boot_id(node), steps(node)) == (before, ["cgroup2fs"])


def test_a_node_on_v2_is_left_alone(node, move):
    before = boot_id(node)
    run = move(CONSENT)
    assert (run.rc, run.changed) == (0, 0)
    assert (boot_id(node), steps(node)) == (before, [])


def test_absent_goes_back_and_keeps_the_settings_of_others(node, move):
    run = move({"cgroup_v2_state": "absent"})
    assert (run.rc, run.changed) == (0, 1)
    assert "cgroup mode v2, reboot pending" in run.output

    run = move({"cgroup_v2_state": "absent", **CONSENT})
    assert run.rc == 0
    assert "cgroup mode hybrid." in run.output
    assert steps(node) == ["cgroup2fs", "tmpfs"]
    command_line = node.sh("cat /proc/cmdline")
    assert command_line.endswith(" systemd.unified_cgroup_hierarchy=false")
    arguments = [word for word in command_line.split() if "cgroup" in word]
    assert arguments == ["systemd.unified_cgroup_hierarchy=0", "systemd.unified_cgroup_hierarchy=false"]
    assert node.sh("find /etc/default/grub.d /var/lib /run -maxdepth 1 -name '*cgroup-v2*'") == ""
