import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from cpuburst import VERSION
from cpuburst.reconcile import undo
from cpuburst.report import metrics
from cpuburst.report import status as report
from cpuburst.report.causes import CAUSES, IN_GENERAL
from lab.binaries import packaged_program
from lab.expectations import parse_metrics

SHIPPED = Path(__file__).parents[3] / "monitoring"
DOC = SHIPPED.parent / "docs" / "operating.md"
PANELS = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]


def filled_in(query):
    return query.replace("$__range", "1d").replace("$instance", ".*").replace("$namespace", "default")


def promtool(*arguments, stdin=""):
    command = [packaged_program("prometheus", "promtool"), *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def exported(rig, succeeded=True):
    metrics.export_metrics(rig.process(), succeeded)
    return Path(rig.paths.metrics).read_text()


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
    seen = parse_metrics(exported(rig))
    assert (seen['containers{reason="matched"}'], seen['containers{reason="no_rule"}']) == (1, 1)
    assert seen['pod_periods_total{pod_namespace="prod",pod_name="web"}'] == 2
    assert seen['pod_throttled_periods_total{pod_namespace="prod",pod_name="web"}'] == 1
    assert (seen['mode{mode="enforce"}'], seen['mode{mode="disabled"}'], seen["policy_valid"]) == (1, 0, 1)


def of(seen, pod):
    """The pod's series, without the labels that name it."""
    names = rf'pod_namespace="\w+",pod_name="{pod}",?'
    return {
        re.sub(names, "", name).replace("{}", ""): value
        for name, value in seen.items()
        if re.search(names, name)
    }


def test_a_developer_sees_what_a_pod_gets_and_why_it_is_throttled(each_rig):
    rig = each_rig
    rig.set_policy({"name": 'a "rule"\\', "match": {"pods": "web"}, "burst": "50%", "max_quota": "200%"})
    web, other = rig.add_pod("web"), rig.add_pod("other")
    rig.apply()
    exported(rig)
    rig.run(30)
    rig.kernel.account(web["app"].cgroup, 40_000, throttled=True)
    rig.kernel.account(other.cgroup, 40_000, throttled=True)
    text = exported(rig)
    promtool("check", "metrics", stdin=text)
    assert {
        r'container_info{container_name="app",rule="a \"rule\"\\",reason="matched"}': 1,
        'container_limit_cpus{container_name="app"}': 0.4,
        'container_burst_seconds{container_name="app"}': 0.02,
        'container_max_quota_cpus{container_name="app"}': 0.8,
        'container_periods_total{container_name="app"}': 1,
        'container_throttled_periods_total{container_name="app"}': 1,
        'container_throttled{container_name="app",cause="agent_not_running"}': 1,
        "pod_burst_seconds": 0.02,
        "pod_throttled_periods_total": 0,
    }.items() <= of(parse_metrics(text), "web").items()
    assert {
        'container_info{container_name="app",reason="no_rule"}': 1,
        'container_throttled_periods_total{container_name="app"}': 0,
        'container_throttled{container_name="app",cause="no_rule"}': 1,
        "pod_throttled_periods_total": 1,
    }.items() <= of(parse_metrics(text), "other").items()


def test_a_cause_outlasts_passes_in_quick_succession_but_not_the_throttling(rig, web):
    def has_cause(seconds_later):
        rig.run(seconds_later)
        return "cause=" in exported(rig)

    rig.kernel.account(web.cgroup, 40_000, throttled=True)
    assert not has_cause(0)
    rig.kernel.account(web.cgroup, 40_000, throttled=True)
    assert [has_cause(seconds) for seconds in (30, 0, 1, 1, 30)] == [True, True, True, True, False]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{}",
        "[[1, {}], [31, {}]]",  # As 0.2.0 wrote it.
        '[[[1, {"a": ["x", 1, 1, 1, 1]}, {}, {}]], {}]',
        '[[], {"a": "x"}]',
        "[[[1e9, {}, {}, {}]], {}]",
    ],
)
def test_damaged_readings_stop_no_export(rig, web, text):
    rig.write("run/cpuburst/readings.json", text)
    assert "container_info{" in exported(rig)


