import json
import socket
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from cpuburst.node.runtime import grpc as our_grpc
from cpuburst.node.runtime.cri import Cri, Limit
from cpuburst.node.runtime.grpc import GrpcConnection
from cpuburst.node.runtime.protobuf import encode
from cpuburst.util.errors import CallRefused, RuntimeUnavailable, WireError
from fakes.cri_server import EXITED, CriServer, FakeContainer, FakePod
from hypothesis import given
from hypothesis import strategies as st
from wire_samples import CUTS, pieces, seeded

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY = 0, 1, 3, 4, 6, 7


@pytest.fixture
def socket_path():
    # Not tmp_path, which can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder:
        yield f"{folder}/cri.sock"


@pytest.fixture
def server(socket_path):
    containers = [FakeContainer("app", "c1", 40_000, 50_000), FakeContainer("init", "c2", state=EXITED)]
    pod = FakePod(
        "web", "prod", containers, labels={"a": "b"}, annotations={"cpuburst/burst": "1%", "x": "y"}
    )
    with CriServer(socket_path, [pod]) as running:
        yield running


@pytest.fixture
def cri(socket_path):
    with Cri(socket_path, timeout=60) as client:
        yield client


def test_every_call_against_the_official_server(server, cri):
    (pod,) = (sandbox.pod for sandbox in cri.sandboxes().values())
    assert (pod.namespace, pod.name, pod.uid) == ("prod", "web", server.pods[0].uid)
    assert (pod.labels, pod.annotations) == ({"a": "b"}, {"cpuburst/burst": "1%"})
    assert cri.version() == ("containerd", "v1.7.24")
    assert cri.running_container_ids() == {"c1"}
    assert [cri.limit(each) for each in ("c1", "c2")] == [Limit(40_000, 50_000), None]
    assert cri.cgroup_driver() == "systemd"


def test_an_empty_list_is_no_error_and_an_error_spoils_no_later_call(server, cri):
    server.pods.clear()
    assert cri.limit("gone") is None
    assert cri.containers() == []


def test_thousands_of_calls_on_one_connection(server, cri):
    server.pods[0]["app"].id = long_id = "f" * 64
    assert {cri.limit(long_id) for _ in range(2000)} == {Limit(40_000, 50_000)}


def test_a_reply_of_many_megabytes(server, cri):
    server.pods += [FakePod(f"big-{n}", annotations={"x": "y" * 250_000}) for n in range(60)]
    assert len(cri.sandboxes()) == 61


def test_the_window_is_renewed_on_a_connection_that_lives_long(server, socket_path, monkeypatch):
    monkeypatch.setattr(our_grpc, "_LARGEST_WINDOW", 200_000)
    server.pods[0].annotations["x"] = "y" * 90_000
    with Cri(socket_path) as cri:
        assert [len(cri.sandboxes()) for _ in range(8)] == [1] * 8


def test_a_reply_over_64_mib_is_refused_and_the_next_call_works(server, cri):
    server.pods[0].annotations["x"] = "y" * (64 << 20)
    with pytest.raises(RuntimeUnavailable, match="limit of 64 MiB"):
        cri.sandboxes()
    assert cri.version().name == "containerd"


