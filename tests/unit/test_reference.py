"""The reference page is what the specs and the code say today."""

import re
from pathlib import Path

import pytest
import yaml
from cpuburst.report.metrics import export_metrics

from tools import reference


def test_the_page_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run `make reference`, and commit the page"


def test_a_code_without_a_description_is_named(monkeypatch):
    monkeypatch.setitem(reference.SENTENCES, "brand_new", "")
    with pytest.raises(reference.Outdated, match="describe brand_new under findings"):
        reference.page()


def test_the_metrics_and_labels_are_those_that_a_node_exports(rig):
    rig.set_policy({"match": "all"})
    rig.add_pod("web")
    rig.apply()
    export_metrics(rig.process(), True)
    text = Path(rig.paths.metrics).read_text()
    assert dict(re.findall(r"# HELP cpuburst_(\w+) (.*)", text)) == reference.metric_families()
    labels = yaml.safe_load(Path(reference.__file__).with_suffix(".yml").read_text())["metric_labels"]
    series = re.findall(r"^cpuburst_(\w+)(\{.*\})? ", text, re.MULTILINE)
    assert series
    for name, pairs in series:
        # A container that no annotation decides for lacks that label.
        assert {*re.findall(r'(\w+)="', pairs)} == {*reference.labels_of(name, labels)} - {"annotation"}, name


def test_an_alert_reads_as_a_sentence_without_its_templates():
    alerts = reference.page().partition("## Alerts")[2]
    assert "*remedy*. The cause is *cause*." in alerts
    assert "*pod_namespace*/*pod_name* borrows most, *value* CPUs." in alerts
    assert "{{" not in alerts
