"""The files that a user can give to a guest of the lab."""

import gzip

import pytest
from lab import paths
from lab.errors import LabError
from lab.guests import GUESTS
from lab.plan import BOOTS
from lab.runner import require_scenarios

QCOW2 = b"QFI\xfb\0\0\0\3"
RAW = b"\n" * 510 + b"\x55\xaa" + bytes(512)
X86_64 = b"\x7fELF\2\1\1" + bytes(9) + b"\2\0\x3e\0"
ARM64 = b"\x7fELF\2\1\1" + bytes(9) + b"\2\0\xb7\0"


@pytest.fixture
def give(tmp_path):
    def file(name, content):
        if content is None:
            return None
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return lambda guest, image, binary: GUESTS[guest].given(file("image", image), file("binary", binary))


@pytest.mark.parametrize("image", [QCOW2, RAW], ids=["qcow2", "raw"])
def test_a_guest_takes_an_image_and_a_program(give, image):
    guest = give("k3s", image, X86_64)
    assert (guest.image.read_bytes(), guest.binary.read_bytes()) == (image, X86_64)


@pytest.mark.parametrize(
    ("guest", "image", "binary", "message"),
    [
        ("trixie", QCOW2, None, "trixie takes no IMAGE; these do: cloud, k3s, k0s"),
        ("cloud", None, X86_64, "cloud takes no BINARY; these do: k3s, k0s"),
        ("k0s", QCOW2, None, "add BINARY=PATH"),
        ("cloud", gzip.compress(RAW, mtime=0), None, "image is not a qcow2 or raw disk image"),
        ("cloud", b"", None, "image is not a qcow2 or raw disk image"),
        ("k3s", None, ARM64, "binary is not a Linux program for x86-64"),
        ("k3s", None, b"#!/bin/sh\n# The installer.\n", "binary is not a Linux program for x86-64"),
    ],
    ids=["image", "binary", "no binary", "compressed", "empty", "arm64", "script"],
)
def test_a_wrong_file_is_refused(give, guest, image, binary, message):
    with pytest.raises(LabError, match=message):
        give(guest, image, binary)


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(LabError, match="Is a directory"):
        GUESTS["cloud"].given(tmp_path, None)


def test_every_guest_is_in_a_stage_unless_it_needs_a_file():
    planned = {name for boot in BOOTS for name in boot.guests}
    assert set(GUESTS) - planned == {"k3s", "k0s"}


def test_every_scenario_is_in_a_stage_and_can_be_run():
    planned = {name for boot in BOOTS for name in boot.scenarios}
    assert {file.parent.name for file in paths.SCENARIOS.glob("*/molecule.yml")} == planned
    require_scenarios(sorted(planned))
