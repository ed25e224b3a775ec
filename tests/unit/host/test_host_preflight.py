import json
import os
import shutil
import socket
import subprocess

import pytest
from cpuburst.cli import main
from cpuburst.node.kubelet.config import Kubelet, find_kubelet
from cpuburst.report.verdict import judge
from cpuburst.util.paths import NodePaths
from fakes.cri_server import CriServer, FakePod
from fakes.node import FakeNode


@pytest.fixture
def preflight(capsys):
    def run(node):
        code = main(["preflight", "--json", f"--root={node.root}"])
        report = json.loads(capsys.readouterr().out)
        assert code == (report["verdict"] == "unsupported")
        return report

    return run


@pytest.fixture
def node():
    with FakeNode() as running:
        yield running


def start_process(node, name, *arguments, pid=100):
    node.write(f"proc/{pid}/comm", name + "\n")
    node.write(f"proc/{pid}/cmdline", "\0".join([name, *arguments, ""]))


def nri_socket(node):
    (node.root / "run/nri").mkdir(exist_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(node.root / "run/nri/nri.sock"))
    listener.listen()
    return listener


def codes(findings):
    return [finding["code"] for finding in findings]


@pytest.mark.parametrize(("mode", "driver"), [("v1", "cgroupfs"), ("hybrid", "systemd"), ("v2", "systemd")])
def test_a_ready_node(preflight, mode, driver):
    with FakeNode(cgroup_version=2 if mode == "v2" else 1, driver=driver) as node:
        if mode == "hybrid":
            (node.root / "sys/fs/cgroup/unified").mkdir()
        node.add_pod("web")
        report = preflight(node)
    assert (report["verdict"], report["cgroup_mode"], report["warnings"]) == ("ready", mode, [])
    assert (report["kernel"]["burst"], report["kernel"]["burst_found_by"]) == (True, "file")
    assert (report["kubelet"]["cgroup_driver"], report["driver_mismatch"]) == (driver, False)
    assert report["runtime"]["socket"] == "/run/containerd/containerd.sock"


def test_without_pods_the_file_still_beats_the_version(preflight, node):
    node.write("proc/sys/kernel/osrelease", "4.19.91-27.7.al7.x86_64")
    start_process(node, "kubelet", "--cgroup-driver=systemd")
    report = preflight(node)
    assert (report["verdict"], report["pod_cgroups"], report["kernel"]["burst"]) == ("ready", 0, True)
    node.write("proc/sys/kernel/sched_cfs_bw_burst_enabled", "0\n")
    assert codes(preflight(node)["problems"]) == ["burst_switched_off"]


def test_with_no_cgroup_to_look_at_the_version_decides(preflight, node):
    node.kernel.remove("system.slice")
    kernel = preflight(node)["kernel"]
    assert (kernel["burst"], kernel["burst_found_by"]) == (True, "version")


def test_a_kernel_without_burst_suits_only_a_policy_that_scales(preflight):
    with FakeNode(has_burst=False) as node:
        node.add_pod("web")
        assert "5.10.200 has no CFS burst. Upgrade" in preflight(node)["summary"]
        node.set_policy({"max_quota": "200%"})
        report = preflight(node)
        assert (report["verdict"], codes(report["warnings"])) == ("ready", ["no_kernel_burst"])
        node.set_policy({"max_quota": "200%", "match": {"pods": "a"}}, {})
        assert preflight(node)["verdict"] == "unsupported"
        node.write("var/lib/cpuburst/disabled", "")
        assert preflight(node)["verdict"] == "disabled"


def test_missing_cpu_controllers_and_quotas(preflight, node):
    (node.kernel.mount / "system.slice/cpu.max").rename(node.kernel.mount / "system.slice/cpu.weight")
    assert codes(preflight(node)["problems"]) == ["no_cfs_quota"]
    node.write("sys/fs/cgroup/cgroup.controllers", "memory")
    assert codes(preflight(node)["problems"]) == ["no_cpu_controller"]
    shutil.rmtree(node.root / "sys")
    assert preflight(node)["cgroup_mode"] is None


def test_a_node_waits_for_kubelet_and_runtime_unless_it_has_pods(preflight, node):
    assert preflight(node)["summary"].startswith("kubelet is not running")
    node.cri.stop()
    assert preflight(node)["verdict"] == "waiting"
    node.add_pod("web")
    assert codes(preflight(node)["problems"]) == ["runtime_unreachable"]


@pytest.mark.parametrize(
    ("systemd", "problem"),
    [({"running": False, "version": None}, "no_systemd"), ({"running": True, "version": 219}, "old_systemd")],
)
def test_systemd_must_run_and_be_recent(preflight, node, systemd, problem):
    facts = preflight(node) | {"captured": False, "systemd": systemd}
    assert codes(judge(facts, None)["problems"]) == [problem]


