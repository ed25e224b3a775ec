import pytest
from cpuburst.node.runtime.protobuf import Message, encode
from cpuburst.util.errors import WireError
from fakes.protos import cri, ttrpc
from google.protobuf import struct_pb2, wrappers_pb2
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st
from wire_samples import seeded

INT64 = st.integers(-(2**63), 2**63 - 1)
SANDBOX = cri.PodSandbox(id="x" * 200, metadata={"name": "web"}, created_at=2**60, labels={"a": "b"})


@seeded
@given(st.text(), INT64, st.dictionaries(st.text(), st.text(), max_size=3), st.integers(0, 20_000))
def test_we_read_what_the_official_library_writes(name, created, labels, size):
    sandbox = cri.PodSandbox(id="i" * size, metadata={"name": name}, created_at=created, labels=labels)
    ours = Message(sandbox.SerializeToString())
    assert (len(ours.text(1)), ours.child(2).text(1)) == (size, name)
    assert (ours.integer(4), ours.text_map(5)) == (created, labels)


@seeded
@given(st.text(), st.binary(max_size=400), INT64)
def test_the_official_library_reads_what_we_write(method, payload, number):
    theirs = ttrpc.Request.FromString(encode((2, method), (3, payload), (4, number)))
    assert theirs == ttrpc.Request(method=method, payload=payload, timeout_nano=number)


def test_fields_of_fixed_size_are_skipped():
    fixed = [wrappers_pb2.FloatValue(value=1.5), struct_pb2.Value(number_value=2.5)]
    assert Message(b"".join(each.SerializeToString() for each in fixed) + encode((7, "x"))).text(7) == "x"


def test_a_cut_message_is_refused_exactly_where_the_official_library_refuses_it():
    data = SANDBOX.SerializeToString()

    def refused(parse, error):
        cuts = set()
        for cut in range(len(data)):
            try:
                parse(data[:cut])
            except error:
                cuts.add(cut)
        return cuts

    assert refused(Message, WireError) == refused(cri.PodSandbox.FromString, DecodeError)


@pytest.mark.parametrize("data", [b"\x08" + b"\xff" * 11, b"\x0b", b"\x0a" + b"\xff" * 9 + b"\x01"])
def test_endless_numbers_groups_and_absurd_lengths_are_refused(data):
    with pytest.raises(WireError):
        Message(data)


@seeded
@given(st.binary(max_size=40))
def test_any_bytes_are_read_or_refused(data):
    try:
        assert len(Message(data).text_map(1)) <= len(data)
    except WireError as error:
        assert "protobuf" in str(error)
