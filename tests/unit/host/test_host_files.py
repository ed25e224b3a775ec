import base64
import json

import pytest
from cpuburst.node.host.cpu import CpuTimes, read_cpu_times
from cpuburst.node.kubelet.state_files import Allocation, AllocationFile
from cpuburst.node.settings import Settings, load_settings, settings_or_defaults
from cpuburst.util.errors import BadInput
from cpuburst.util.files import read_input, write_atomically
from cpuburst.util.paths import NodePaths
from fakes.protos import _messages


def checkpoint(data, **more):
    return json.dumps({"data": json.dumps(data), "checksum": 1, **more})


def with_limit(cpu):
    return checkpoint({"entries": {"u": {"ContainerResources": {"app": {"limits": {"cpu": cpu}}}}}})


@pytest.fixture
def parse_allocations(tmp_path):
    def read(text):
        (tmp_path / "allocated_pods_state").write_text(text)
        return AllocationFile(str(tmp_path)).read()

    return read


def test_allocations(parse_allocations):
    entries = {
        "a": {"ContainerResources": {"app": {"limits": {"cpu": "1500m"}}, "bare": {}}},
        "b": {"ContainerResources": None, "PodLevelResources": {"limits": {"cpu": "2"}}},
    }
    assert parse_allocations(checkpoint({"entries": entries})) == {
        "a": Allocation({"app": 1500, "bare": None}, None),
        "b": Allocation({}, 2000),
    }


def test_the_fields_that_1_35_and_later_add_to_an_entry(parse_allocations):
    entry = {
        "ContainerResources": {"app": {"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "1m"}}},
        "PodLevelResources": None,
        "EmptyDirVolumeLimits": {"cache": "64Mi"},
    }
    assert parse_allocations(checkpoint({"entries": {"a": entry}})) == {"a": Allocation({"app": 1000}, None)}


def pod_list(*pods):
    """Field numbers are those of kubernetes/api. A map is a list of pairs on the wire."""
    core = _messages(
        "core",
        Quantity="string text 1",
        Pair="string key 1, Quantity value 2",
        Resources="repeated Pair limits 1, repeated Pair requests 2",
        Container="string name 1, string image 2, Resources resources 8",
        Spec="repeated Container containers 2, repeated Container init 20, repeated Container ephemeral 34,"
        " Resources resources 40",
        Metadata="string name 1, string uid 5",
        Pod="Metadata metadata 1, Spec spec 2",
        PodList="Metadata metadata 1, repeated Pod items 2",
    )
    return base64.b64encode(core.PodList(metadata={}, items=pods).SerializeToString()).decode()


def resources(**limits):
    pairs = [{"key": key, "value": {"text": text}} for key, text in limits.items()]
    return {"limits": pairs, "requests": [{"key": "cpu", "value": {"text": "1m"}}]}


@pytest.mark.parametrize("for_a_downgrade", [{}, {"entries": {"b": {"ContainerResources": {"app": {}}}}}])
def test_version_2_holds_whole_pods(parse_allocations, for_a_downgrade):
    first = {
        "containers": [{"name": "app", "image": "x", "resources": resources(cpu="1500m", memory="1Gi")}],
        "init": [{"name": "setup", "resources": resources(cpu="2")}],
        "ephemeral": [{"name": "debug"}],
    }
    second = {"containers": [{"name": "app"}], "resources": resources(cpu="2")}
    pods = pod_list({"metadata": {"uid": "a"}, "spec": first}, {"metadata": {"uid": "b"}, "spec": second})
    assert parse_allocations(checkpoint({"podList": pods} | for_a_downgrade, version="v2")) == {
        "a": Allocation({"app": 1500, "setup": 2000}, None),
        "b": Allocation({"app": None}, 2000),
    }
    assert parse_allocations(checkpoint({"podList": pod_list()}, version="v2")) == {}


@pytest.mark.parametrize("data", [{}, {"entries": None}, {"entries": {}}])
def test_a_kubelet_without_pods_has_a_usable_file(parse_allocations, data):
    assert parse_allocations(checkpoint(data)) == {}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        with_limit("1")[:-9],
        with_limit("lots"),
        json.dumps({"data": {"entries": {}}}),
        checkpoint({"allocationEntries": {"u": {"app": {}}}}),
        checkpoint({"entries": {"u": {"app": {}}}}),
        checkpoint({"entries": ["u"]}),
        checkpoint({"entries": {}}, version="v3"),
        checkpoint({"podList": "Ev8="}, version="v2"),
        checkpoint({"podList": {"items": []}}, version="v2"),
    ],
)
def test_an_unknown_shape_counts_as_no_file(parse_allocations, text):
    assert parse_allocations(text) is None


def test_a_container_named_after_another_pod_is_not_taken_for_it(tmp_path):
    entries = {
        "a": {"ContainerResources": {"b": {"limits": {"cpu": "9"}}}},
        "b": {"ContainerResources": {"app": {"limits": {"cpu": "300m"}}}},
        "c": {"PodLevelResources": {"limits": {"cpu": "2"}}, "ContainerResources": None},
    }
    (tmp_path / "allocated_pods_state").write_text(json.dumps({"data": json.dumps({"entries": entries})}))
    allocations = AllocationFile(str(tmp_path)).read()
    assert allocations == {"a": ({"b": 9000}, None), "b": ({"app": 300}, None), "c": ({}, 2000)}


def test_a_replaced_allocation_file_is_read_again(tmp_path):
    file = AllocationFile(str(tmp_path))
    assert file.read() is None
    for milli in (800, 200):
        write_atomically(file.path, with_limit(f"{milli}m").encode())
        assert file.read()["u"].containers == {"app": milli}


def test_cpu_times_count_neither_idle_nor_waiting_nor_guests_twice(tmp_path):
    paths = NodePaths(str(tmp_path))
    assert read_cpu_times(paths) is None
    write_atomically(paths.at("/proc/stat"), b"cpu  1 2 4 8 16 32 64 128 256 512\ncpu0 0\ncpu1 0\nintr 0\n")
    assert read_cpu_times(paths) == CpuTimes(busy=231, total=255, cpus=2)


def test_settings_of_a_newer_release_are_ignored(tmp_path):
    paths = NodePaths(str(tmp_path))
    write_atomically(paths.settings, b'{"kubelet_root": "/data", "of_the_future": "x"}')
    assert load_settings(paths) == Settings(kubelet_root="/data")


@pytest.mark.parametrize("data", [b"", b"[]", b'{"nri_socket": 1}', b'{"runtime_endpoint": "tcp://x"}'])
def test_broken_settings_name_the_remedy_and_do_not_stop_an_undo(tmp_path, data):
    paths = NodePaths(str(tmp_path))
    write_atomically(paths.settings, data)
    with pytest.raises(BadInput, match="run the burst role"):
        load_settings(paths)
    assert settings_or_defaults(paths) == Settings()


@pytest.mark.parametrize(
    ("name", "cause"), [("missing", "No such file"), (".", "Is a directory"), ("big", "1 MiB")]
)
def test_input_that_cannot_be_read(tmp_path, name, cause):
    (tmp_path / "big").write_bytes(bytes((1 << 20) + 1))
    with pytest.raises(BadInput, match=cause):
        read_input(str(tmp_path / name), 1 << 20)
