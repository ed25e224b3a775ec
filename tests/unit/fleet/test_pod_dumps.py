"""Files of pods, as the controller reads them."""

import json
import tracemalloc

import pytest
import yaml
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.errors import BadInput
from ansible_collections.cpuburst.node.plugins.plugin_utils.pod_dump import read_pod_dump
from hypothesis import given
from hypothesis import strategies as st
from policy.policy_samples import manifest, seeded

LABELS = {"canary": "true", "shard": "010", "empty": "", "word": "null"}
A, B = (
    manifest() | {"metadata": {"name": name, "uid": name, "labels": LABELS, "annotations": None}}
    for name in "ab"
)


def listed(*pods):
    return {"apiVersion": "v1", "items": list(pods), "kind": "List"}


def as_json(*pods):
    return json.dumps(listed(*pods), indent=4) + "\n"


def as_yaml(*pods):
    """Both pods share their labels, so this has an alias."""
    return yaml.safe_dump(listed(*pods))


@pytest.fixture
def read(tmp_path):
    def run(text, encoding="utf-8"):
        (tmp_path / "pods").write_bytes(text.encode(encoding))
        return read_pod_dump(str(tmp_path / "pods"))

    return run


FORMS = {
    "two JSON lists": as_json(A) + as_json() + as_json(B),
    "lists that overlap": as_json(A) + as_json(A, B),
    "lists joined with their marks": as_json(A) + "\ufeff" + as_json(B),
    "a pod a line": f"{json.dumps(A)}\n{json.dumps(B)}",
    "a bare array": json.dumps([A, B]),
    "a bare YAML list": yaml.safe_dump([A, B]),
    "what k8s_info registers": json.dumps({"changed": False, "api_found": True, "resources": [A, B]}),
    "k8s_info in a loop": json.dumps({"results": [{"item": "x", "resources": [each]} for each in (A, B)]}),
    "YAML": as_yaml(A, B),
    "YAML documents": f"---\n{as_yaml(A)}---\n# Nothing.\n---\n{yaml.safe_dump(B)}",
    "YAML appended": as_yaml(A) + as_yaml(B),
    "YAML joined with its marks": as_yaml(A) + "\ufeff" + as_yaml(B),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pods(read, form, encoding):
    clean = read(as_json(A, B))
    assert [(pod.name, pod.labels) for pod in clean.pods] == [("a", LABELS), ("b", LABELS)]
    assert read(FORMS[form].replace("\n", "\r\n"), encoding) == clean


def test_a_manifest_as_people_type_it(read):
    (pod,) = read(
        "metadata:\n  name: 2026-01-02\n  annotations:\n  labels: {version: 1.10, sign: =}\n"
        "spec:\n  containers:\n  - &a {name: a, resources: {limits: {cpu: .5}}}\n  - {name: b, <<: *a}\n"
    ).pods
    assert (pod.name, pod.labels) == ("2026-01-02", {"version": "1.10", "sign": "="})
    assert [(each.name, each.limit_us) for each in pod.containers] == [("a", 50_000), ("b", 50_000)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "pods: is empty"),
        ("NAME  READY  STATUS\nweb   1/1    Running\n", "pods: is not the output of `kubectl get pods"),
        (as_json(A) + as_json(B)[:40], "not JSON"),
        (as_json(A) + "7", "pods: document 2: is not the output"),
        ("items:\n\t- a", "pods: line 2, column 1: not YAML"),
        ("items:\n\t- b", "line 2 is indented with a tab"),
        ("kind:\xa0List\nitems: []", "line 1 has a no-break space"),
        ("```yaml\nitems: []\n```", "line 1 is a Markdown fence"),
        ("items: *gone", "has no anchor"),
        ("metadata: {name: {{ name }}}", "has a key that is not text"),
        (
            "kind: Deployment\nmetadata: {name: web}\nspec: {}",
            "default/web is left out: deployment.spec.template.spec.containers: is missing",
        ),
        ("kind: Service\nspec: {}", "has no pod and no workload, only other kinds such as 'Service'"),
        ("kind: Kustomization\nresources: [a.yml]", "only other kinds such as 'Kustomization'"),
        ("- {metadata: {name: a}, spec: {node_name: b}}", "has the keys of Python's client"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_the_cause(read, text, message):
    with pytest.raises(BadInput) as caught:
        read(text)
    assert message in str(caught.value)


def test_a_small_dump_takes_little_memory(read):
    tracemalloc.start()
    try:
        read(as_json(A))
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_a_file_over_the_limit_is_refused(tmp_path):
    with open(tmp_path / "pods", "wb") as file:
        file.truncate(3 << 30)
    with pytest.raises(BadInput, match="is larger than the limit of 2048 MiB"):
        read_pod_dump(str(tmp_path / "pods"))


@seeded
@given(
    st.sampled_from(sorted(FORMS)),
    st.integers(0, 600),
    st.integers(0, 30),
    st.text("{}[]:-&*<\n \0a", max_size=4),
)
def test_any_damage_to_a_dump(read, form, at, cut, inserted):
    try:
        dump = read(FORMS[form][:at] + inserted + FORMS[form][at + cut :])
    except BadInput as error:
        assert error.cause.isprintable()
    else:
        assert all(pod.containers for pod in dump.pods) and "".join(dump.unreadable).isprintable()
