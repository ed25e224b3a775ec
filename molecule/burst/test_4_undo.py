"""Every way back, with someone else's burst looking on."""

import pytest
from lab.expectations import Journal, bursts, other_policy, put_policy, stopped, unit_property, wait_for_burst

FOREIGN = {"pod": 0, "app": 7_000}


@pytest.fixture(scope="module")
def bystander(node, module_cluster):
    pod = module_cluster.pod("bystander", namespace="dev", limit="300m")
    node.sh(f"echo 7000 >{pod.cgroups().container.burst_file}")
    return pod


def test_removing_a_rule_puts_back_what_was_there(node, web, bystander):
    with other_policy(node, {"rules": [{"match": {"namespaces": "dev"}}]}):
        wait_for_burst(web, 0)
        wait_for_burst(bystander, 30_000)
    wait_for_burst(bystander, FOREIGN)
    with other_policy(node, {"rules": []}):
        wait_for_burst(web, 0)
        assert bursts(bystander.cgroups()) == FOREIGN
    wait_for_burst(web, 40_000)
    assert "burst set by someone else" in node.sh("cpuburst status")


def test_disable_needs_no_runtime_and_outlasts_a_playbook_run(node, web, bystander, site):
    journal = Journal(node)
    with stopped(node, "containerd"):
        refused = node.run("cpuburst apply")
        assert (refused.rc, "nothing was changed" in refused.stderr) == (1, True)
        assert bursts(web.cgroups()) == {"pod": 40_000, "app": 40_000}
        node.sh("cpuburst disable")
        assert bursts(web.cgroups()) == {"pod": 0, "app": 0}

    run = site(limit=node.name)
    assert (run.rc, run.changed) == (0, 0)
    assert f"{node.name}: disabled" in run.output
    assert bursts(web.cgroups()) == {"pod": 0, "app": 0}
    assert bursts(bystander.cgroups()) == FOREIGN
    node.sh("cpuburst enable")
    assert bursts(web.cgroups()) == {"pod": 40_000, "app": 40_000}
    assert set(journal.read().splitlines()) >= {
        "switched off by `cpuburst disable`",
        "prod/web/app: burst 40000 -> 0 us",
        "switched on by `cpuburst enable`",
        "prod/web/app: burst 0 -> 40000 us",
    }


def test_uninstall_needs_no_runtime_and_no_policy_and_works_twice(node, web, bystander, site, playbook):
    put_policy(node, "{broken")
    with stopped(node, "containerd"):
        first = playbook("cpuburst.node.uninstall", {"cpuburst_hosts": node.name})
        assert (first.rc, first.changed) == (0, 1)
        assert bursts(web.cgroups()) == {"pod": 0, "app": 0}
    assert bursts(bystander.cgroups()) == FOREIGN
    assert (
        node.sh("find /etc /run /usr/local /var/lib -xdev -name '*cpuburst*' -not -name '*workload*'") == ""
    )
    assert node.sh("systemctl list-units --all --plain --no-legend 'cpuburst*'") == ""
    assert node.sh("cat /proc/sys/fs/inotify/max_user_instances") == "128"

    second = site({"burst_state": "absent", "burst_policy": {"nonsense": 1}}, limit=node.name)
    assert (second.rc, second.changed) == (0, 0)


@pytest.mark.v2_is_enough
def test_check_mode_works_on_a_bare_node(node, web, site):
    run = site(check=True, diff=True, limit=node.name)
    assert (run.rc, run.changed) == (0, 1)
    assert "+prod/web/app: burst 40ms (rule prod)\n" in run.output
    assert unit_property(node, "cpuburst.path", "LoadState") == "not-found"
    assert node.sh("ls -d /etc/cpuburst /run/cpuburst /var/lib/cpuburst 2>/dev/null; true") == ""
