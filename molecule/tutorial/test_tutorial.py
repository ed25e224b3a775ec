"""The commands of docs/tutorial.md, as they stand in the page, for a user who has only a clone.

The collection is installed from git, so this tests the last commit.
"""

import json
import os
import re
import subprocess

import pytest
import yaml
from lab import binaries
from lab.commands import run
from lab.paths import CHECKOUT
from lab.target import Target

TARGET = Target.from_environment()
PAGE = (CHECKOUT / "docs" / "tutorial.md").read_text()
STEPS = re.findall(r"^## \d\. (.*?)(?=^## )", PAGE, re.DOTALL | re.MULTILINE)
TEMPLATE = "7c5ddbdf54"
CONTAINERD_CONFIG = "/etc/containerd/config.toml"


class Reader:
    """Types a step's commands into a shell, and writes the inventory where the page shows one."""

    def __init__(self, home, node):
        self.folder, self.node = CHECKOUT, node
        inherited = {name: value for name, value in TARGET.environment().items() if "ANSIBLE_" not in name}
        path = os.pathsep.join([str(binaries.kubernetes(TARGET.kubernetes)), inherited["PATH"]])
        self.environment = inherited | {"HOME": str(home), "PATH": path, "KUBECONFIG": str(TARGET.kubeconfig)}

    def follow(self, step):
        output = ""
        for language, block in re.findall(r"```(\w+)\n(.*?)```", step, re.DOTALL):
            if language == "sh":
                output += self._type(block)
            elif language == "yaml":
                self._write_inventory(yaml.safe_load(block))
        return output

    def _type(self, commands):
        done = subprocess.run(
            ["bash", "-e", "-c", f"{commands}\necho; pwd"],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        print(commands, done.stdout)
        assert done.returncode == 0
        self.folder = done.stdout.splitlines()[-1]
        return done.stdout

    def _write_inventory(self, inventory):
        host = json.loads(run("ansible-inventory", "-i", TARGET.inventory, "--host", self.node.name))
        groups = inventory["all"]["children"]
        groups["canary"]["hosts"], groups["production"]["hosts"] = {self.node.name: host}, {}
        with open(os.path.join(self.folder, "inventory", "hosts.yml"), "w") as file:
            yaml.safe_dump(inventory, file)


@pytest.fixture
def web(cluster):
    """29 ms of work at a time, against a quota of 20 ms."""
    return cluster.pod(
        f"web-{TEMPLATE}-x2k9p",
        namespace="shop",
        labels={"pod-template-hash": TEMPLATE},
        limit="200m",
        command=["workload", "spike", "29", "730"],
    )


def bursts(pod):
    now = pod.cgroups()
    return now.pod.burst, now.container.burst


def test_the_tutorial_ends_the_throttling_and_leaves_nothing(node, web, tmp_path_factory):
    install, find, review, apply, see, undo = STEPS
    reader = Reader(tmp_path_factory.mktemp("home"), node)
    containers, config = web.container_ids(), node.sh(f"cat {CONTAINERD_CONFIG}")

    assert re.search(rf"^{node.name} .* ready\b", reader.follow(install), re.MULTILINE)
    assert "shop/Deployment/web/app: give it burst" in reader.follow(find)
    assert re.search(r"^shop/Deployment/web/app .* burst 100%$", reader.follow(review), re.MULTILINE)
    assert bursts(web) == (0, 0)

    assert reader.follow(apply).count("1 container gained, 0 lost") == 2
    assert bursts(web) == (20_000, 20_000)
    assert "1 of 1 throttled workload is fixed" in reader.follow(see)

    reader.follow(undo)
    assert bursts(web) == (0, 0)
    assert node.run("ls -d /etc/cpuburst /usr/local/bin/cpuburst").stdout == ""
    assert (web.container_ids(), node.sh(f"cat {CONTAINERD_CONFIG}")) == (containers, config)
