import json

import pytest
from cpuburst.cli import main
from cpuburst.policy.pod_dump import parse_pods
from cpuburst.util.errors import BadInput
from cpuburst.util.units import millicores
from hypothesis import given
from hypothesis import strategies as st
from policy_samples import JSON_VALUES, container, manifest, one_rule, places, replaced, seeded


@pytest.fixture
def explain(tmp_path, capsys):
    def run(pods, *flags):
        (tmp_path / "policy.json").write_text(json.dumps(one_rule(burst="50%")))
        (tmp_path / "pods.json").write_bytes(pods if isinstance(pods, bytes) else json.dumps(pods).encode())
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
        ({"pods": [manifest()]}, "is not the output of `kubectl get pods -o json`"),
        ({"items": [manifest() | {"kind": "Service"}]}, "only other kinds such as 'Service'"),
        (b"apiVersion: v1\nitems: []\n", "is YAML, which a node cannot read"),
        ("apiVersion: v1\r\n".encode("utf-16"), "is YAML, which a node cannot read"),
        (b'{"items": []}\n{"items": []}\n', "holds several JSON documents"),
        (b'{"items": []}{"items": []}', "holds several JSON documents"),
        (b'{"items": [\n{}\n{}]}', "not JSON"),
        (b'{"items": ["{{a}} {{b}}"', "not JSON"),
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
        ({"requests": {"cpu": "0"}}, "BestEffort"),
        ({"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"memory": "1024Mi"}}, "Guaranteed"),
        ({"limits": {"cpu": "1"}}, "Burstable"),
        ({"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "1000m"}}, "Guaranteed"),
        ({"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "900m"}}, "Burstable"),
    ],
)
def test_the_class_of_a_manifest_without_a_status(resources, qos):
    assert parse_pods([manifest(container(**resources))]).pods[0].qos == qos


@pytest.mark.parametrize(
    ("quantity", "milli"),
    [
        ("250m", 250),
        ("1.5", 1500),
        (0.1, 100),
        (".5", 500),
        ("1e-1", 100),
        ("1500u", 2),
        ("250Mi", 250 * 2**20 * 1000),
        ("300M", 300 * 10**9),
        ("0.5Ki", 512_000),
        ("1.G", 10**12),
        ("+2T", 2 * 10**15),
        ("0.000001P", 10**12),
        ("0.001E", 10**18),
        ("1E3", 10**6),
        ("25e-02", 250),
        ("0.0000000000001", 1),
        ("8Ei", 2**63 - 1),
        ("1e999", 2**63 - 1),
        ("1K", None),
        ("1mi", None),
        ("1e", None),
        ("-1", None),
        ("m", None),
    ],
)
def test_cpu_quantities(quantity, milli):
    assert millicores(quantity) == milli


def in_force(*statuses, **status):
    return {"status": {"containerStatuses": list(statuses), **status}}


@pytest.mark.parametrize(
    ("status", "limit_us"),
    [
        (in_force(container(limits={"cpu": "200m"})), 20_000),
        (in_force(container(requests={"cpu": "100m"})), None),
        (in_force({"name": "app"}), 40_000),
        (in_force(container("other", limits={"cpu": "200m"})), 40_000),
    ],
)
def test_a_pod_in_mid_resize_has_the_limit_that_is_in_force(explain, status, limit_us):
    (row,) = json.loads(explain(manifest() | status, "--json")[1])["containers"]
    assert row["limit_us"] == limit_us


def test_a_sidecars_status_counts_and_the_pods_own_does_not():
    pod = manifest(
        container("inherits"), initContainers=[container("mesh")], resources={"limits": {"cpu": 1}}
    )
    pod |= in_force(
        initContainerStatuses=[container("mesh", limits={"cpu": "300m"})], resources={"limits": {"cpu": 3}}
    )
    assert [each.limit_us for each in parse_pods([pod]).pods[0].containers] == [30_000, 100_000]


def test_a_pod_that_cannot_be_read_is_named_and_the_rest_go_on():
    broken = manifest(container(limits={"cpu": "1 core"})) | {"metadata": {"name": "b\n", "namespace": "x"}}
    dump = parse_pods([{"items": [broken, manifest(container(limits={"cpu": "250Mi"})), 7]}])
    assert [pod.name for pod in dump.pods] == ["web"]
    assert dump.unreadable == [
        "x/b\\n is left out: items[0].spec.containers[0].resources.limits.cpu: "
        "'1 core' is not a CPU quantity",
        "an item without a name is left out: items[2]: must be a map, not 7",
    ]


PODS = {
    "items": [
        manifest(container(limits={"cpu": "1"}, requests={"memory": "1Gi"}), nodeName="n")
        | in_force(container(limits={"cpu": "2"}))
    ]
}


@seeded
@given(st.sampled_from(list(places(PODS))), JSON_VALUES)
def test_any_value_in_any_place_of_a_pod_list(path, value):
    try:
        assert all(each.containers for each in parse_pods([replaced(PODS, path, value)]).pods)
    except BadInput as error:
        assert error.cause.isprintable()
