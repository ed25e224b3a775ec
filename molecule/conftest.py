"""Fixtures for all scenarios. docs/development/lab.md describes them."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator
from functools import cache

import pytest
from lab.cluster import Cluster
from lab.errors import LabError
from lab.node import Node, inventory_hosts
from lab.playbook import Playbook
from lab.target import Target

TARGET = Target.from_environment()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    try:
        hosts = inventory_hosts(TARGET)
    except LabError as error:
        pytest.fail(str(error), pytrace=False)
    if "node" in metafunc.fixturenames:
        metafunc.parametrize("node", hosts, indirect=True, scope="session")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    left_out = [item for item in items if _is_for_other_nodes(item)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def _is_for_other_nodes(item: pytest.Item) -> bool:
    if only_on := item.get_closest_marker("only_on"):
        return set(only_on.args).isdisjoint(inventory_hosts(TARGET))
    # Emulated time is dear, so what cannot depend on the cgroup version runs on v2 alone.
    return bool(item.get_closest_marker("v2_is_enough")) and not _has_cgroup_v2()


@cache
def _has_cgroup_v2() -> bool:
    return any(Node(name, TARGET).cgroup_mode == "v2" for name in inventory_hosts(TARGET))


@pytest.fixture(scope="session")
def nodes() -> dict[str, Node]:
    """Every host of the inventory, by name."""
    return {name: Node(name, TARGET) for name in inventory_hosts(TARGET)}


@pytest.fixture(scope="session")
def node(request: pytest.FixtureRequest, nodes: dict[str, Node]) -> Node:
    """Each host in turn."""
    return nodes[request.param]


@pytest.fixture
def cluster(node: Node) -> Iterator[Cluster]:
    """Its pods are removed after the test."""
    cluster = Cluster(node, TARGET)
    yield cluster
    cluster.remove_pods()


@pytest.fixture(scope="module")
def module_cluster(node: Node) -> Iterator[Cluster]:
    """Its pods are removed after the module, so that tests can share them."""
    cluster = Cluster(node, TARGET)
    yield cluster
    cluster.remove_pods()


@pytest.fixture(scope="session")
def playbook() -> Playbook:
    return Playbook(TARGET)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Show the journal with each failure."""
    report = yield
    if report.failed:
        since = f"--since=-{time.time() - call.start + 10:.0f}s"
        for name in inventory_hosts(TARGET):
            for title, selection in (("cpuburst", "-u 'cpuburst*' -n 60"), ("whole", "-n 40")):
                try:
                    text = Node(name, TARGET).run(f"journalctl --no-pager {since} {selection}").stdout
                except (AssertionError, RuntimeError) as error:
                    text = f"cannot read it: {error}"
                report.sections.append((f"{title} journal of {name}", text))
    return report
