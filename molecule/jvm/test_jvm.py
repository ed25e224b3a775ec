"""A start-up boost gives a real JVM more CPU than its limit, and the JVM cannot tell."""

import pytest
from lab import jvm, jvm_start
from lab.cluster import Cluster
from lab.expectations import status_of, wait_for_nri
from lab.playbook import import_image
from lab.target import Target

LIMIT, LIMIT_CPUS, CPU_MAX = "500m", 0.5, "50000 100000"


@pytest.fixture(scope="module")
def cluster(node):
    target = Target.from_environment()
    import_image(target, jvm.image_file())
    wait_for_nri(node)
    cluster = Cluster(node, target)
    yield cluster
    cluster.remove_pods()


def started(cluster, name, **arguments):
    cluster.remove_pods()
    pod = jvm_start.create_pod(cluster, name, **arguments)
    start = jvm_start.watch(pod)
    print(start)
    return pod, start


@pytest.fixture(scope="module")
def limit_alone(cluster):
    return started(cluster, "limit-alone", limit=LIMIT)[1]


@pytest.fixture(scope="module")
def boosted(cluster):
    """The start, and what `status` says of its loan."""
    pod, start = started(cluster, "boosted", limit=LIMIT, labels={"runtime": "java"})
    return start, status_of(cluster.node, pod)["lending"]


def test_a_jvm_that_sees_more_cpus_reports_it(cluster, limit_alone):
    """Otherwise equal reports would prove nothing."""
    _pod, unlimited = started(cluster, "no-limit", limit=None)
    assert limit_alone.report["processors"] == 1 < unlimited.report["processors"]
    assert limit_alone.report["collectors"] != unlimited.report["collectors"]


def test_a_boosted_jvm_sizes_itself_as_with_the_limit_alone(limit_alone, boosted):
    start, _lending = boosted
    assert start.report == limit_alone.report
    assert start.cpu_max == limit_alone.cpu_max == {"pod": [CPU_MAX], "container": [CPU_MAX]}


def test_the_boost_delivers_cpu_and_status_accounts_for_it(limit_alone, boosted):
    start, lending = boosted
    assert limit_alone.cpus < 1.1 * LIMIT_CPUS
    # Burst alone would add one quota to the whole start. How much more there is to lend depends on the host.
    assert start.cpus > 1.3 * LIMIT_CPUS
    assert lending["borrowed_cpu_seconds"] > (start.cpu_seconds - LIMIT_CPUS * start.seconds) / 2
