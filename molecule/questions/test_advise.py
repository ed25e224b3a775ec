"""One workload of each kind: the advice is right, and following it removes the throttling."""

import json

import pytest
import yaml
from browser import render
from lab.expectations import other_policy
from lab.waiting import wait_for

pytestmark = pytest.mark.v2_is_enough

NAMESPACE, TEMPLATE = "advice", "7c5ddbdf54"
HOSTILE = "</dd></svg>\"'><script>document.title='owned'</script><img src=x onerror=alert(1)>{{ 7 * 7 }}"
# Against 200m, which is 20 ms a period. No interval is a multiple of the period, so every phase occurs.
COMMANDS = {
    "short": "workload spike 29 730",
    "long": "workload spike 120 1530",
    "full": "workload spike 6 20",
    "idle": "workload",
}
LEFTOVERS = "ls -d /etc/cpuburst /var/lib/cpuburst* /run/cpuburst* /usr/local/bin/cpuburst ~/.ansible_async/*"


def advise(playbook, node, folder, **variables):
    settings = {"cpuburst_advise_duration": "20s", "cpuburst_advise_output": str(folder), **variables}
    result = playbook("cpuburst.node.advise", settings, limit=node.name)
    assert (result.rc, result.changed) == (0, 0)
    workloads = json.loads((folder / "advice.json").read_text())["workloads"]
    return {each["name"]: each for each in workloads if each["namespace"] == NAMESPACE}


@pytest.fixture(scope="module")
def pods(module_cluster):
    started = {
        name: module_cluster.pod(
            f"{name}-{TEMPLATE}-x2k9p",
            namespace=NAMESPACE,
            labels={"pod-template-hash": TEMPLATE},
            annotations={"cpuburst/note": HOSTILE},
            limit="200m",
            command=command.split(),
            wait=False,
        )
        for name, command in COMMANDS.items()
    }
    return {name: pod.wait_running() for name, pod in started.items()}


@pytest.fixture(scope="module")
def folder(node, tmp_path_factory):
    return tmp_path_factory.mktemp("advice")


@pytest.fixture(scope="module")
def before(playbook, node, pods, folder):
    found = node.run(LEFTOVERS).stdout
    assert "/etc/cpuburst" not in found
    workloads = advise(playbook, node, folder / "before")
    assert node.run(LEFTOVERS).stdout == found
    return workloads


@pytest.fixture(scope="module")
def after(playbook, node, pods, folder, before):
    millicores = before["full"]["suggested_limit_millicores"]
    pods["full"].resize(f"{millicores}m")
    variables = yaml.safe_load((folder / "before/burst_policy.yml").read_text())
    # An emulated guest is busy with itself.
    variables["burst_policy"] |= {"node_ceiling": "100%", "sustained_ceiling": "100%"}
    try:
        assert (
            playbook("cpuburst.node.site", variables | {"cpuburst_manage_nri": False}, limit=node.name).rc
            == 0
        )
        wait_for(
            pods["full"].cgroups, until=lambda now: now.container.quota == now.pod.quota == millicores * 100
        )
        wait_for(pods["long"].cgroups, until=lambda now: now.container.quota > 20_000)
        yield advise(playbook, node, folder / "after", cpuburst_advise_baseline=str(folder / "before"))
    finally:
        assert playbook("cpuburst.node.uninstall", {"cpuburst_hosts": node.name}).rc == 0


def test_the_advice_is_right_for_each_kind(before):
    assert {name: (each["verdict"], each["reason"]) for name, each in before.items()} == {
        "short": ("burst", "short_spikes"),
        "long": ("scaling", "long_spikes"),
        "full": ("limit", "saturated"),
        "idle": ("fine", "idle"),
    }
    assert {each["kind"] for each in before.values()} == {"Deployment"}
    assert {name for name, each in before.items() if each["rule"]} == {"short", "long"}


@pytest.mark.parametrize("name", ["short", "long", "full"])
def test_following_it_removes_the_throttling(after, name):
    now = after[name]
    assert now["throttled_share"] <= now["before"]["throttled_share"] / 5


def test_the_next_policy_keeps_what_helped(after):
    assert {name for name, each in after.items() if each["rule"]} >= {"short", "long"}
    assert after["long"]["max_quota_percent"] > 100