def test_a_list_that_the_runtime_may_not_send_is_blamed_on_its_size(socket_path, cri):
    methods = {
        "ListContainers": grpc.unary_unary_rpc_method_handler(lambda request, context: b""),
        "ListPodSandbox": grpc.unary_unary_rpc_method_handler(lambda request, context: bytes(2000)),
    }
    handler = grpc.method_handlers_generic_handler("runtime.v1.RuntimeService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler], options=[("grpc.max_send_message_length", 1000)])
    server.add_insecure_port(f"unix://{socket_path}")
    server.start()
    try:
        assert cri.containers() == []
        with pytest.raises(RuntimeUnavailable, match="larger than it may send"):
            cri.sandboxes()
    finally:
        server.stop(None).wait()


def test_a_hanging_server_times_out(server, socket_path):
    server.answering.clear()
    with Cri(socket_path, timeout=0.1) as cri, pytest.raises(RuntimeUnavailable, match="timed out"):
        cri.version()


def test_a_restarted_server_is_reached_again(server, cri):
    cri.version()
    server.stop()
    with pytest.raises(RuntimeUnavailable, match="cannot ask the runtime"):
        cri.limit("c1")
    server.start()
    assert cri.limit("c1") == Limit(40_000, 50_000)


def test_a_socket_that_nobody_serves(socket_path, cri):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(socket_path)
    with pytest.raises(RuntimeUnavailable, match="Connection refused"):
        cri.version()


@pytest.mark.parametrize(
    ("options", "driver"), [({"SystemdCgroup": True}, "systemd"), (None, "cgroupfs"), ("odd", None)]
)
def test_an_older_containerd_shows_its_driver_in_its_status(socket_path, cri, options, driver):
    config = {"containerd": {"defaultRuntimeName": "runc", "runtimes": {"runc": {"options": options}}}}
    reply = encode((2, encode((1, "config"), (2, json.dumps(config)))))
    methods = {"Status": grpc.unary_unary_rpc_method_handler(lambda request, context: reply)}
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("runtime.v1.RuntimeService", methods)]
    )
    server.add_insecure_port(f"unix://{socket_path}")
    server.start()
    try:
        assert cri.cgroup_driver() == driver
        with pytest.raises(CallRefused, match="refused Version"):
            cri.version()
    finally:
        server.stop(None).wait()


def frame(kind, flags, stream, payload=b""):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def reply_frames(body, cuts):
    parts = pieces(struct.pack(">BI", 0, len(body)) + body, cuts)
    padded = [frame(DATA, 0x8, 1, b"\2" + part + b"\0\0") for part in parts]
    return b"".join([frame(SETTINGS, 0, 0), frame(HEADERS, 0x4, 1, b"\x88"), *padded, frame(HEADERS, 0x5, 1)])


def calling():
    connection = GrpcConnection()
    connection.start_call("/service/Method", b"")
    connection.take_outgoing()
    return connection


@seeded
@given(st.binary(max_size=200), CUTS, CUTS)
def test_a_reply_split_anywhere(body, frame_cuts, read_cuts):
    connection = calling()
    results = [connection.receive(piece) for piece in pieces(reply_frames(body, frame_cuts), read_cuts)]
    assert [result for result in results if result is not None] == [body]


def test_a_truncated_reply_is_never_returned():
    data = reply_frames(b"whole", [3])
    assert {calling().receive(data[:cut]) for cut in range(len(data))} == {None}


def test_pings_and_settings_are_acknowledged():
    connection = calling()
    connection.receive(frame(SETTINGS, 0, 0) + frame(PING, 0, 0, b"12345678") + frame(SETTINGS, 1, 0))
    assert connection.take_outgoing() == frame(SETTINGS, 1, 0) + frame(PING, 1, 0, b"12345678")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (frame(DATA, 0, 1, struct.pack(">BI", 0, (64 << 20) + 1)), "limit of 64 MiB"),
        (b"HTTP/1.1 400 Bad Request\r\n", "does not speak gRPC"),
        (frame(DATA, 1, 1, struct.pack(">BI", 0, 9) + b"short"), "cut short"),
        (frame(DATA, 1, 1, struct.pack(">BI", 1, 0)), "compressed"),
        # As Go's library writes `grpc-status: 8`.
        (frame(HEADERS, 0x5, 1, bytes.fromhex("8800889acac8b21234da8f0138")), "larger than it may send"),
        (frame(RST_STREAM, 0, 1, bytes(4)), "aborted"),
        (frame(GOAWAY, 0, 0, bytes(8)), "shutting"),
    ],
)
def test_a_bad_reply_is_refused_at_its_first_frame(data, cause):
    with pytest.raises(WireError, match=cause):
        calling().receive(data)


@seeded
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 15), st.integers(0, 1), st.binary(max_size=9))))
def test_any_frames_are_read_or_refused(frames):
    try:
        assert isinstance(calling().receive(b"".join(frame(*each) for each in frames)) or b"", bytes)
    except RuntimeUnavailable as error:
        assert str(error)
