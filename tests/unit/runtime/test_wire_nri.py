import struct

import pytest
from cpuburst.node.runtime.nri import POST_UPDATE, START, STOP, UPDATE, NriSession
from cpuburst.node.runtime.ttrpc import MAX_MESSAGE, Decoder, Packet, encode_packet
from cpuburst.node.runtime.versions import nri_obstacle
from cpuburst.util.errors import WireError
from fakes.protos import nri, ttrpc
from hypothesis import given
from hypothesis import strategies as st
from wire_samples import CUTS, pieces, seeded

POD = {"name": "web", "uid": "u", "namespace": "prod", "labels": {"a": "b", "io.kubernetes.pod.uid": "u"}}
CONTAINER = {"id": "c1", "name": "app", "linux": {"resources": {"cpu": {"quota": {"value": 80_000}}}}}


def framed(connection, data):
    return struct.pack(">II", connection, len(data)) + data


def message(body, kind=1, stream=7):
    return struct.pack(">IIBB", len(body), stream, kind, 0) + body


def call(session, method, request):
    """The event, and the payload of a reply that the official library finds successful."""
    payload = request if isinstance(request, bytes) else request.SerializeToString()
    body = ttrpc.Request(method=method, payload=payload).SerializeToString()
    ((event, reply),) = session.receive(framed(1, message(body)))
    assert reply == framed(1, message(reply[18:], kind=2))
    response = ttrpc.Response.FromString(reply[18:])
    assert response.status.code == 0
    return event, response.payload


def test_registration():
    data = NriSession().registration()
    assert data == framed(2, message(data[18:], stream=1))
    request = ttrpc.Request.FromString(data[18:])
    assert (request.service, request.method) == ("nri.pkg.api.v1alpha1.Runtime", "RegisterPlugin")
    assert nri.RegisterPluginRequest.FromString(request.payload).plugin_idx == "90"


def test_a_refused_registration_ends_the_session():
    refusal = ttrpc.Response(status={"code": 2, "message": "no"}).SerializeToString()
    with pytest.raises(WireError, match="refused our registration: no"):
        list(NriSession().receive(framed(2, message(refusal, kind=2))))


def test_configuration_asks_only_for_events_that_old_runtimes_know():
    session = NriSession()
    _event, payload = call(session, "Configure", nri.ConfigureRequest(request_timeout=5000))
    assert nri.ConfigureResponse.FromString(payload).events == 0x20 | 0x80 | 0x100 | 0x200
    assert session.timeout_ms == 5000


def test_a_split_synchronisation_counts_only_when_it_is_whole():
    session = NriSession()
    for more in (True, True, False):
        _event, payload = call(session, "Synchronize", nri.SynchronizeRequest(pods=[POD], more=more))
        assert (nri.SynchronizeResponse.FromString(payload).more, session.synchronized) == (more, not more)


@pytest.mark.parametrize(
    ("method", "kind"),
    [("StartContainer", START), ("PostUpdateContainer", POST_UPDATE), ("StopContainer", STOP)],
)
def test_both_event_styles_mean_the_same(method, kind):
    new, _ = call(NriSession(), method, nri.ContainerRequest(pod=POD, container=CONTAINER))
    old, _ = call(NriSession(), "StateChange", nri.StateChangeEvent(event=kind, pod=POD, container=CONTAINER))
    assert new == old
    assert (new.kind, new.container_id, new.container_name, new.quota_us) == (kind, "c1", "app", 80_000)
    labels = {"a": "b"} if new.kind == START else {}
    assert (new.pod.namespace, new.pod.name, new.pod.labels) == ("prod", "web", labels)


@pytest.mark.parametrize(("quota", "expected"), [(20_000, 20_000), (0, None), (-1, None)])
def test_an_update_carries_the_quota_to_come(quota, expected):
    resources = {"cpu": {"quota": {"value": quota}}}
    request = nri.ContainerRequest(pod=POD, container=CONTAINER, linux_resources=resources)
    event, _ = call(NriSession(), "UpdateContainer", request)
    assert (event.kind, event.quota_us) == (UPDATE, expected)


@seeded
@given(st.sampled_from(["Configure", "Synchronize", "StateChange", "StopContainer", "New"]), st.binary())
def test_even_garbage_gets_a_successful_reply(method, garbage):
    _event, payload = call(NriSession(), method, garbage)
    assert len(payload) < 8


@seeded
@given(st.lists(st.integers(0, 9000), min_size=1, max_size=3), CUTS, CUTS)
def test_frames_and_reads_may_end_anywhere(sizes, frame_cuts, read_cuts):
    bodies = [bytes([n]) * size for n, size in enumerate(sizes)]
    stream = b"".join(map(message, bodies))
    wire = b"".join(framed(1, part) + framed(9, b"other") for part in pieces(stream, frame_cuts))
    decoder = Decoder((1, 2))
    assert [each.body for part in pieces(wire, read_cuts) for each in decoder.receive(part)] == bodies


def test_a_truncated_message_is_never_delivered():
    wire = framed(1, message(b"whole"))
    assert not any(Decoder((1,)).receive(wire[:cut]) for cut in range(len(wire)))


def test_what_we_send_fits_the_frames_of_old_peers():
    packet = Packet(1, 7, 1, b"x" * 5000)
    whole = message(packet.body)
    assert encode_packet(packet) == framed(1, whole[:4096]) + framed(1, whole[4096:])


@pytest.mark.parametrize(
    "header",
    [struct.pack(">II", 1, MAX_MESSAGE + 11), framed(1, struct.pack(">IIBB", MAX_MESSAGE + 1, 1, 1, 0))],
)
def test_oversized_frames_and_messages_are_refused_at_their_header(header):
    with pytest.raises(WireError, match="limit of 4 MiB"):
        Decoder((1,)).receive(header)


def test_the_largest_message_is_accepted():
    (packet,) = Decoder((1,)).receive(framed(1, message(bytes(MAX_MESSAGE))))
    assert len(packet.body) == MAX_MESSAGE


@pytest.mark.parametrize(
    ("name", "version", "obstacle"),
    [
        ("containerd", "1.6.20~ds1", "containerd-too-old"),
        ("containerd", "v1.7.0", "containerd-can-deadlock"),
        ("containerd", "v1.7.15-k3s1", "containerd-can-deadlock"),
        ("containerd", "dev", "containerd-can-deadlock"),
        ("containerd", "v1.7.16", None),
        ("containerd", "2.1.9", None),
        ("cri-o", "1.30.10", "cri-o-can-deadlock"),
        ("cri-o", "dev", "cri-o-can-deadlock"),
        ("cri-o", "1.31.0", None),
    ],
)
def test_runtimes_that_no_plugin_may_register_with(name, version, obstacle):
    assert nri_obstacle(name, version) == obstacle