def test_a_browser_shows_the_charts_and_takes_a_hostile_annotation_for_text(after, folder):
    dom = render(folder / "after/report.html")
    assert dom.texts[0] == "CPU throttling advice"
    assert dom.texts.count(HOSTILE) >= 3
    assert not {tag for tag, _attributes in dom.elements} & {"script", "img", "link", "iframe"}
    assert not [
        name for _tag, attributes in dom.elements for name in attributes if name.startswith(("on", "src"))
    ]
    assert "Before and after" in dom.texts
    # Before and after, for each of the three that were throttled.
    assert (
        sum(attributes.get("class") == "use" and bool(attributes["d"]) for _tag, attributes in dom.elements)
        >= 6
    )


def lending(node, threshold, **rule):
    match = {"namespaces": NAMESPACE, "pods": "long-*"}
    return other_policy(node, {"rules": [{"match": match, **rule}], "node_threshold": threshold})


def test_a_busy_node_is_named_as_the_cause_and_a_slow_start_gets_a_boost(after, node, cluster):
    with lending(node, "10%", max_quota="150%"):
        cluster.pod("slow", namespace=NAMESPACE, limit="200m", command="timeout 10 workload burn; workload")
        rows = node.json(f"cpuburst advise --namespace {NAMESPACE} --duration 18s --json")["containers"]
    found = {row["pod"].partition("-")[0]: row for row in rows}
    assert (found["long"]["reason"], found["long"]["max_quota_percent"]) == ("node_busy", 150)
    assert (found["slow"]["verdict"], found["slow"]["reason"]) == ("startup", "slow_start")
    assert found["slow"]["startup_quota_percent"] >= 400


def test_top_ups_are_seen_and_kept_though_the_quota_does_not_move(after, node, pods):
    with lending(node, "100%", max_quota="1000%", lend_by="top-up"):
        command = f"cpuburst advise --pod {NAMESPACE}/long-{TEMPLATE}-x2k9p --duration 12s --json"
        (row,) = node.json(command)["containers"]
        assert pods["long"].cgroups().container.quota == 20_000
    assert (row["reason"], row["max_quota_percent"], row["lend_by"]) == ("helped", 1000, "top-up")
    assert max(row["timeline"]["peak_millicores"]) > 400


UNIT = "cpuburst-advise.service"
SAMPLE = "/var/lib/cpuburst-advise/sample.json"


def traces_of_a_sample(node):
    files = node.sh("find /etc/systemd /var/lib /run -maxdepth 3 -name 'cpuburst-advise*'")
    return files.split() + node.sh(f"systemctl list-units --all --state=loaded --no-legend {UNIT}").split()


def test_a_long_sample_goes_on_after_a_reboot_and_leaves_nothing(playbook, node, cluster, tmp_path):
    def run(**variables):
        names = {f"cpuburst_advise_{name}": value for name, value in variables.items()}
        names["cpuburst_namespace"] = "week"
        assert playbook("cpuburst.node.advise", names, limit=node.name).rc == 0

    cluster.pod("quiet", namespace="week", limit="2000m", command=["workload"])
    run(duration="7d")
    node.reboot()
    wait_for(lambda: node.sh(f"systemctl show --property=ActiveState --value {UNIT}"), until="active".__eq__)
    assert node.json(f"cat {SAMPLE}")["containers"], "it did not save at the shutdown"

    run(action="collect", output=str(tmp_path / "early"))
    (early,) = json.loads((tmp_path / "early/advice.json").read_text())["nodes"]
    assert (early["is_finished"], early["seconds"]) == (False, 7 * 86_400)
    assert traces_of_a_sample(node)
    run(action="cancel")
    assert traces_of_a_sample(node) == []

    run(action="start", duration="8s")
    wait_for(lambda: node.json(f"cat {SAMPLE}")["is_finished"])
    run(action="collect", output=str(tmp_path / "whole"))
    (quiet,) = json.loads((tmp_path / "whole/advice.json").read_text())["workloads"]
    assert (quiet["limit_millicores"], quiet["enough_limit_millicores"]) == (2000, None)
    assert quiet["request_millicores"] == 10
    assert traces_of_a_sample(node) == []
