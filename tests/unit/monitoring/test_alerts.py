"""The alerts on pods. record_run.py made real_run.json."""

import json
from pathlib import Path

import yaml
from test_metrics import SHIPPED, promtool

RUN = json.loads(Path(__file__).with_name("real_run.json").read_text())
POD = {"instance": "node-1", "job": "node"}


def check(folder, series, **checks):
    """A value of `series` every 30 s."""
    inputs = [
        {
            "series": name.replace("{", '{instance="node-1",job="node",', 1),
            "values": " ".join(map(str, values)),
        }
        for name, values in series.items()
    ]
    case = {"interval": "30s", "input_series": inputs, **checks}
    document = {"rule_files": [str(SHIPPED / "alerts.yml")], "evaluation_interval": "1m", "tests": [case]}
    (folder / "case.yml").write_text(yaml.safe_dump(document))
    promtool("test", "rules", folder / "case.yml")


def firing(alert, at, namespaces):
    return {
        "expr": f'count by (pod_namespace) (ALERTS{{alertname="{alert}",alertstate="firing"}})',
        "eval_time": at,
        "exp_samples": [{"labels": f'{{pod_namespace="{each}"}}', "value": 1} for each in namespaces],
    }


def test_on_a_real_kernel_starved_pods_fire_and_helped_ones_do_not(tmp_path):
    """The run of two minutes is played ten times over."""
    series = {
        name: ["stale" if value is None else value for value in values] * 10
        for name, values in RUN["series"].items()
        if name.startswith("cpuburst_container_starved")
    }
    # The alert knows nothing of latency, so that can be its judge.
    slowdowns = {
        name: ms / RUN["p95_ms"][name.split("-")[0] + "-no-limit"] for name, ms in RUN["p95_ms"].items()
    }
    starved = ["runaway-burst", "runaway-top-ups", *(name for name in slowdowns if slowdowns[name] > 3)]
    assert {"spikes-no-rule", "spikes-capped"} <= set(starved)
    assert {"singles-burst", "spikes-raises", "spikes-top-ups"}.isdisjoint(starved)
    checks = [
        firing("CpuburstContainerStarved", "9m", []),
        firing("CpuburstContainerStarved", "19m", starved),
    ]
    check(tmp_path, series, promql_expr_test=checks)


def test_a_starved_container_is_one_alert_with_the_remedy_for_its_commonest_cause(tmp_path):
    labels = 'pod_namespace="shop",pod_name="web",container_name="app"'
    series = {
        f'cpuburst_container_starved{{{labels},cause="cap",remedy="Raise the cap"}}': [0.5, 0.5, "stale"] * 10
        + ["stale"] * 20,
        f'cpuburst_container_starved{{{labels},cause="node_busy",remedy="Move"}}': ["stale", "stale", 0.5]
        * 10
        + ["stale"] * 20,
    }
    alert = {
        "exp_labels": POD
        | {"pod_namespace": "shop", "pod_name": "web", "container_name": "app", "severity": "warning"},
        "exp_annotations": {
            "summary": "Throttling has starved app in shop/web of CPU for 10 of the last 15 minutes",
            "description": "Raise the cap. The cause is cap.",
        },
    }
    cases = [("11m", [alert]), ("21m", [])]
    check(
        tmp_path,
        series,
        alert_rule_test=[
            {"alertname": "CpuburstContainerStarved", "eval_time": at, "exp_alerts": alerts}
            for at, alerts in cases
        ],
    )


def neighbourhood(lent_cpus):
    rates = {
        'cpuburst_pod_cpu_wait_seconds_total{pod_namespace="shop",pod_name="web"}': 0.2,
        'cpuburst_pod_cpu_wait_seconds_total{pod_namespace="calm",pod_name="web"}': 0.01,
        'cpuburst_pod_cpu_wait_seconds_total{pod_namespace="batch",pod_name="hog"}': 0.5,
        'cpuburst_pod_borrowed_cpu_seconds_total{pod_namespace="shop",pod_name="web"}': 0.01,
        'cpuburst_pod_borrowed_cpu_seconds_total{pod_namespace="batch",pod_name="hog"}': lent_cpus,
        'cpuburst_namespace_borrowed_cpu_seconds_total{pod_namespace="batch"}': lent_cpus,
    }
    return {name: [f"0+{30 * rate}x60"] for name, rate in rates.items()}


def test_a_pod_that_waits_fires_only_while_its_node_lends_to_others(tmp_path):
    alert = {
        "exp_labels": POD | {"pod_namespace": "shop", "pod_name": "web", "severity": "info"},
        "exp_annotations": {
            "summary": "shop/web waits for a CPU 20% of the time, while node-1 lends CPU to other pods",
            "description": "batch/hog borrows most, 1.5 CPUs. Raise the waiting pod's CPU request,"
            " or lower the borrowers' max_quota or the policy's sustained_ceiling.",
        },
    }
    for lent_cpus, alerts in [(1.5, [alert]), (0.05, [])]:
        case = {"alertname": "CpuburstNeighbourWaiting", "eval_time": "20m", "exp_alerts": alerts}
        check(tmp_path, neighbourhood(lent_cpus), alert_rule_test=[case])
