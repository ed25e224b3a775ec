"""examples/image.yml in a chroot, where no systemd runs and no cgroup is mounted."""

import pytest
import tomllib
from lab import paths
from lab.expectations import unit_property

WORK = "/mnt/image-build"
ROOT = f"{WORK}/root"
UNITS = ["cpuburst.path", "cpuburst.timer", "cpuburst-agent.service"]


@pytest.fixture
def python_in_image(node):
    """The image is an overlay on the guest's own root."""
    node.sh(
        f"mkdir -p {WORK} && mount -t tmpfs tmpfs {WORK} && cd {WORK} && mkdir upper work root"
        f" && mount -t overlay overlay -o lowerdir=/,upperdir={WORK}/upper,workdir={WORK}/work root"
        " && mount -t proc proc root/proc && mount --bind /dev root/dev"
    )
    node.put(f"{WORK}/python3", f'#!/bin/sh\nexec chroot {ROOT} /usr/bin/python3 "$@"\n', 0o755)
    yield f"{WORK}/python3"
    node.sh(f"umount --recursive {WORK} && rmdir {WORK}")


def test_an_image_build_installs_and_enables_and_starts_nothing(node, playbook, python_in_image):
    builder = "cat /etc/containerd/config.toml; systemctl show --property=MainPID containerd"
    before = node.sh(builder)
    variables = {"ansible_python_interpreter": python_in_image, "burst_policy": {"rules": [{"match": "all"}]}}

    def build():
        run = playbook(paths.CHECKOUT / "examples" / "image.yml", variables, limit=node.name)
        assert run.rc == 0
        return run.changed

    # One task installs everything of ours, and another changes containerd's config.
    assert build() == 2
    assert node.sh(f"systemctl --root={ROOT} is-enabled {' '.join(UNITS)}").split() == ["enabled"] * len(
        UNITS
    )
    node.sh(f"chroot {ROOT} /usr/local/bin/cpuburst validate /etc/cpuburst/policy.json")
    config = tomllib.loads(node.sh(f"cat {ROOT}/etc/containerd/config.toml"))
    assert config["plugins"]["io.containerd.nri.v1.nri"] == {"disable": False}

    assert node.run(f"test -e {ROOT}/run/cpuburst").rc == 1
    assert {unit_property(node, unit, "LoadState") for unit in UNITS} == {"not-found"}
    assert node.sh(builder) == before
    assert build() == 0
