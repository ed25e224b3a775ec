import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from cpuburst.status import metrics
from lab.binaries import packaged_program

SHIPPED = Path(__file__).parents[3] / "monitoring"
DOC = SHIPPED.parent / "docs" / "monitoring.md"


def promtool(*arguments, stdin=""):
    command = [packaged_program("prometheus", "promtool"), *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def exported(rig, succeeded=True):
    metrics.export_metrics(rig.process(), succeeded)
    return Path(rig.paths.metrics).read_text()


def samples(text):
    lines = (line.removeprefix("cpuburst_").rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    return {name: float(value) for name, value in lines}


@pytest.fixture
def web(rig):
    rig.set_policy({"match": {"namespaces": "prod"}})
    rig.add_pod("other")
    pod = rig.add_pod("web", namespace="prod")
    rig.apply()
    return pod


def test_outcomes_and_pod_level_throttling(rig, web):
    rig.kernel.account(web.cgroup, 40_000, throttled=True)
    rig.kernel.account(web.cgroup, 10_000)
    seen = samples(exported(rig))
    assert (seen['containers{reason="matched"}'], seen['containers{reason="no_rule"}']) == (1, 1)
    assert seen['pod_periods_total{pod_namespace="prod",pod_name="web"}'] == 2
    assert seen['pod_throttled_periods_total{pod_namespace="prod",pod_name="web"}'] == 1
    assert not any("other" in name for name in seen)
    assert (seen['mode{mode="enforce"}'], seen['mode{mode="disabled"}'], seen["policy_valid"]) == (1, 0, 1)


def test_raised_quotas_and_failing_writes_are_counted(rig, web):
    rig.set_policy({"match": {"pods": "web"}, "max_quota": "300%"})
    rig.start_agent()
    rig.demand[web["app"].id] = 1
    rig.run(3)
    assert samples(exported(rig))["raised_quotas"] == 1
    rig.kill_agent()

    def refuse(target):
        if target == web["app"].cgroup:
            raise OSError(22, "Invalid argument")

    rig.before_write = refuse
    rig.apply()
    assert samples(exported(rig))["write_failures"] == 1


def test_with_the_runtime_down_counts_are_absent_and_success_is_not_renewed(rig, web):
    rig.cri.stop()
    seen = samples(exported(rig, succeeded=False))
    assert (seen["last_success_timestamp_seconds"], seen["policy_valid"]) == (0, 1)
    assert not any(name.startswith(("containers", "write_failures")) for name in seen)


def test_a_hostile_name_stays_one_label(rig, web):
    rig.add_pod('x"} 1\ncpuburst_forged{a="\\', namespace="prod")
    rig.apply()
    text = exported(rig)
    promtool("check", "metrics", stdin=text)
    assert not any(name.startswith("forged") for name in samples(text))


def test_series_are_bounded(rig, web, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_PODS", 3)
    for number in range(5):
        rig.add_pod(f"more-{number}", namespace="prod")
    rig.apply()
    seen = samples(exported(rig))
    assert len([name for name in seen if name.startswith("pod_periods_total")]) == 3
    assert seen["pods_omitted"] == 3


def test_alerts_fire_when_they_should_and_not_before():
    promtool("test", "rules", Path(__file__).with_name("alert_cases.yml"))


def test_the_dashboards_queries_parse(tmp_path):
    panels = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(queries) > 10
    rules = [{"record": f"query:n{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_alerts_dashboard_and_manual_name_the_metrics_that_exist(rig, web):
    names = set(re.findall(r"^# TYPE cpuburst_(\w+)", exported(rig), re.MULTILINE))
    for file in ("alerts.yml", "dashboard.json"):
        used = set(re.findall(r"cpuburst_(\w+)", (SHIPPED / file).read_text()))
        assert used and used <= names
    assert [name for name in names if f"`{name}`" not in DOC.read_text()] == []
