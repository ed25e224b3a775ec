"""A repository and a dump of pods, as a platform with many nodes and teams would have them."""

from __future__ import annotations

import json
import random
from pathlib import Path
from typing import Any

import yaml

NODES, TEAMS, PODS = 400, 30, 12_000
CANARIES = 10
_APPS = ("api", "web", "worker", "cache", "cron")


def write_repository(folder: Path) -> None:
    teams = [f"team{number:02}" for number in range(TEAMS)]
    groups = {"canary": f"node-[000:{CANARIES - 1:03}]", "production": f"node-[{CANARIES:03}:{NODES - 1:03}]"}
    _write(folder / "inventory/hosts.yml", {name: {"hosts": {hosts: None}} for name, hosts in groups.items()})
    rules = [
        {"name": "mesh-sidecars", "match": {"containers": "istio-proxy"}, "burst": 0},
        {"include": "teams"},
        {"name": "everything-else", "match": "all", "burst": "50%"},
    ]
    shared = {
        "burst_teams_dir": "{{ inventory_dir }}/../teams",
        "burst_teams": {team: {"namespaces": [team, f"{team}-*"], "max_quota": "300%"} for team in teams},
        "burst_policy": {"rules": rules},
        "burst_node_name": "{{ inventory_hostname }}",
    }
    _write(folder / "inventory/group_vars/all.yml", shared)
    trial = {"name": "trial", "match": {"labels": "app=web"}, "max_quota": "200%"}
    _write(folder / "inventory/group_vars/canary.yml", {"burst_extra_rules": [trial]})
    for team in teams:
        write_team(folder, team, "100%")


def write_team(folder: Path, team: str, max_quota: str) -> None:
    rules = [
        {"name": "api", "match": {"labels": "app=api"}, "max_quota": max_quota},
        {"name": "workers", "match": {"pods": "worker-*", "namespaces": f"{team}-*"}, "burst": "20ms"},
        {"name": "rest", "match": "all"},
    ]
    _write(folder / f"teams/{team}.yml", {"rules": rules})


def write_pods(path: Path, count: int) -> None:
    chance = random.Random(0)
    items = [_pod(number, chance) for number in range(count)]
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))


def _pod(number: int, chance: random.Random) -> dict[str, Any]:
    """About 1 kB, with the fields that a review reads. kubectl prints several times as much."""
    app, team = chance.choice(_APPS), f"team{chance.randrange(TEAMS):02}"
    limits = {"app": chance.choice(["250m", "500m", "1", "2"]), "istio-proxy": "200m"}
    containers = [
        {
            "name": name,
            "image": f"registry.example.com/{team}/{name}:1.0",
            "resources": {"limits": {"cpu": cpu, "memory": "512Mi"}, "requests": {"cpu": "100m"}},
        }
        for name, cpu in limits.items()
    ]
    metadata = {
        "name": f"{app}-{number:06}",
        "namespace": team + chance.choice(["", "-staging", "-batch"]),
        "uid": f"{chance.getrandbits(128):032x}",
        "labels": {"app": app, "team": team},
        "annotations": {"prometheus.io/scrape": "true"},
    }
    return {
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"nodeName": f"node-{number % NODES:03}", "containers": containers},
        "status": {"phase": "Running", "qosClass": "Burstable", "containerStatuses": containers},
    }


def _write(path: Path, document: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(document, sort_keys=False))
