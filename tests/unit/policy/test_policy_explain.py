import json

import pytest
from cpuburst.base.errors import BadInput
from cpuburst.base.units import millicores
from cpuburst.cli.main import main
from cpuburst.status.explain import parse_pods
from hypothesis import given
from hypothesis import strategies as st
from policy_samples import JSON_VALUES, one_rule, places, replaced, seeded


def container(name="app", **resources):
    return {"name": name, "resources": resources}


def manifest(*containers, **spec):
    return {
        "kind": "Pod",
        "metadata": {"name": "web", "namespace": "prod", "labels": {"app": "web"}, "annotations": {"a": "b"}},
        "spec": {"containers": list(containers) or [container(limits={"cpu": "400m"})], **spec},
    }


@pytest.fixture
def explain(tmp_path, capsys):
    def run(pods, *flags):
        (tmp_path / "policy.json").write_text(json.dumps(one_rule(burst="50%")))
        (tmp_path / "pods.json").write_text(json.dumps(pods))
        files = [f"--policy={tmp_path}/policy.json", f"--pods={tmp_path}/pods.json", f"--root={tmp_path}"]
        return main(["explain", *files, *flags]), capsys.readouterr().out

    return run


def test_every_container_gets_a_row(explain):
    items = [
        manifest(container(limits={"cpu": 2}), container("bare"), initContainers=[container("init")]),
        manifest(container("inherits"), resources={"limits": {"cpu": "1"}}),
        manifest(container("tiny", limits={"cpu": "1m"})),
        manifest(runtimeClassName="gvisor"),
    ]
    code, output = explain({"items": items}, "--json")
    rows = json.loads(output)["containers"]
    assert code == 0
    assert [(row["container"], row["limit_us"], row["wanted_burst_us"], row["reason"]) for row in rows] == [
        ("init", None, None, "no_limit"),
        ("app", 200_000, 100_000, "matched"),
        ("bare", None, None, "no_limit"),
        ("inherits", 100_000, 50_000, "matched"),
        ("tiny", 1_000, 500, "matched"),
        ("app", 40_000, None, "sandboxed_runtime"),
    ]


def test_a_pods_text_cannot_steer_the_terminal(explain):
    code, output = explain(manifest(container("a\x1b[2J\nb\ud800")))
    assert code == 0
    assert "a\\x1b[2J\\nb\\ud800" in output


def test_an_empty_cluster(explain):
    assert explain({"items": []}) == (0, "No containers.\n")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([manifest()], "is not the output of `kubectl get pods -o json`"),
        ({"items": [manifest() | {"kind": "Deployment"}]}, "items[0].kind: is 'Deployment'"),
        ({"items": [{"spec": {}}]}, "items[0].spec.containers: is missing"),
        (manifest() | {"metadata": {}}, "pod.metadata.name: is missing"),
        (manifest(container(limits={"cpu": "1 core"})), "limits.cpu: '1 core' is not a CPU quantity"),
    ],
)
def test_other_documents_are_refused(explain, document, message):
    code, output = explain(document, "--json")
    assert code == 2
    assert message in json.loads(output)["error"]


@pytest.mark.parametrize(
    ("resources", "qos"),
    [
        ({}, "BestEffort"),
        ({"limits": {"cpu": "1"}}, "Burstable"),
        ({"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "1000m"}}, "Guaranteed"),
        ({"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "900m"}}, "Burstable"),
    ],
)
def test_the_class_of_a_manifest_without_a_status(resources, qos):
    assert parse_pods(manifest(container(**resources)))[0].qos == qos


@pytest.mark.parametrize(
    ("quantity", "milli"),
    [
        ("250m", 250),
        ("1.5", 1500),
        (0.1, 100),
        (".5", 500),
        ("1e-1", 100),
        ("1500u", 2),
        ("-1", None),
        ("m", None),
    ],
)
def test_cpu_quantities(quantity, milli):
    assert millicores(quantity) == milli


PODS = {"items": [manifest(container(limits={"cpu": "1"}, requests={"memory": "1Gi"}), nodeName="n")]}


@seeded
@given(st.sampled_from(list(places(PODS))), JSON_VALUES)
def test_any_value_in_any_place_of_a_pod_list(path, value):
    try:
        assert all(each.containers for each in parse_pods(replaced(PODS, path, value)))
    except BadInput as error:
        assert error.cause.isprintable()
