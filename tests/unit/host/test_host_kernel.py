import csv
from pathlib import Path

import pytest
from cpuburst.node.host.kernel import describe_kernel, read_kernel
from cpuburst.util.paths import NodePaths

ROWS = list(csv.DictReader(Path(__file__).with_name("kernels.tsv").read_text().splitlines(), delimiter="\t"))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["uname_r"])
def test_kernels_seen_in_the_field(row, tmp_path):
    release, level, hidden_in = row["uname_r"], row["upstream_level"], row["uname_hides_patch_level"]
    build = f"Debian {level}-1 (2024-02-01)" if "uname -v" in hidden_in else "Mon Jan 1 00:00:00 UTC 2024"
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/version").write_text(
        f"Linux version {release} (gcc (Debian 12.2.0-14)) #1 SMP {build}\n"
    )
    if "version_signature" in hidden_in and level != "unknown":
        (tmp_path / "proc/version_signature").write_text(f"Ubuntu {release} {level}\n")
    kernel = read_kernel(NodePaths(str(tmp_path)))
    has_burst = {"yes": True, "no": False, "unknown": None}[row["has_burst"]]

    assert kernel.release == release
    assert kernel.upstream == (None if level == "unknown" else tuple(map(int, level.split("."))))
    # A bug that the table infers from a build date is not ours to claim.
    expected = "no" if has_burst is False else "unknown" if level == "unknown" else row["reset_bug"]
    assert kernel.reset_bug(has_burst) == expected
    assert has_burst is None or kernel.should_have_burst() in (has_burst, None)


@pytest.mark.parametrize(
    ("buggy", "fixed"),
    [
        ("5.15.160", "5.15.161"),
        ("6.1.92", "6.1.93"),
        ("6.6.32", "6.6.33"),
        ("6.8.11", "6.8.12"),
        ("6.9.2", "6.9.3"),
        ("6.7.99", "6.10.0-rc1"),
        ("5.14.21", "6.12.0-55.el10.x86_64"),
    ],
)
def test_where_the_reset_bug_ends(buggy, fixed):
    assert [describe_kernel(release, "", "").reset_bug(True) for release in (buggy, fixed)] == ["yes", "no"]


@pytest.mark.parametrize("release", ["", "custom"])
def test_an_unreadable_release_is_unknown(release):
    kernel = describe_kernel(release, "", "")
    assert (kernel.should_have_burst(), kernel.reset_bug(None)) == (None, "unknown")
