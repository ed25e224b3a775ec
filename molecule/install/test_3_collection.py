"""An installed copy provisions a node, with nothing from the checkout on its paths."""

import json
from pathlib import Path

import pytest
from lab.expectations import bursts, unit_property
from lab.installing import NEWEST_ANSIBLE, OLDEST_ANSIBLE, Controller
from lab.playbook import parse_recap

POLICY = {"rules": [{"name": "prod", "match": {"namespaces": "prod"}, "burst": "75%"}]}


@pytest.fixture(scope="module")
def web(module_cluster):
    return module_cluster.pod("installed", namespace="prod", limit="400m")


@pytest.fixture
def bare(node, playbook):
    assert playbook(Path(__file__).with_name("converge.yml"), limit=node.name).rc == 0


@pytest.mark.usefixtures("bare")
@pytest.mark.parametrize(
    ("install", "version"),
    [(Controller.install_from_tarball, OLDEST_ANSIBLE), (Controller.install_from_git, NEWEST_ANSIBLE)],
)
def test_site_provisions_a_bare_node(node, web, playbook, tmp_path, install, version):
    controller = Controller(version, tmp_path)
    install(controller)
    assert f"[core {version}." in controller.run("ansible-playbook", "--version")
    assert bursts(web.cgroups()) == {"pod": 0, "app": 0}

    def site():
        options = [
            "-i",
            playbook.target.inventory,
            "-l",
            node.name,
            "-e",
            json.dumps({"burst_policy": POLICY}),
        ]
        output = controller.run("ansible-playbook", *options, "-vv", "cpuburst.node.site")
        assert f"task path: {controller.collection}/roles/burst/" in output
        return parse_recap(output)[node.name]["changed"]

    assert site() > 0
    assert bursts(web.cgroups()) == {"pod": 30_000, "app": 30_000}
    assert unit_property(node, "cpuburst-agent", "ActiveState") == "active"
    assert site() == 0
