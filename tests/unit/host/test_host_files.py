import json

import pytest
from cpuburst.base.errors import BadInput
from cpuburst.base.files import read_input, write_atomically
from cpuburst.base.paths import NodePaths
from cpuburst.node.host.cpu import CpuTimes, read_cpu_times
from cpuburst.node.kubelet.allocation import Allocation, AllocationFile
from cpuburst.node.settings import Settings, load_settings, settings_or_defaults


def checkpoint(data):
    return json.dumps({"data": json.dumps(data), "checksum": 1})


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
