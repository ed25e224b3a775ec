"""`site` on each distribution: from its node's facts to the files that the role leaves there."""

import json

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.errors import BadInput
from ansible_collections.cpuburst.node.plugins.module_utils.provision.kubeconfig_choice import (
    kubeconfig_choice,
)
from ansible_collections.cpuburst.node.plugins.modules import burst_install, burst_status
from cpuburst.cli import main
from fakes.platforms import DEFAULTS, node_of
from install_fakes import AGENT, PATH, Machine
from test_fleet_playbooks import POLICY, fleet  # noqa: F401

VARIABLES = json.dumps({"burst_policy": POLICY, "cpuburst_manage_nri": False, "cpuburst_serial": 20})


@pytest.fixture
def answer_of(capsys):
    def answer(tree, systemd=252):
        with node_of(tree) as node:
            main(["preflight", "--json", f"--root={node.root}"])
        facts = json.loads(capsys.readouterr().out) | {"systemd": {"running": True, "version": systemd}}
        return {"ansible_facts": {"burst_preflight": facts}, "summary": "fine"}

    return answer


def kubeconfig(user):
    return json.dumps(
        {
            "clusters": [{"name": "c", "cluster": {"server": "https://api.example.test"}}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        }
    )


@pytest.fixture
def installed(fleet, monkeypatch):  # noqa: F811
    def install(host):
        with monkeypatch.context() as patches:
            node = Machine(fleet.folder / f"{host}-node", patches)
            node.write(DEFAULTS[host].kubeconfig[1:], kubeconfig({"tokenFile": "token"}))
            for module, arguments in fleet.calls(host):
                assert module != "burst_install" or not node.run(burst_install, arguments)["failed"]
        return json.loads((node.root / "etc/cpuburst/node.json").read_text()), node.systemd.on_disk

    return install


def test_each_platform_gets_its_own_paths(fleet, answer_of, installed):  # noqa: F811
    hosts = {name: fleet.recording(name, answer_of(tree)) for name, tree in DEFAULTS.items()}
    watching = ("k3s", "k0s")
    for name in watching:
        hosts[name]["burst_kubeconfig"] = "auto"
    hosts["rke2"]["burst_kubeconfig"], hosts["microk8s"]["burst_kubeconfig"] = "off", False
    hosts["kubespray"] = fleet.recording("kubespray", answer_of(DEFAULTS["kubespray"], systemd=239))
    assert fleet.run("site", hosts, "-e", VARIABLES)[0] == 0
    for name, tree in DEFAULTS.items():
        settings, unit = installed(name)
        assert settings["kubelet_root"] == tree.kubelet_root
        assert f"\nPathChanged={tree.kubelet_root}/allocated_pods_state\n" in unit(PATH)
        assert ("api_server" in settings) == ("PrivateNetwork=yes" not in unit(AGENT)) == (name in watching)
        assert ("\nWatchdogSignal=" in unit(AGENT)) == (name != "kubespray")


def test_auto_stops_before_any_change_where_it_cannot_work(fleet, answer_of, monkeypatch):  # noqa: F811
    hosts = {
        "eks": fleet.recording("eks", answer_of(DEFAULTS["eks"])),
        "image": fleet.answering("image", {}) | {"burst_start": False},
    }
    code, output, _report = fleet.run("site", hosts, "-e", VARIABLES, "-e", "burst_kubeconfig=auto")
    assert code != 0
    assert "auto needs preflight" in output

    node = Machine(fleet.folder / "node", monkeypatch)
    first = next(arguments for module, arguments in fleet.calls("eks") if module == "burst_install")
    assert "/var/lib/kubelet/kubeconfig cannot be read on the node" in node.run(burst_install, first)["msg"]
    node.write("var/lib/kubelet/kubeconfig", kubeconfig({"exec": {"command": "aws"}}))
    before = node.snapshot()
    error = node.run(burst_install, first)["msg"]
    assert "/var/lib/kubelet/kubeconfig: gets its credentials from an exec plugin" in error
    assert all(way in error for way in ("Set burst_kubeconfig to off", "ServiceAccount"))
    assert node.snapshot() == before


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *((off, "") for off in (False, None, "", "off", "Off", "False", "no", "none")),
        ("Auto", "auto"),
        ("/etc/Kubelet.conf\n", "/etc/Kubelet.conf"),
    ],
)
def test_spellings_of_burst_kubeconfig(written, meant):
    assert kubeconfig_choice(written) == meant


@pytest.mark.parametrize("written", [True, "on", ["/etc/kubernetes/kubelet.conf"]])
def test_a_kubeconfig_that_is_neither_a_word_of_ours_nor_a_path(written):
    with pytest.raises(BadInput, match="burst_kubeconfig: must be auto, off or a path"):
        kubeconfig_choice(written)


@pytest.mark.parametrize(("written", "wanted"), [(False, False), ("off", False), ("auto", True)])
def test_status_expects_a_watch_unless_it_is_off(tmp_path, monkeypatch, written, wanted):
    node, asked = Machine(tmp_path, monkeypatch), []
    node.write("cpuburst")
    monkeypatch.setattr(
        burst_status, "look", lambda _module, _helper, expected: asked.append(expected.api) or {"faults": {}}
    )
    node.run(burst_status, {"bin_dir": str(tmp_path), "kubeconfig": written})
    assert asked == [wanted]