def test_warnings(preflight):
    with FakeNode(reset_bug=True, allocation_file=False) as node:
        node.add_pod("web")
        node.cri.driver = "cgroupfs"
        start_process(node, "koordlet")
        report = preflight(node)
    assert report["verdict"] == "ready"
    assert codes(report["warnings"]) == [
        "burst_reset_bug",
        "driver_mismatch",
        "rival_agent",
    ]


def test_a_kubelet_that_resizes_without_the_allocation_file_needs_nri(preflight):
    with FakeNode(allocation_file=False) as node:
        pod = node.add_pod("web")
        assert preflight(node)["warnings"] == []
        node.write(
            "var/lib/kubelet/pod_status_manager_state", json.dumps({"allocationEntries": {pod.uid: {}}})
        )
        assert codes(preflight(node)["warnings"]) == ["no_resize_signal"]
        with nri_socket(node):
            assert preflight(node)["warnings"] == []


def test_rivals_are_named_once(preflight, node):
    for pid, name in enumerate(["vc-agent", "katalyst-agent", "katalyst-agent", "koordlet-helper"]):
        start_process(node, name, pid=pid)
    assert preflight(node)["rivals"] == ["Katalyst", "Volcano"]


def test_nri_needs_its_socket_and_a_safe_version(preflight, node):
    assert preflight(node)["runtime"]["nri"] == "off"
    with nri_socket(node):
        assert preflight(node)["runtime"]["nri"] == "available"
        node.cri.version = "1.7.13"
        assert preflight(node)["runtime"]["nri"] == "containerd-can-deadlock"


def test_a_leftover_at_the_path_of_the_nri_socket_is_not_nri(preflight, node):
    nri_socket(node).close()
    assert preflight(node)["runtime"]["nri"] == "off"
    node.write("run/nri/nri.sock", "")
    assert preflight(node)["runtime"]["nri"] == "off"


def test_the_nri_socket_of_another_process_is_not_the_runtimes(preflight, node):
    listener = nri_socket(node)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[listener.fileno()]):
        listener.close()
        assert preflight(node)["runtime"]["nri"] == "off"


def test_an_unknown_allocation_format_is_a_warning_even_with_nri(preflight, node):
    node.add_pod("web")
    node.write("var/lib/kubelet/allocated_pods_state", '{"version": "v3", "data": "{}"}')
    assert codes(preflight(node)["warnings"]) == ["unknown_allocation_format"]
    with nri_socket(node):
        report = preflight(node)
    assert report["resize_signals"] == {"nri": True, "allocation_file": False}
    assert codes(report["warnings"]) == ["unknown_allocation_format"]


def test_among_several_sockets_the_one_with_pods_wins(preflight, node):
    node.write("run/k3s/containerd/containerd.sock", "")
    with CriServer(node.root / "run/crio/crio.sock", name="cri-o"):
        assert preflight(node)["runtime"]["name"] == "cri-o"
        node.add_pod("web")
        assert preflight(node)["runtime"]["name"] == "containerd"


def test_kubelets_endpoint_beats_an_idle_containerd_even_while_it_is_down(preflight, node):
    start_process(node, "kubelet", "--container-runtime-endpoint", "unix:///opt/cri.sock")
    with CriServer(node.root / "opt/cri.sock", [FakePod("web")], name="custom"):
        assert preflight(node)["runtime"]["name"] == "custom"
    assert "/opt/cri.sock" in preflight(node)["runtime"]["error"]


def with_runtime_at(node, path):
    start_process(node, "kubelet", f"--container-runtime-endpoint=unix://{path}")
    return CriServer(f"{node.root}{path}", [FakePod("web")])


@pytest.mark.parametrize("folder", ["/home", "/root", "/run/user", "/dev"])
def test_a_runtime_that_the_units_cannot_see_makes_the_node_unsupported(preflight, node, folder):
    with with_runtime_at(node, f"{folder}/k/cri.sock"):
        report = preflight(node)
    assert (report["verdict"], codes(report["problems"])) == ("unsupported", ["runtime_hidden"])
    assert f"{folder}/k/cri.sock, as they hide {folder}." in report["summary"]


@pytest.mark.parametrize("path", ["/homely/cri.sock", "/opt/home/cri.sock", "/dev/shm/cri.sock"])
def test_the_sandbox_hides_no_more_than_that(preflight, node, path):
    with with_runtime_at(node, path):
        assert preflight(node)["verdict"] == "ready"


