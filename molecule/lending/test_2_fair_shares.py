"""Twenty hungry pods of one namespace and one of another, on a node that has not enough for all."""

import signal

import pytest
from lab.expectations import POLICY_FILE, other_policy, stopped, wait_for_burst
from use import Use, pids_in

pytestmark = pytest.mark.v2_is_enough

CEILING, MANY, SMALL, LARGE = 0.8, 20, 0.02, 0.1
SETTLED = (3, 13)
BURN, AT_ONCE = ["workload", "burn"], 5


def start_small_pods(cluster, numbers):
    """runc starts a container within its limit, and at 20m an emulated one can outlast kubelet's patience."""
    pods = [
        cluster.pod(f"many-{number}", namespace="many", limit="200m", command=BURN, wait=False)
        for number in numbers
    ]
    for pod in pods:
        pod.wait_running().resize("20m")
    for pod in pods:
        wait_for_burst(pod, 2_000, timeout=120)
    return pods


@pytest.fixture(scope="module")
def latecomer(node, module_cluster):
    """The use of all, from the moment that the one pod wakes up; its cgroup; the others' cgroups."""
    node.sh("cpuburst disable --lending")
    one = module_cluster.pod("one", namespace="one", limit="100m", command=[*BURN, "2"])
    many = [
        pod
        for first in range(0, MANY, AT_ONCE)
        for pod in start_small_pods(module_cluster, range(first, first + AT_ONCE))
    ]
    cgroups = [pod.cgroups().container.path for pod in (one, *many)]
    pids = pids_in(node, cgroups[0])
    node.sh(f"kill -STOP {pids[0]}")
    percent = f"{CEILING:.0%}"
    policy = node.json(f"cat {POLICY_FILE}") | {"node_threshold": percent, "node_ceiling": percent}
    # Emulated, their bursts of work pass the threshold, and then nothing is lent.
    with other_policy(node, policy), stopped(node, "kubelet", "cpuburst.timer"):
        # Until the passes that this sets off have ended, and the one pod has been quiet for long enough.
        node.sh("cpuburst enable; sleep 15")
        return Use(node, SETTLED[1], cgroups, signal.SIGCONT, pids), cgroups[0], cgroups[1:]


def test_the_namespaces_get_equal_shares(latecomer):
    use, one, many = latecomer
    shares = use.cpus(one, *SETTLED) - LARGE, sum(use.cpus(each, *SETTLED) - SMALL for each in many)
    print(f"borrowed: {shares[0]:.3f} CPUs by the one pod, {shares[1]:.3f} by the twenty")
    assert shares[0] > LARGE, f"little was lent, on a node {use.share_of_node(*SETTLED):.0%} busy"
    assert shares[0] == pytest.approx(shares[1], rel=0.1)


def test_the_latecomer_has_its_share_within_a_second(latecomer):
    use, one, many = latecomer
    assert use.cpus(one, -1, -0.2) == 0
    assert use.share_of_node(-1, 0) > CEILING - 0.1, "not all idle CPU was lent before"
    mine, theirs = use.cpus(one, 0.5, 1.5) - LARGE, sum(use.cpus(each, 0.5, 1.5) - SMALL for each in many)
    print(f"around 1 s: {mine:.3f} CPUs of a fair {(mine + theirs) / 2:.3f}")
    assert mine >= 0.9 * (mine + theirs) / 2


def test_the_node_stays_at_its_ceiling(latecomer):
    use = latecomer[0]
    shares = [round(use.share_of_node(start, start + 2), 3) for start in range(*SETTLED, 2)]
    print(f"the node's use, 2 s at a time: {shares}")
    assert CEILING - 0.1 <= min(shares) <= max(shares) <= CEILING + 0.03
