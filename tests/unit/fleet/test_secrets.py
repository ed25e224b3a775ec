"""No playbook takes a secret off a node, or sends it one. The real modules run, on a node in a folder.

containerd's config is not below that folder, so test_containerd_task.py looks for its passwords.
"""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from fakes.node import FakeNode

CHECKOUT = Path(__file__).parents[3]
KINDS = ("key", "certificate", "token", "other-user", "argument", "annotation")
SECRETS = {kind: f"planted-{kind}-7f3a9c1e5b" for kind in KINDS}
EMBEDDED = {kind: base64.b64encode(SECRETS[kind].encode()).decode() for kind in ("key", "certificate")}
# In the order of a node's life, each with a module that must have reached the node.
PLAYBOOKS = {
    "validate": None,
    "survey": "burst_facts",
    "site": "burst_install",
    "status": "burst_status",
    "why": "burst_why",
    "advise": "advise_sample",
    "disable": "burst_brake",
    "enable": "burst_brake",
    "cgroup_v2": "cgroup_v2_boot",
    "uninstall": "burst_uninstall",
}


def spellings(secret):
    """Plain, and the part of its base64 that does not depend on what is around it, at each alignment."""
    yield secret
    for shift in range(3):
        yield base64.b64encode(b"." * shift + secret.encode()).decode()[4:-4]


def leaks(text):
    return [
        secret
        for secret in (*SECRETS.values(), *EMBEDDED.values())
        if any(s in text for s in spellings(secret))
    ]


@pytest.mark.parametrize("before", ["", "a", "ab"])
def test_a_secret_is_found_in_base64_wherever_it_starts(before):
    assert leaks(base64.b64encode(f"{before}{SECRETS['token']}\n".encode()).decode()) == [SECRETS["token"]]


def plant(node, kubeconfig):
    user = {
        "client-key-data": EMBEDDED["key"],
        "client-certificate-data": EMBEDDED["certificate"],
        "token": SECRETS["token"],
    }
    document = {
        "current-context": "node",
        "contexts": [{"name": "node", "context": {"cluster": "c", "user": "node"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://api.example.test"}}],
        "users": [
            {"name": "admin", "user": {"token": SECRETS["other-user"]}},
            {"name": "node", "user": user},
        ],
    }
    # At the path itself too, where a module of Ansible's own would read it.
    kubeconfig.write_text(yaml.safe_dump(document))
    node.write(kubeconfig.relative_to("/"), kubeconfig.read_text())
    node.write("proc/7/comm", "kubelet\n")
    node.write("proc/7/cmdline", f"kubelet\0--kubeconfig={kubeconfig}\0--token={SECRETS['argument']}\0")
    applied = {"kubectl.kubernetes.io/last-applied-configuration": SECRETS["annotation"]}
    node.add_pod("web", namespace="shop", annotations=applied)


def write_inventory(folder, node):
    python, here = folder / "python", Path(__file__).parent
    python.write_text(
        f"#!/bin/sh\nPYTHONPATH='{CHECKOUT}/collections' exec '{sys.executable}' '{here}/node_python.py'"
        f" '{node.root}' \"$@\"\n"
    )
    python.chmod(0o755)
    variables = {
        "ansible_connection": "local",
        "ansible_python_interpreter": str(python),
        "ansible_become": False,
        "burst_policy": {"rules": [{"name": "shop", "match": {"namespaces": "shop"}}]},
        "burst_kubeconfig": "auto",
        "burst_verify_timeout": 0,
        "cpuburst_manage_nri": False,
        "cpuburst_drift_timeout": 0,
        "cpuburst_why_duration": "5s",
        "cpuburst_advise_duration": "5s",
        "cpuburst_advise_root": str(node.root),
    }
    (folder / "hosts.json").write_text(json.dumps({"all": {"hosts": {"node": variables}}}))


def output_of(playbook, folder):
    command = [Path(sys.executable).with_name("ansible-playbook"), "-vvvv", "--diff", "-i", "hosts.json"]
    variables = f"cpuburst_hosts=all cpuburst_pod=shop/web cpuburst_json_file={playbook}.json"
    return subprocess.run(
        [*command, "-e", variables, f"cpuburst.node.{playbook}"],
        cwd=folder,
        env={
            "PATH": os.environ["PATH"],
            "LC_ALL": "C.UTF-8",
            "ANSIBLE_HOME": str(folder.parent),
            "ANSIBLE_REMOTE_TMP": str(folder.parent),
            "ANSIBLE_COLLECTIONS_PATH": str(CHECKOUT / "collections"),
            "ANSIBLE_NO_TARGET_SYSLOG": "1",
            # Adds each module's raw reply, as -vvv does over SSH.
            "ANSIBLE_DEBUG": "1",
        },
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    ).stdout


@pytest.mark.playbook
def test_no_playbook_shows_sends_or_stores_a_secret(tmp_path):
    assert set(PLAYBOOKS) == {path.stem for path in CHECKOUT.glob("playbooks/*.yml")}
    controller = tmp_path / "controller"
    controller.mkdir()
    with FakeNode() as node:
        plant(node, tmp_path / "kubelet.conf")
        write_inventory(controller, node)
        for playbook, module in PLAYBOOKS.items():
            node.write("payloads", "")
            output, sent = output_of(playbook, controller), (node.root / "payloads").read_text()
            (tmp_path / f"{playbook}.log").write_text(output)
            assert (playbook, leaks(output), leaks(sent)) == (playbook, [], [])
            assert "PLAY RECAP" in output
            assert "Traceback" not in output, playbook
            assert module is None or f"cpuburst.node.{module}" in sent, playbook
            if playbook == "site":
                key = node.root / "etc/cpuburst/api-client-key.pem"
                assert (key.read_text(), key.stat().st_mode & 0o777) == (SECRETS["key"], 0o600)
    assert leaks("".join(path.read_text() for path in controller.rglob("*") if path.is_file())) == []