def test_the_brake_on_lending_shows(rig, web):
    assert parse_metrics(exported(rig))["lending_disabled"] == 0
    undo.disable_lending(rig.process())
    assert parse_metrics(exported(rig))["lending_disabled"] == 1


def test_the_release_and_a_dead_agent_show(rig, web):
    assert parse_metrics(exported(rig))["agent_expected"] == 0
    rig.write("etc/systemd/system/cpuburst-agent.service", "")
    seen = parse_metrics(exported(rig))
    assert (seen["agent_expected"], seen["agent_running"], seen["nri_expected"]) == (1, 0, 0)
    assert seen[f'build_info{{version="{VERSION}"}}'] == 1


@pytest.mark.parametrize(
    ("state", "expected", "connected"),
    [
        ("connected", 1, 1),
        ("deferred", 1, 0),
        ("disconnected", 1, 0),
        ("off", 0, 0),
        ("containerd-too-old", 0, 0),
    ],
)
def test_an_agent_that_should_be_on_nri_shows(rig, web, monkeypatch, state, expected, connected):
    monkeypatch.setattr(report, "agent_status", lambda _: {"running": True, "nri": state, "nri_detail": ""})
    seen = parse_metrics(exported(rig))
    assert (seen["nri_expected"], seen["nri_connected"]) == (expected, connected)
    assert seen.get('findings{code="nri_deferred"}') == (1 if state == "deferred" else None)


def scrape(rig, times, meanwhile=lambda: None):
    """Every 30 s, of which only the last is played."""
    scrapes = []
    for _ in range(times):
        meanwhile()
        scrapes.append(parse_metrics(exported(rig)))
        rig.now += 29
        rig.run(1)
    return scrapes


def evaluate(scrapes, checks, folder):
    series = [
        {"series": f"cpuburst_{name}", "values": " ".join(str(each.get(name, "_")) for each in scrapes)}
        for name in {name for each in scrapes for name in each}
    ]
    case = {"interval": "30s", "input_series": series, "promql_expr_test": checks}
    (folder / "case.yml").write_text(yaml.safe_dump({"evaluation_interval": "1m", "tests": [case]}))
    promtool("test", "rules", folder / "case.yml")


def test_the_dashboard_charges_back_pods_that_are_long_gone(rig, tmp_path):
    """All borrowing is over before Prometheus first sees the pods."""
    rig.set_policy({"max_quota": "300%", "quota_budget": "20s"})
    job, web = rig.add_pod("job", namespace="batch"), rig.add_pod("web", {"init": 400, "app": 400})
    rig.start_agent()
    rig.run(1.5)
    borrowers = [job["app"], web["init"], web["app"]]
    rig.demand.update({each.id: 2 for each in borrowers})
    rig.run(25)
    by_job, *by_web = (rig.used_us[each.id] / 1e6 - 25 * 0.4 for each in borrowers)
    assert by_job > 15
    rig.demand.clear()
    rig.run(1.1)
    rig.remove_pod(job)
    rig.stop(web, "init")
    rig.apply()
    scrapes = scrape(rig, 26)
    assert not any("batch" in name for name in scrapes[-1])

    def expect(title, number, values):
        query = next(panel for panel in PANELS if panel["title"] == title)["targets"][number]["expr"]
        # increase() extends a series by half a scrape, and these have 20 or more.
        wanted = [
            {"labels": labels, "value": round(value * (1 + 0.5 / 20))} for labels, value in values.items()
        ]
        return {"expr": filled_in(query), "eval_time": "23h", "exp_samples": wanted}

    batch, default = '{pod_namespace="batch"}', '{pod_namespace="default"}'
    checks = [
        expect("Chargeback by namespace", 0, {batch: by_job, default: sum(by_web)}),
        expect("Chargeback by namespace", 1, {batch: 5, default: 10}),
        expect(
            "Pods that borrowed most",
            0,
            {
                '{pod_namespace="batch",pod_name="job"}': by_job,
                '{pod_namespace="default",pod_name="web"}': sum(by_web),
            },
        ),
    ]
    evaluate(scrapes, checks, tmp_path)


