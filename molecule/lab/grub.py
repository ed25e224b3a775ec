"""Makes a guest image into a disk that the BIOS boots through GRUB."""

from __future__ import annotations

import struct
from pathlib import Path

from lab.commands import run

PACKAGES = ("grub-pc-bin", "grub2-common")
ROOT_DEVICE = "/dev/vda1"

_SECTOR = 512
_PARTITION_START = 2**20
_PARTITION_TABLE = 446


def make_bootable(folder: Path) -> None:
    """Put disk.raw's file system into a partition, behind the folder's boot.img and core.img."""
    disk = folder / "disk.raw"
    file_system = disk.rename(folder / "partition.raw")
    first_sector, sectors = _PARTITION_START // _SECTOR, file_system.stat().st_size // _SECTOR
    active_linux_partition = struct.pack("<B3xB3xII", 0x80, 0x83, first_sector, sectors)
    boot_record = (folder / "boot.img").read_bytes()[:_PARTITION_TABLE]
    boot_record += active_linux_partition.ljust(64, b"\0") + b"\x55\xaa"
    disk.write_bytes(boot_record + (folder / "core.img").read_bytes())
    run("dd", f"if={file_system}", f"of={disk}", f"bs={_PARTITION_START}", "seek=1", "conv=sparse,notrunc")
    file_system.unlink()
