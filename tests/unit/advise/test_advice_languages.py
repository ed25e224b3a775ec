import os
import random

import pytest
from cpuburst.node.host import container_processes
from cpuburst.node.host.container_processes import Processes, ProcessReader
from cpuburst.util.paths import NodePaths
from fake_processes import add_process, go_program
from fakes.node import FakeNode

AUTOMAXPROCS = "path\tx\ndep\tgo.uber.org/automaxprocs\tv1.6.0\n"


@pytest.fixture
def fake(tmp_path):
    return FakeNode(tmp_path)


def describe(fake, container, reader=None):
    reader = reader or ProcessReader(NodePaths(str(fake.root)))
    return reader.describe([str(fake.kernel.mount / container.cgroup)])


@pytest.mark.parametrize(
    ("process", "language"),
    [
        ({"program": "java"}, "jvm"),
        ({"program": "jsvc", "threads": ["GC Thread#0", "VM Thread"]}, "jvm"),
        ({"program": "dotnet"}, "dotnet"),
        ({"program": "Shop.Api", "threads": [".NET Finalizer"]}, "dotnet"),
        ({"program": "node", "name": "a) R 1 (b"}, "nodejs"),
        ({"program": "node_exporter", "content": go_program("go1.24.9")}, "go"),
        ({"content": go_program("go1.25rc1")}, "go-1.25"),
        ({"content": go_program("go1.101.0")}, "go-1.25"),
        ({"content": go_program(modules="build\tDefaultGODEBUG=containermaxprocs=0,x=1\n")}, "go"),
        ({"content": go_program("go1.22.0", AUTOMAXPROCS)}, "go-automaxprocs"),
        ({"content": go_program("go1.26.0", AUTOMAXPROCS)}, "go-automaxprocs"),
        ({"program": "nginx", "content": b"\x7fELF\x02\x01"}, None),
    ],
)
def test_the_busiest_process_gives_the_language_and_the_oldest_the_age(fake, process, language):
    container = fake.add_pod("web")["app"]
    add_process(fake, container, "tini", age_s=90, used_s=0, content=go_program("go1.21.0"))
    add_process(fake, container, age_s=80, used_s=7, **process)
    assert describe(fake, container) == Processes(90, language)


def test_names_still_tell_where_the_program_may_not_be_seen(fake):
    container = fake.add_pod("web")["app"]
    (add_process(fake, container, "java") / "exe").unlink()
    assert describe(fake, container).language == "jvm"


def test_a_container_without_processes_has_no_age(fake):
    container = fake.add_pod("web")["app"]
    (add_process(fake, container) / "stat").unlink()
    assert describe(fake, container) == Processes(None, None)


def test_a_program_that_never_opens_is_waited_for_once(fake, monkeypatch):
    monkeypatch.setattr(container_processes, "_PROGRAM_TIMEOUT_S", 0.01)
    stuck, other = fake.add_pod("stuck")["app"], fake.add_pod("other")["app"]
    program = add_process(fake, stuck, age_s=5) / "app"
    add_process(fake, other, content=go_program())
    program.unlink()
    os.mkfifo(program)
    reader = ProcessReader(NodePaths(str(fake.root)))
    assert describe(fake, stuck, reader) == Processes(5, None)
    assert describe(fake, other, reader).language is None
    program.write_bytes(b"")


def test_a_damaged_program_costs_a_few_bounded_reads(tmp_path, monkeypatch):
    sizes, pread, chance, found = [], os.pread, random.Random(0), set()
    monkeypatch.setattr(os, "pread", lambda file, size, at: sizes.append(size) or pread(file, size, at))
    for _attempt in range(500):
        data = bytearray(go_program())
        for _byte in range(4):
            data[chance.randrange(6, len(data))] = chance.choice([0, 1, 127, 255])
        (tmp_path / "app").write_bytes(data[: chance.choice([len(data), chance.randrange(len(data))])])
        with open(tmp_path / "app", "rb") as file:
            found.add(container_processes.go_language(file.fileno()))
    assert found == {None, "go", "go-1.25"}
    assert len(sizes) <= 4 * 500
    assert max(sizes) == 256 << 10


def test_a_real_process(tmp_path):
    (tmp_path / "cgroup.procs").write_text(f"{os.getpid()}\n")
    found = ProcessReader(NodePaths()).describe([str(tmp_path)])
    assert found.age_s > 0
    assert found.language is None
