"""Makes the guest pass for the older node of docs/nodes.md, whose versions Debian does not have."""

from pathlib import Path

import pytest
from lab.cluster import Cluster
from lab.target import Target
from lab.waiting import wait_for

RELEASE = "/proc/sys/kernel/osrelease"
RESETS = "/run/lab-resets"
CONTAINERD = "/usr/local/bin/containerd"
DROP_IN = "/run/systemd/system/containerd.service.d/older.conf"
AGENT_DROP_IN = "/run/systemd/system/cpuburst-agent.service.d/older.conf"
RESTART = "systemctl daemon-reload && systemctl restart containerd"


@pytest.fixture(scope="session")
def old_kernel(node):
    """Only the number changes. Ubuntu's 5.15.0-91 is upstream's 5.15.131."""
    node.sh(f"echo 5.15.131 >/run/lab-release && mount --bind /run/lab-release {RELEASE}")
    # The agent's sandbox mounts a /proc of its own.
    node.put(AGENT_DROP_IN, f"[Service]\nBindReadOnlyPaths=/run/lab-release:{RELEASE}\n")
    yield
    node.sh(f"umount {RELEASE} && rm {AGENT_DROP_IN}")


@pytest.fixture(scope="session")
def old_containerd(node):
    """Only the number changes. Gives a function that upgrades it again."""

    def upgrade():
        node.sh(f"[ ! -e {DROP_IN} ] || {{ rm {DROP_IN} {CONTAINERD} && {RESTART}; }}")

    renumber = r"perl -0777 -pe 's/1\.7\.\d\d~/1.7.13~/g'"
    node.sh(f"{renumber} /usr/bin/containerd >{CONTAINERD} && chmod 755 {CONTAINERD}")
    node.put(DROP_IN, f"[Service]\nExecStart=\nExecStart={CONTAINERD}\n")
    node.sh(RESTART)
    yield upgrade
    upgrade()


@pytest.fixture(scope="session")
def web(node, old_kernel, old_containerd):
    cluster = Cluster(node, Target.from_environment())
    yield cluster.pod("web", namespace="prod", limit="400m")
    cluster.remove_pods()


@pytest.fixture(scope="session")
def resets(node, web):
    """Plays the bug on the pod `web`. Gives a function that lists the cgroups that it has hit so far."""
    cgroups = web.cgroups()
    node.put("/run/lab-reset-bug.py", Path(__file__).with_name("reset_bug.py").read_text())
    player = f"python3 /run/lab-reset-bug.py {RESETS} {cgroups.pod.path} {cgroups.container.path}"
    node.sh(f"rm -f {RESETS}; systemd-run --unit=lab-reset-bug {player}")
    wait_for(lambda: node.run(f"test -e {RESETS}").rc == 0, what="the bug's player to start")
    yield lambda: node.sh(f"cat {RESETS}").splitlines()
    node.sh("systemctl stop lab-reset-bug")
