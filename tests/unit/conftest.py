import contextlib
import logging

import pytest
from fakes.nri_plugin import Plugin
from fakes.rig import Rig

PLAYBOOK_FILES = ("test_cgroup_v2_playbook", "test_containerd_task")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that runs ansible-playbook without the fixture `fleet` carries the marker itself."""
    for item in items:
        if "fleet" in item.fixturenames or item.path.stem in PLAYBOOK_FILES:
            item.add_marker("playbook")


@pytest.fixture
def make_rig(caplog, monkeypatch):
    # The command line leaves a handler behind, bound to the output of an earlier test.
    monkeypatch.setattr(logging.getLogger("cpuburst"), "handlers", [])
    caplog.set_level(logging.INFO, "cpuburst")
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(Rig(**options))


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture(params=[(2, "systemd"), (1, "cgroupfs")], ids=["v2", "v1"])
def each_rig(request, make_rig):
    return make_rig(cgroup_version=request.param[0], driver=request.param[1])


@pytest.fixture
def plug(rig):
    rig.set_policy({})
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(Plugin(rig, **options)))
