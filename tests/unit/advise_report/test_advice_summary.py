"""Lower limits across a fleet, and what the page and the terminal say first."""

from pathlib import Path

import pytest
import yaml
from advice_samples import BadInput, build_run, job, page, row, steps
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.vars.host_group_vars import VarsModule
from cpuburst.policy.decide import decide
from cpuburst.policy.pods import Container, Pod
from test_advice_files import Page, settings, write
from test_advice_policy import deployment, policy_of

HOUR, DAY = 3600, 86_400


def replica(name, suffix, kind="quiet", seen=(0, DAY), **fields):
    pod, labels = deployment(name, suffix=suffix * 5)
    return (
        row(pod, kind, labels)
        | {"seen": [list(seen)], "limit_millicores": 2000, "request_millicores": 1000}
        | fields
    )


def fleet(*rows):
    return {f"node-{n}": steps(each, seen=[[0, DAY]]) for n, each in enumerate(rows)}


def test_the_fleet_frees_the_requests_of_the_replicas_that_run_now(tmp_path):
    hosts = fleet(
        replica("web", "a", running=2),
        replica("web", "b", running=0, replay_with_loans_millicores=400),
        replica("api", "a", request_millicores=50),
    )
    run = job.write_report(settings(tmp_path), hosts)
    found = {
        each["name"]: (each["enough_limit_millicores"], each["freed_millicores"]) for each in run["workloads"]
    }
    assert (found, run["freed_millicores"]) == ({"web": (400, 1200), "api": (100, 0)}, 1200)
    headline = "2 workloads can have a lower limit, which would free 1.2 CPUs of requests."
    lines = job.summary(run, settings(tmp_path))
    assert lines[0] == headline
    assert "shop/Deployment/web/app: lower the limit to 400m; that frees 1.2 CPUs" in lines
    assert headline in Page(page.render_page(run)).text


@pytest.mark.parametrize(("limit", "percent"), [(2000, 100), (100, 2000)])
def test_the_rule_gives_back_the_old_limit_and_nothing_before_that(limit, percent):
    name, labels = deployment("web")
    pod = Pod("uid", "shop", name, labels, {}, containers=(Container("app", "id", limit * 100, 100_000),))
    policy = policy_of(build_run(fleet(replica("web", "a")), ["kube-system"]))
    lending = decide(policy, pod)[0].lending
    assert (lending.max_quota_percent, lending.startup_quota_percent, policy.warnings) == (
        percent,
        percent,
        (),
    )


@pytest.mark.parametrize(
    ("spans", "is_enough"),
    [([(0, 23 * HOUR)] * 2, False), ([(0, 13 * HOUR), (12 * HOUR, DAY)], True), ([(0, 1800)], False)],
)
def test_a_day_is_one_on_the_clock_however_many_replicas_ran(spans, is_enough):
    run = build_run(fleet(*(replica("web", "ab"[n], seen=span) for n, span in enumerate(spans))), [])
    (web,) = run["workloads"]
    assert [bool(web[key]) for key in ("enough_limit_millicores", "can_lower_limit", "rule")] == [
        is_enough
    ] * 3


def test_no_lower_limit_without_its_rule_or_with_a_throttled_replica():
    dns, web = replica("dns", "a", namespace="kube-system"), replica("web", "a")
    run = build_run(fleet(dns, web, replica("web", "b", "burst")), ["kube-system"])
    assert not any(each["can_lower_limit"] for each in run["workloads"])
    assert run["freed_millicores"] == 0


def test_an_unlimited_quota_is_kept_as_that():
    run = build_run(fleet(row("web", "calm", wants_burst=True, max_quota_percent=10**9)), [])
    assert "max_quota: unlimited" in run["policy_yaml"]


@pytest.mark.parametrize(
    "baseline", sorted(Path(__file__).parent.glob("released/*.json")), ids=lambda path: path.stem
)
def test_the_gain_over_a_released_baseline_opens_the_page_and_the_terminal(tmp_path, baseline):
    run = write(tmp_path, row("web", "calm"), row("idle", "idle"), baseline=baseline)
    gain = "1 of 1 throttled workload is fixed, and its share of throttled periods fell from 42.0% to 0.0%."
    assert job.summary(run, settings(tmp_path))[0] == gain
    assert f'</h1>\n<p class="box headline fine">{gain}</p>' in (tmp_path / "report.html").read_text()


def test_a_loss_is_not_called_a_gain(tmp_path):
    write(tmp_path / "before", row("web", "burst"), row("api", "calm"))
    run = write(tmp_path, row("web", "limit"), row("api", "burst"), baseline=tmp_path / "before")
    assert job.summary(run, settings(tmp_path))[0].endswith(
        "rose from 20.0% to 100.0%; 1 other now needs help."
    )
    assert "headline fine" not in (tmp_path / "report.html").read_text()


def test_the_terminal_has_the_caveats(tmp_path):
    hosts = {
        "calm": steps(
            row("young", "limit", may_be_starting=True), replica("web", "a", "scaling"), warnings=["late"]
        ),
        # Its replica needs nothing now, but shares the rule.
        "full": steps(replica("web", "b", seen=(0, 30)), too_busy_for="all"),
    }
    text = "\n".join(job.summary(job.write_report(settings(tmp_path), hosts), settings(tmp_path)))
    assert "may still be starting" in text
    assert "too busy to lend, above node_ceiling or node_threshold: full." in text
    assert "Warning: calm: late" in text


def test_the_replay_is_never_said_to_leave_more_than_there_was():
    text = Page(page.render_page(build_run(fleet(row("web", "scaling")), []))).text
    assert "burst alone would not be enough" in text
    assert "leaves" not in text


@pytest.mark.parametrize("place", ["all.yml", "all/settings.yml"])
def test_following_the_instructions_reaches_the_hosts(tmp_path, place):
    run = write(tmp_path / "out", row("web"))
    assert (
        "group_vars/all.yml beside your inventory, or into a file in group_vars/all/"
        in job.summary(run, settings(tmp_path))[-1]
    )
    file = tmp_path / "group_vars" / place
    file.parent.mkdir(parents=True)
    file.write_text("---\nansible_user: ops\n" + (tmp_path / "out/burst_policy.yml").read_text())
    loader, plugin = DataLoader(), VarsModule()
    plugin._basedir = str(tmp_path)
    found = plugin.get_vars(
        loader, str(tmp_path), [InventoryManager(loader, parse=False).groups["all"]], cache=False
    )
    assert found == {"ansible_user": "ops", **yaml.safe_load(run["policy_yaml"])}


@pytest.mark.parametrize(
    ("other", "is_complete"),
    [
        ([{"has_sample": False, "msg": "none"}], True),
        ([{"unreachable": True, "msg": "no route"}], False),
        (steps(row("api"), is_finished=False, only=["shop", ""]), False),
    ],
)
def test_samples_go_only_when_collecting_again_could_add_nothing(tmp_path, other, is_complete):
    given = settings(tmp_path) | {"action": "collect"}
    run = job.write_report(given, {"a": steps(row("web"), only=["shop", ""]), "b": other})
    assert job.is_complete(run) == is_complete
    assert ("The samples stay on the nodes" in job.summary(run, given)[-1]) != is_complete
    assert run["filter"] == "namespace shop"


def test_the_duration_picks_the_action(tmp_path):
    assert [settings(tmp_path, duration=each)["action"] for each in ("30m", "31m", "7d")] == [
        "sample",
        "start",
        "start",
    ]
    for action in ("sample", "colect"):
        with pytest.raises(BadInput, match="cpuburst_advise_action"):
            job.check_settings("2h", str(tmp_path), "", [], action=action)
