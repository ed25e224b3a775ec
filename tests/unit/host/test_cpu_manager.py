import json

import pytest
from cpuburst.node.kubelet import state_files
from cpuburst.node.observer import Observer
from cpuburst.node.settings import Settings
from cpuburst.util.files import write_atomically
from cpuburst.util.paths import NodePaths

STATIC = {
    "policyName": "static",
    "defaultCpuSet": "0,4-6",
    "entries": {"uid-a": {"app": "1-2", "side": "7"}, "uid-b": {"app": "3"}},
}


@pytest.fixture
def observer(tmp_path):
    return Observer(NodePaths(str(tmp_path)), Settings(kubelet_root="/data/kubelet"))


def save(observer, state):
    write_atomically(observer.paths.at("/data/kubelet/cpu_manager_state"), json.dumps(state).encode())


@pytest.mark.parametrize("state", [STATIC, {"data": json.dumps(STATIC), "dataChecksum": 1}])
def test_the_static_policy_splits_the_cpus(observer, state):
    save(observer, state)
    assert observer.cpu_manager_file.read().shared == {0, 4, 5, 6}
    assert observer.cpu_manager_file.read().owners == {("uid-a", "app"), ("uid-a", "side"), ("uid-b", "app")}


@pytest.mark.parametrize(
    "state",
    [
        {"policyName": "none", "defaultCpuSet": ""},
        {"policyName": "static", "defaultCpuSet": ""},
        {"policyName": "static", "defaultCpuSet": "all"},
        {"policyName": "static"},
        [],
    ],
)
def test_otherwise_all_cpus_are_shared(observer, state):
    assert observer.cpu_manager_file.read() is None
    save(observer, state)
    assert observer.cpu_manager_file.read() is None


def test_an_empty_pool_is_not_a_missing_manager(observer):
    save(observer, STATIC | {"defaultCpuSet": ""})
    assert observer.cpu_manager_file.read().shared == frozenset()


def test_the_file_is_read_only_when_kubelet_has_replaced_it(observer, monkeypatch):
    reads, read_text = [], state_files.read_text
    monkeypatch.setattr(state_files, "read_text", lambda path: reads.append(path) or read_text(path))
    for cpus, shared in (("0-1", {0, 1}), ("0", {0})):
        save(observer, {"policyName": "static", "defaultCpuSet": cpus})
        assert [observer.cpu_manager_file.read().shared for _ in range(3)] == [shared] * 3
    assert len(reads) == 2
