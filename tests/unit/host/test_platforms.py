import json

import pytest
from cpuburst.cli import main
from cpuburst.node.kubelet.config import find_kubelet
from cpuburst.util.paths import NodePaths
from fakes.platforms import DEFAULTS, VARIANTS, k3s, node_of

EVERY = DEFAULTS | VARIANTS


def preflight(node, capsys):
    assert main(["preflight", "--json", f"--root={node.root}"]) == 0
    return json.loads(capsys.readouterr().out)


def findings(report):
    kubelet = report["kubelet"]
    socket = report["runtime"]["socket"]
    return report["platform"], kubelet["cgroup_driver"], socket, kubelet["root_dir"], kubelet["kubeconfig"]


@pytest.mark.parametrize("tree", EVERY.values(), ids=EVERY)
def test_a_running_node_needs_no_setting(tree, capsys):
    with node_of(tree) as node:
        report = preflight(node, capsys)
        node.set_policy({})
        assert main(["apply", f"--root={node.root}"]) == 0
        assert (node.burst(node.pods[0]), node.burst(node.pods[0]["app"])) == (40_000, 40_000)
    assert findings(report) == tree[:5]
    assert (report["verdict"], report["warnings"], report["kubelet"]["running"]) == ("ready", [], True)
    assert report["resize_signals"]["allocation_file"]


def test_the_table_names_the_platform_too(capsys):
    with node_of(DEFAULTS["k0s"]) as node:
        assert main(["preflight", f"--root={node.root}"]) == 0
    assert ["Platform", "k0s"] in map(str.split, capsys.readouterr().out.splitlines())


@pytest.mark.parametrize("tree", DEFAULTS.values(), ids=DEFAULTS)
def test_a_node_whose_kubelet_is_stopped_is_known_by_its_files(tree, capsys):
    with node_of(tree, running=False) as node:
        assert findings(preflight(node, capsys)) == tree[:5]


@pytest.mark.parametrize("name", [name for name, tree in EVERY.items() if tree.files])
def test_the_driver_is_known_without_looking_at_pods(name):
    with node_of(EVERY[name]) as node:
        assert find_kubelet(NodePaths(str(node.root))).cgroup_driver == EVERY[name].driver


@pytest.mark.parametrize("name", ["rke2", "k0s", "kubespray"])
def test_the_files_of_a_distribution_that_was_removed_do_not_count(name, capsys):
    with node_of(DEFAULTS[name]) as node:
        node.write(DEFAULTS["k3s"].kubeconfig[1:], "")
        assert findings(preflight(node, capsys)) == DEFAULTS[name][:5]


def test_the_sandbox_hides_the_binary_of_k3s_and_its_runtime_is_still_found():
    with node_of(VARIANTS["k3s with its folders moved"]) as node:
        for link in ("exe", "cwd"):
            (node.root / "proc/500" / link).unlink()
        node.set_policy({})
        assert main(["apply", f"--root={node.root}"]) == 0
        assert node.burst(node.pods[0]["app"]) == 40_000


def test_a_linked_folder_of_containerds_is_not_taken_for_the_data_folder_of_k3s(capsys):
    tree = k3s("agent")._replace(links=[("fd/7", "/disk/agent/containerd/containerd.log")])
    with node_of(tree) as node:
        assert findings(preflight(node, capsys)) == tree[:5]


def test_a_process_named_exe_counts_only_as_the_child_of_k3s(capsys):
    tree = VARIANTS["k3s with its folders moved"]
    with node_of(tree) as node:
        node.write("proc/7/comm", "exe\n")
        assert findings(preflight(node, capsys)) == tree[:5]


def test_a_moved_root_is_remembered_while_kubelet_is_stopped(capsys):
    with node_of(VARIANTS["k0s moved"], running=False) as node:
        node.write("etc/cpuburst/node.json", '{"kubelet_root": "/srv/k0s/kubelet"}')
        assert preflight(node, capsys)["kubelet"]["root_dir"] == "/srv/k0s/kubelet"


@pytest.mark.parametrize(
    "text", ["cgroupRoot: ~", '{"cgroupRoot": null}', 'cgroupRoot: ""', "cgroupRoot:\r\n"]
)
def test_an_empty_value_in_kubelets_config_is_its_default(text):
    with node_of(DEFAULTS["kubespray"]) as node:
        node.write("etc/kubernetes/kubelet-config.yaml", text)
        assert find_kubelet(NodePaths(str(node.root))).cgroup_root == "/"