def starve(rig, container):
    rig.kernel.stall(container.cgroup, 0)
    rig.kernel.account(container.cgroup, 0, throttled=True, throttled_us=20_000_000)


def test_every_panel_on_lending_and_namespaces_shows_a_refused_borrower(rig, tmp_path):
    rig.set_policy({"max_quota": "300%"}, namespace_caps=[{"namespaces": "*", "cpus": 0.2}])
    app = rig.add_pod("web")["app"]
    rig.demand[app.id] = 2
    rig.start_agent()
    rig.run(2)
    first = next(number for number, panel in enumerate(PANELS) if panel["type"] == "row")
    queries = [target["expr"] for panel in PANELS[first:] for target in panel.get("targets", ())]
    assert len(queries) > 10
    found = [{"labels": "{}", "value": 1}]
    checks = [
        {"expr": f"group({filled_in(query)})", "eval_time": "3m", "exp_samples": found} for query in queries
    ]
    evaluate(scrape(rig, 7, lambda: starve(rig, app)), checks, tmp_path)


def test_raised_quotas_and_failing_writes_are_counted(rig, web):
    rig.set_policy({"match": {"pods": "web"}, "max_quota": "300%"})
    rig.start_agent()
    rig.demand[web["app"].id] = 1
    rig.run(3)
    assert parse_metrics(exported(rig))["raised_quotas"] == 1
    rig.kill_agent()

    def refuse(target):
        if target == web["app"].cgroup:
            raise OSError(22, "Invalid argument")

    rig.before_write = refuse
    rig.apply()
    assert parse_metrics(exported(rig))["write_failures"] == 1


def test_with_the_runtime_down_counts_are_absent_and_success_is_not_renewed(rig, web):
    rig.cri.stop()
    seen = parse_metrics(exported(rig, succeeded=False))
    assert (seen["last_success_timestamp_seconds"], seen["policy_valid"]) == (0, 1)
    assert not any(name.startswith(("containers", "write_failures")) for name in seen)


def test_a_hostile_name_stays_one_label(rig, web):
    rig.add_pod('x"} 1\ncpuburst_forged{a="\\', namespace="prod")
    rig.apply()
    text = exported(rig)
    promtool("check", "metrics", stdin=text)
    assert not any(name.startswith("forged") for name in parse_metrics(text))


def test_control_characters_in_a_rule_s_name_are_spelled_out(rig, web):
    rig.set_policy({"name": "a\x1b[2J\r\x00"})
    assert r'rule="a\\x1b[2J\\r\\x00"' in exported(rig)


def test_an_unlimited_loan_has_no_made_up_bound(rig, web):
    rig.set_policy({"max_quota": "unlimited"})
    text = exported(rig)
    promtool("check", "metrics", stdin=text)
    assert of(parse_metrics(text), "web")['container_max_quota_cpus{container_name="app"}'] == float("inf")


@pytest.mark.parametrize(
    ("level", "used_s", "throttled_s", "share"),
    [("app", 3, 3, 0.5), ("pod", 3, 3, 0.5), ("app", 9, 2, None), ("app", 0.1, 1, None)],
    ids=["starved", "by its pod's quota", "a small part of its time", "nearly idle"],
)
def test_only_the_container_that_throttling_costs_much_is_starved(rig, level, used_s, throttled_s, share):
    rig.set_policy({"name": "all", "burst": "50%"})
    pod = rig.add_pod("web", {"app": 400, "proxy": 400})
    rig.apply()
    exported(rig)
    rig.now += 30
    for name, owner in (("app", pod["app"]), ("pod", pod)):
        rig.kernel.account(owner.cgroup, int(used_s * 1e6), name == level, throttled_us=throttled_s * 10**6)
    seen = {
        name: value for name, value in of(parse_metrics(exported(rig)), "web").items() if "starved" in name
    }
    labels = 'container_name="app",cause="burst_too_small",remedy="Raise burst to 100% in the rule all"'
    assert seen == ({f"container_starved{{{labels}}}": share} if share else {})


