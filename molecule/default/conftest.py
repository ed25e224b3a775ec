import pytest
from lab.cluster import Cluster
from lab.expectations import wait_for_burst, wait_for_nri
from lab.target import Target


@pytest.fixture(scope="session")
def web(node):
    wait_for_nri(node)
    cluster = Cluster(node, Target.from_environment())
    # No request, as the static CPU manager leaves pods one CPU, and a test needs all of it.
    pod = cluster.pod("web", namespace="prod", limit="400m", request="0")
    wait_for_burst(pod, 40_000)
    yield pod
    cluster.remove_pods()
