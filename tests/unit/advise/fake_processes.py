"""Processes in a fake node's /proc, and the smallest files that pass for Go programs."""

import os
import struct

UPTIME_S = 1_000_000


def go_program(version="go1.25.1", modules=""):
    names = b"\0.shstrtab\0.go.buildinfo\0"
    info = (
        b"\xff Go buildinf:\x08\x02".ljust(32, b"\0")
        + bytes([len(version)])
        + f"{version}\0{modules}".encode()
    )
    sections = [(0, 0, 0), (1, 64, len(names)), (11, 64 + len(names), len(info))]
    header = b"\x7fELF\x02\x01".ljust(40, b"\0") + struct.pack("<Q12xHH", 64 + len(names) + len(info), 3, 1)
    return header + names + info + b"".join(struct.pack("<I20xQQ24x", *each) for each in sections)


def add_process(fake, container, program="app", age_s=0, used_s=1, content=b"", threads=(), name=None):
    pid = 100 + len(list((fake.root / "proc").iterdir()))
    folder, tick = f"proc/{pid}", os.sysconf("SC_CLK_TCK")
    fields = ["S", *["0"] * 10, used_s * tick, *["0"] * 7, round((UPTIME_S - age_s) * tick), "0"]
    fake.write("proc/uptime", f"{UPTIME_S}.00 0.00")
    fake.write(f"{folder}/stat", f"{pid} ({name or program}) " + " ".join(map(str, fields)))
    fake.write(f"{folder}/comm", name or program)
    for index, thread in enumerate([name or program, *threads]):
        fake.write(f"{folder}/task/{pid + index}/comm", thread)
    (fake.root / folder / program).write_bytes(content)
    (fake.root / folder / "exe").symlink_to(program)
    with open(fake.kernel.mount / container.cgroups[-1] / "cgroup.procs", "a") as file:
        file.write(f"{pid}\n")
    return fake.root / folder
