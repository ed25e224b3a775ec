"""Short ways to write pods, policies and arbitrary documents."""

from cpuburst.policy.decide import decide
from cpuburst.policy.parse import parse_policy
from cpuburst.policy.pods import Container, Pod
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3),
    max_leaves=5,
)


def pod(name="web-1", namespace="prod", labels=None, annotations=None, qos="Burstable", containers=None):
    containers = containers or [Container("app", limit_us=100_000, period_us=100_000)]
    return Pod("uid", namespace, name, labels or {}, annotations or {}, qos=qos, containers=tuple(containers))


def decision(document, **fields):
    """For the first container of such a pod."""
    return decide(parse_policy(document), pod(**fields))[0]


def one_rule(**fields):
    return {"rules": [{"name": "only", "match": "all", **fields}]}


def container(name="app", **resources):
    return {"name": name, "resources": resources}


def manifest(*containers, **spec):
    return {
        "kind": "Pod",
        "metadata": {"name": "web", "namespace": "prod", "labels": {"app": "web"}, "annotations": {"a": "b"}},
        "spec": {"containers": list(containers) or [container(limits={"cpu": "400m"})], **spec},
    }


def places(document, path=()):
    """The path of every value in a document."""
    yield path
    if isinstance(document, (dict, list)):
        for key in document if isinstance(document, dict) else range(len(document)):
            yield from places(document[key], (*path, key))


def replaced(document, path, value):
    if not path:
        return value
    copy = document.copy()
    copy[path[0]] = replaced(document[path[0]], path[1:], value)
    return copy
