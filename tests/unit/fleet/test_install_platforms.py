"""What installing does differently on some systems."""

import os
from types import SimpleNamespace

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.provision import units
from fakes.node import FakeNode
from install_fakes import AGENT, UNITS, Machine

EL = "Defaults    secure_path = /sbin:/bin:/usr/sbin:/usr/bin\n"
DEBIAN = 'Defaults\tsecure_path="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"\n'
METRICS = "cpuburst-metrics.service"


@pytest.fixture
def node(tmp_path, monkeypatch):
    (tmp_path / "usr/bin").mkdir(parents=True)
    return Machine(tmp_path, monkeypatch)


@pytest.fixture
def link(node):
    return node.root / "usr/bin/cpuburst"


@pytest.mark.parametrize(
    ("files", "is_linked"),
    [
        ({"etc/sudoers": EL}, True),
        ({"usr/etc/sudoers": 'Defaults env_reset, secure_path="/usr/sbin:/usr/bin"\r\n'}, True),
        ({"etc/sudoers": EL + "# " + DEBIAN, "etc/sudoers.d/old.bak": DEBIAN}, True),
        ({"etc/sudoers": EL, "etc/sudoers.d/local": DEBIAN}, False),
        ({"etc/sudoers": "Defaults secure_path = /usr/bin:/usr/local/bin/"}, False),
        ({"etc/sudoers": DEBIAN}, False),
        ({}, False),
    ],
)
def test_the_command_is_linked_only_where_sudo_would_not_find_it(node, link, files, is_linked):
    for path, text in files.items():
        node.write(path, text)
    assert (str(link) in node.install(check=True)["files"]) == is_linked
    assert not link.is_symlink()
    node.install()
    assert link.is_symlink() == is_linked
    assert not node.install()["changed"]


def test_the_link_follows_the_command_and_goes_with_it(node, link):
    node.write("etc/sudoers", EL)
    for folder in ("/usr/local/bin", "/opt/bin"):
        node.install(bin_dir=folder)
        assert os.readlink(link) == f"{folder}/cpuburst"
    (node.root / "opt/bin/cpuburst").unlink()
    node.uninstall(bin_dir="/opt/bin")
    assert not link.is_symlink()


def test_another_program_of_that_name_is_left_alone(node, link):
    node.write("etc/sudoers", EL)
    link.write_text("theirs")
    node.install()
    (node.root / "usr/local/bin/cpuburst").unlink()
    node.uninstall()
    assert link.read_text() == "theirs"


def test_a_read_only_usr_is_no_obstacle(node, link, monkeypatch):
    node.write("etc/sudoers", EL)
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert not node.install()["failed"]
    assert not link.is_symlink()


@pytest.mark.parametrize(
    ("users", "groups", "expected"),
    [
        (True, True, "\nExecStart=a\nExecStart=b\nUser={0}\nGroup={1}\n"),
        (True, False, "\nExecStart=a\nExecStart=b\nUser={0}\n"),
        (False, True, "\nExecStart={2} a\nExecStart={2} b\nCapabilityBoundingSet=CAP_SETUID CAP_SETGID\n"),
    ],
)
def test_systemd_is_given_no_user_or_group_that_it_would_refuse(node, monkeypatch, users, groups, expected):
    uid, gid = os.getuid(), os.getgid()
    monkeypatch.setattr(units, "pwd", SimpleNamespace(getpwuid=({uid: 1} if users else {}).__getitem__))
    monkeypatch.setattr(units, "grp", SimpleNamespace(getgrgid=({gid: 1} if groups else {}).__getitem__))
    node.install(
        settings={"metrics_dir": str(node.root)}, units=UNITS | {METRICS: "\nExecStart=a\nExecStart=b\n"}
    )
    switch = f"setpriv --reuid={uid} --regid={gid} --clear-groups"
    assert node.systemd.on_disk(METRICS) == expected.format(uid, gid, switch)


@pytest.mark.parametrize("ending", ["uninstall", "no agent"])
def test_the_nri_stub_comes_and_goes_with_the_agent(monkeypatch, ending):
    with FakeNode() as fake:
        (fake.root / "run/systemd/system").rmdir()
        (fake.root / "opt").mkdir()
        fake.cri.version = "2.1.9"
        node, options = Machine(fake.root, monkeypatch), {"nri_plugin_dir": "/opt/nri/plugins"}
        node.install(**options)
        assert os.access(node.root / "opt/nri/plugins/90-cpuburst", os.X_OK)
        assert not node.install(**options)["changed"]
        result = (
            node.uninstall() if ending == "uninstall" else node.install(**options, units=UNITS | {AGENT: ""})
        )
        assert (result["failed"], list((node.root / "opt").iterdir())) == (False, [])