def test_ended_pods_give_up_their_loan_series_to_those_that_run(rig, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_PODS", 2)
    rig.set_policy({"max_quota": "200%"})
    rig.start_agent(nri=True)
    for name in ("first", "second", "third", "web"):
        pod = rig.add_pod(name, namespace=name)
        rig.run(1.5)
        if name != "web":
            rig.remove_pod(pod)
    seen = parse_metrics(exported(rig))
    for metric in ("pod_loan_cpus", "namespace_borrowed"):
        assert {name.split('"')[1] for name in seen if name.startswith(metric)} == {"web", "third"}


def test_series_are_bounded(rig, web, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_PODS", 3)
    for number in range(5):
        rig.add_pod(f"more-{number}", namespace="prod")
    rig.apply()
    seen = parse_metrics(exported(rig))
    assert len([name for name in seen if name.startswith("pod_periods_total")]) == 3
    assert (seen["pods_omitted"], of(seen, "other")) == (4, {})


def test_a_node_over_every_limit_has_the_series_that_the_manual_says(rig, monkeypatch):
    rig.set_policy({"max_quota": "200%"})
    pods = [rig.add_pod("huge", {f"c{number}": 100 for number in range(8)}, namespace="a")]
    pods += [rig.add_pod("web", namespace=namespace) for namespace in "bcd"]
    rig.start_agent()
    containers = [container for pod in pods for container in pod.running]
    for container in containers:
        starve(rig, container)
    exported(rig)
    rig.run(2)
    for container in containers:
        starve(rig, container)
    for pod in pods:
        rig.kernel.account(pod.cgroup, 10_000, throttled=True)
    counts = []
    for most in (2, 3):
        monkeypatch.setattr(metrics, "MAX_PODS", most)
        counts.append(len(seen := parse_metrics(exported(rig))))
    assert [seen[f"{kind}_omitted"] for kind in ("pods", "containers", "borrowers")] == [1, 5, 2]
    assert len([name for name in seen if name.startswith("container_info") and '"web"' in name]) == 2
    monkeypatch.undo()
    most_series = counts[1] + (counts[1] - counts[0]) * (metrics.MAX_PODS - 3)
    assert f"fewer than {round(most_series + 50, -2):,} series" in DOC.read_text()


def test_the_dashboard_explains_each_cause_as_why_does():
    panel = next(panel for panel in PANELS if panel["title"].startswith("Throttled in the last"))
    shown = panel["fieldConfig"]["overrides"][0]["properties"][0]["value"][0]["options"]
    assert {cause: mapping["text"] for cause, mapping in shown.items()} == {
        cause: "{}. {}.".format(*texts).format(**IN_GENERAL)
        for cause, texts in CAUSES.items()
        if cause not in ("not_throttled", "not_measured")
    }


def test_alerts_fire_when_they_should_and_not_before():
    promtool("test", "rules", Path(__file__).with_name("alert_cases.yml"))


def test_the_dashboards_queries_parse(tmp_path):
    queries = [filled_in(target["expr"]) for panel in PANELS for target in panel.get("targets", ())]
    assert len(queries) > 10
    rules = [{"record": f"query:n{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_alerts_dashboard_and_manual_name_the_metrics_that_exist(rig, web):
    names = set(re.findall(r"^# TYPE cpuburst_(\w+)", exported(rig), re.MULTILINE))
    manual = DOC.read_text().partition("## Monitoring")[2]
    for text in ((SHIPPED / "alerts.yml").read_text(), (SHIPPED / "dashboard.json").read_text(), manual):
        used = set(re.findall(r"cpuburst_(\w+)\b(?!\.\*)", text))
        assert used and used <= names
