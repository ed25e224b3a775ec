from types import SimpleNamespace

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.paths import NodePaths
from ansible_collections.cpuburst.node.plugins.module_utils.provision.inotify import set_live_limit


@pytest.fixture
def node(tmp_path):
    limit, descriptors = tmp_path / "proc/sys/fs/inotify/max_user_instances", tmp_path / "proc/1/fd"
    limit.parent.mkdir(parents=True)
    descriptors.mkdir(parents=True)
    (descriptors / "0").symlink_to("/dev/null")
    warnings = []

    def set_limit(*, raised, in_use=0, check_mode=False):
        for number in range(in_use):
            (descriptors / str(number + 1)).symlink_to("anon_inode:inotify")
        module = SimpleNamespace(check_mode=check_mode, warn=warnings.append)
        return set_live_limit(module, NodePaths(str(tmp_path)), raised=raised)

    return SimpleNamespace(limit=limit, warnings=warnings, set=set_limit)


@pytest.mark.parametrize(
    ("before", "raised", "after"),
    [(128, True, 8190), (8190, True, 8190), (8190, False, 128), (128, False, 128)]
    + [(chosen, raised, chosen) for chosen in (64, 512, 8192) for raised in (True, False)],
)
def test_only_the_default_is_raised_and_only_our_value_is_lowered(node, before, raised, after):
    node.limit.write_text(f"{before}\n")
    assert node.set(raised=raised, in_use=128) == (before != after)
    assert (int(node.limit.read_text()), node.warnings) == (after, [])


def test_check_mode_reports_the_change_and_does_not_make_it(node):
    node.limit.write_text("128\n")
    assert node.set(raised=True, check_mode=True)
    assert node.limit.read_text() == "128\n"


def test_the_limit_is_never_lowered_below_what_is_in_use(node):
    node.limit.write_text("8190\n")
    assert not node.set(raised=False, in_use=129)
    assert node.limit.read_text() == "8190\n"
    assert node.warnings == [
        "fs.inotify.max_user_instances stays at 8190 until the next boot, as 129 instances are in use"
    ]


def test_a_limit_that_cannot_be_set_is_a_warning(node):
    assert not node.set(raised=True)
    assert node.warnings[0].startswith("fs.inotify.max_user_instances could not be set to 8190: ")
