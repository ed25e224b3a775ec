from pathlib import Path

import pytest
from lab.cluster import Cluster
from lab.expectations import wait_for_burst
from lab.target import Target


@pytest.fixture
def site(playbook):
    return lambda variables=None, **options: playbook(
        Path(__file__).with_name("converge.yml"), variables, **options
    )


@pytest.fixture(scope="session")
def web(node):
    cluster = Cluster(node, Target.from_environment())
    pod = cluster.pod("web", namespace="prod", limit="400m", command=["workload", "serve"])
    wait_for_burst(pod, 40_000)
    yield pod
    cluster.remove_pods()