@pytest.mark.parametrize(
    ("link", "target", "path"),
    [("k", "home/k", "/k/cri.sock"), ("home/k", "k", "/home/k/cri.sock"), ("home", "h", "/h/cri.sock")],
)
def test_a_link_does_not_lead_around_the_sandbox(preflight, node, link, target, path):
    for folder in (node.root / target, (node.root / link).parent):
        folder.mkdir(parents=True, exist_ok=True)
    (node.root / link).symlink_to(node.root / target)
    with with_runtime_at(node, path):
        assert codes(preflight(node)["problems"]) == ["runtime_hidden"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize(
    ("name", "group", "mode", "problems"),
    [
        ("k", 7, 0o750, ["runtime_hidden"]),
        ("k", 0, 0o750, []),
        ("k", 7, 0o711, []),
        ("k/cri.sock", 7, 0o755, ["runtime_hidden"]),
        ("k/cri.sock", 0, 0o660, []),
    ],
)
def test_the_units_cannot_pass_over_another_users_permissions(preflight, node, name, group, mode, problems):
    with with_runtime_at(node, "/k/cri.sock"):
        os.chown(node.root / name, 7, group)
        os.chmod(node.root / name, mode)
        assert codes(preflight(node)["problems"]) == problems


def test_what_the_units_cannot_see_is_no_sign_of_a_resize(preflight, node):
    node.add_pod("web")
    node.write("home/kubelet/allocated_pods_state", '{"data": "{}"}')
    start_process(node, "kubelet", "--root-dir=/home/kubelet")
    (node.root / "run/nri").symlink_to(node.root / "home")
    with nri_socket(node):
        report = preflight(node)
    assert report["resize_signals"] == {"nri": False, "allocation_file": False}
    assert codes(report["warnings"]).count("path_hidden") == 2


@pytest.mark.parametrize(
    ("state", "switch_all", "warnings"),
    [("enabled", 1, ["sched_ext"]), ("enabled", 0, []), ("disabled", 0, [])],
)
def test_a_sched_ext_scheduler_that_runs_every_task_is_named(preflight, node, state, switch_all, warnings):
    node.add_pod("web")
    for name, text in {"state": state, "switch_all": switch_all, "root/ops": "bpfland"}.items():
        node.write(f"sys/kernel/sched_ext/{name}", f"{text}\n")
    found = preflight(node)["warnings"]
    assert codes(found) == warnings
    assert all("bpfland" in warning["cause"] for warning in found)


def test_an_endpoint_of_kubelets_that_we_cannot_use_is_passed_over(preflight, node):
    start_process(node, "kubelet", "--container-runtime-endpoint=unix://run/relative.sock")
    assert preflight(node)["runtime"]["name"] == "containerd"


@pytest.mark.parametrize(
    "config",
    [
        "cgroupDriver: systemd  # not cgroupfs\r\n# cgroupDriver: cgroupfs\r\ncgroupRoot: '/old'\r\n",
        '{"cgroupDriver":"systemd","cgroupRoot":"/old"}',
    ],
)
def test_kubelets_flags_beat_drop_ins_which_beat_its_config(node, config):
    node.write("etc/kubelet.yaml", config)
    node.write("etc/kubelet.d/10.conf", "cgroupRoot: /new\ncontainerRuntimeEndpoint: unix:///a\n")
    node.write("etc/kubelet.d/20.conf.bak", "cgroupRoot: /ignored\n")
    files = ["--config", "/etc/kubelet.yaml", "--config-dir=/etc/kubelet.d"]
    start_process(node, "kubelet", *files, "--container-runtime-endpoint=unix:///b", "--root-dir=/data")
    assert find_kubelet(NodePaths(str(node.root))) == Kubelet("systemd", "/new", "/data", "unix:///b")


@pytest.mark.parametrize(
    "files",
    [
        ["10.conf", "20/a/1.conf"],
        ["10/9.conf", "20.conf"],
        # By whole paths the order would be the other, as "-" comes before "/".
        ["a/z.conf", "a-b.conf"],
        ["a.conf", "b.conf/1.conf"],
    ],
    ids=str,
)
def test_drop_ins_in_subfolders_are_read_in_kubelets_order(node, files):
    for name, root in zip(files, ("/earlier", "/later")):
        node.write(f"etc/kubelet.d/{name}", f"cgroupRoot: {root}\n")
    node.write("elsewhere/1.conf", "cgroupRoot: /linked\n")
    (node.root / "etc/kubelet.d/zz").symlink_to(node.root / "elsewhere")
    start_process(node, "kubelet", "--config-dir=/etc/kubelet.d")
    assert find_kubelet(NodePaths(str(node.root))).cgroup_root == "/later"


@pytest.mark.parametrize(
    ("file", "text"),
    [("status", "NSpid:\t100\t1\n"), ("status", "Uid:\t1000\t1000\n"), ("cgroup", "0::/kubepods/pod1/c")],
)
def test_a_kubelet_inside_a_container_or_of_a_user_is_not_the_nodes(node, file, text):
    start_process(node, "kubelet")
    node.write(f"proc/100/{file}", text)
    assert find_kubelet(NodePaths(str(node.root))) is None
