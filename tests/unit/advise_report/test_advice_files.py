import json
from html.parser import HTMLParser

import pytest
from advice_samples import BadInput, job, page, row, run_of, steps

HOSTILE = "</pre></svg>\"'><script>alert(1)</script><img src=x onerror=alert(1)>{{ 7 * 7 }}"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _value in attributes)

    def handle_data(self, data):
        self.text += data


def settings(output, baseline="", duration="30s", excluded=("kube-system",)):
    return job.check_settings(duration, str(output), str(baseline), list(excluded))


def write(output, *rows, baseline=""):
    return job.write_report(settings(output, baseline), {"node-1": steps(*rows)})


def test_nothing_from_a_pod_becomes_markup():
    def rendered(text):
        fields = {"labels": {text: text}, "annotations": {f"cpuburst/{text}": text}}
        rows = [
            row(text + kind, kind, namespace=text, container=text, **fields) for kind in ("burst", "idle")
        ]
        return Page(page.render_page(run_of(*rows)).encode().decode())

    harmless, hostile = rendered("web"), rendered(HOSTILE + "\u202e\ud800")
    assert (hostile.tags, hostile.attributes) == (harmless.tags, harmless.attributes)
    assert not hostile.tags & {"script", "img", "link"}
    assert f"cpuburst/{HOSTILE}\\u202e" in hostile.text


def test_before_and_after(tmp_path):
    write(tmp_path / "before", row("web", "limit"), row("gone"))
    run = write(tmp_path / "after", row("web", "calm"), row("new"), baseline=tmp_path / "before")
    assert json.loads((tmp_path / "after/advice.json").read_text()) == run
    assert [(each["name"], each["before"] and each["before"]["verdict"]) for each in run["workloads"]] == [
        ("new", None),
        ("web", "limit"),
    ]
    assert [each["name"] for each in run["baseline"]["not_seen_again"]] == ["gone"]
    text = Page((tmp_path / "after/report.html").read_text()).text
    assert "Before100.0%" in text
    assert "After0.0%" in text


def test_a_large_fleet_gives_a_page_of_bounded_length(monkeypatch):
    monkeypatch.setattr(page, "MOST_CARDS", 2)
    monkeypatch.setattr(page, "MOST_ROWS", 3)
    html = page.render_page(run_of(*(row(f"p{n}") for n in range(9))))
    assert html.count("<article") == 2
    assert "4 more are in advice.json" in html


def test_hosts_that_fail_are_listed(tmp_path):
    hosts = {
        "up": steps(row("web")),
        "down": [{"unreachable": True, "msg": "no route"}, {"skipped": True}],
        "broken": [{"path": "/run/x"}, {"failed": True, "msg": "no runtime"}],
    }
    lines = job.summary(job.write_report(settings(tmp_path), hosts), settings(tmp_path))
    assert {"down: unreachable: no route", "broken: failed: no runtime"} < set(lines)
    assert (
        "Not sampled, so their workloads may be missing: down, broken"
        in (tmp_path / job.POLICY_FILE).read_text()
    )


def test_no_policy_is_written_without_a_sample(tmp_path):
    with pytest.raises(BadInput, match="no node could be sampled: down: unreachable"):
        job.write_report(settings(tmp_path), {"down": [{"unreachable": True, "msg": "no route"}]})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda run: "", "is empty"),
        (lambda run: run["policy_yaml"], "line 1, column 1: not JSON"),
        (lambda run: json.dumps(run)[:500], "not JSON"),
        (lambda run: "[]", "is not from cpuburst.node.advise"),
        (lambda run: json.dumps(run | {"format_version": 2}), "format_version: is 2"),
        (lambda run: json.dumps(run | {"workloads": None}), "workloads: must be a list"),
        (lambda run: json.dumps(run | {"workloads": run["workloads"] * 2}), "repeats"),
        (lambda run: json.dumps(run).replace('"throttled_share": 0.2', '"throttled_share": NaN'), "0 to 1"),
        (lambda run: json.dumps(run).replace('"peak_millicores": [', '"peak_millicores": [1,'), "timeline"),
    ],
)
def test_a_bad_baseline_is_refused_before_sampling(tmp_path, spoil, message):
    (tmp_path / "old.json").write_text(spoil(run_of(row("web"))))
    with pytest.raises(BadInput, match=f"cpuburst_advise_baseline: .*old.json: .*{message}"):
        settings(tmp_path / "new", tmp_path / "old.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_saved_on_windows_is_read(tmp_path, encoding):
    (tmp_path / "old.json").write_text(json.dumps(run_of(row("web")), indent=2), encoding, newline="\r\n")
    assert (
        write(tmp_path, row("web"), baseline=tmp_path / "old.json")["workloads"][0]["before"]["name"] == "web"
    )


def test_bad_settings_name_their_variable(tmp_path):
    write(tmp_path, row("web"))
    with pytest.raises(BadInput, match="cpuburst_advise_output: would overwrite the baseline"):
        settings(tmp_path, tmp_path)
    with pytest.raises(BadInput, match=r"cpuburst_advise_output: .* is not a folder"):
        settings(tmp_path / "advice.json/below")
    with pytest.raises(BadInput, match="cpuburst_advise_duration"):
        settings(tmp_path, duration="8d")
    with pytest.raises(BadInput, match="cpuburst_advise_exclude_namespaces"):
        settings(tmp_path, excluded=["Kube System"])


def test_a_filtered_run_says_so_and_misses_nothing_outside_its_filter(tmp_path):
    write(tmp_path / "before", row("web"), row("gone"), row("api", namespace="pay"))
    given = job.check_settings("30s", str(tmp_path / "after"), str(tmp_path / "before"), [], "shop")
    run = job.write_report(given, {"node-1": steps(row("web"))})
    assert [each["name"] for each in run["baseline"]["not_seen_again"]] == ["gone"]
    assert "Only namespace shop was sampled" in run["policy_yaml"]


def test_a_filter_that_matches_nothing_writes_no_policy(tmp_path):
    with pytest.raises(BadInput, match="cpuburst_pod: 'web' is not NAMESPACE/NAME"):
        job.check_settings("30s", str(tmp_path), "", [], pod="web")
    given = job.check_settings("30s", str(tmp_path), "", [], pod="shop/web")
    with pytest.raises(BadInput, match="cpuburst_pod: no container of pod shop/web ran"):
        job.write_report(given, {"node-1": steps()})
    assert not list(tmp_path.iterdir())


def test_the_page_shows_a_slow_start():
    start = {"startup_quota_percent": 400, "startup_s": 90, "start_throttled_s": 40, "start_length_s": 50}
    text = Page(
        page.render_page(run_of(row("web", "calm", verdict="startup", reason="slow_start", **start)))
    ).text
    assert "1needs a start-up boost" in text
    assert "boost its start, startup_quota 400% for 90s" in text
    assert "Throttled for 40 s of its first 50 s" in text
