"""Samples services at a generous limit, and then serves the same loads at the limit and rule advised."""

from __future__ import annotations

import json
import random
import subprocess
import time
from collections.abc import Callable
from typing import Any

import yaml

from benchmarks import traffic
from benchmarks.estimates import Row, row
from benchmarks.node import Node
from benchmarks.services import serve
from plugins.plugin_utils.advise.run import build_run

GENEROUS_M, REQUEST_M = 2000, 100
APART_S, SAMPLED_ROUNDS = 6, 3
# By namespace: its name in the results, and one round's requests for a port and a seed.
LOADS: dict[str, tuple[str, Callable[[int, int], list[traffic.Request]]]] = {
    "random": ("Small requests at random", lambda port, seed: traffic.poisson(port, 75, 4, 1.5, seed)),
    "long": ("Spikes of 1 s", lambda port, _seed: traffic.spike(port, 20, 30, 1)),
    "steep": ("Spikes of 0.3 s", lambda port, _seed: traffic.spike(port, 30, 9, 0.3)),
}


def check(node: Node) -> list[Row]:
    advice = build_run({"bench": [{"advice": _sample(node)}]}, [], least_seen_s=0)
    proposed = {each["name"]: each for each in yaml.safe_load(advice["policy_yaml"])["burst_policy"]["rules"]}
    limits, rules, services = {}, {}, {}
    for workload in advice["workloads"]:
        name = workload["namespace"]
        limits[name] = workload["enough_limit_millicores"]
        if not workload["can_lower_limit"]:
            raise SystemExit(f"advise gives no lower limit for {name}: {workload}")
        rules[name] = {
            key: value for key, value in proposed[workload["rule"]].items() if key not in ("name", "match")
        }
        services[name, "no_limit"] = serve(node, node.add_pod("no-limit", REQUEST_M, None)[0])
        services[name, "us"] = serve(node, node.add_pod(name, REQUEST_M, limits[name])[0])
    node.start_agent(rules)

    latencies: dict[tuple[str, str], list[list[float]]] = {key: [] for key in services}
    chance = random.Random(0)
    # With other seeds than the sample's, as tomorrow's requests are not today's.
    for seed in range(SAMPLED_ROUNDS, SAMPLED_ROUNDS + (node.plan.rounds or 7)):
        for (name, arm), service in services.items():
            time.sleep(chance.uniform(0, 0.1))
            latencies[name, arm].append(list(traffic.replay(LOADS[name][1](service.port, seed)).values()))
    rows = []
    for name, (case, _requests) in LOADS.items():
        base, notes = latencies[name, "no_limit"], {"limit": f"{limits[name]}m", **rules[name]}
        notes["throttled periods"] = services[name, "us"].container.throttled_periods()
        rows.append(row(case, "no_limit", "p99", "ms", base))
        rows.append(
            row(case, "us", "p99", "ms", latencies[name, "us"], base) | {"aim": [0, 1.1], "notes": notes}
        )
    return rows


def _sample(node: Node) -> Any:
    services = {name: serve(node, node.add_pod(name, GENEROUS_M, GENEROUS_M)[0]) for name in LOADS}
    command = node.helper("advise", "--json", f"--duration={APART_S * SAMPLED_ROUNDS}s")
    # It would take the first minute of a process for its start, so it sees none.
    blind = ["unshare", "--pid", "--fork", *command]
    with subprocess.Popen(blind, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as sampler:
        traffic.replay(
            request._replace(at_s=request.at_s + 1 + APART_S * seed + 1.5 * place)
            for seed in range(SAMPLED_ROUNDS)
            for place, (name, service) in enumerate(services.items())
            for request in LOADS[name][1](service.port, seed)
        )
        output, errors = sampler.communicate()
    if sampler.returncode:
        raise SystemExit(f"cpuburst advise failed:\n{errors}")
    for service in services.values():
        service.process.kill()
        service.process.wait()
        node.remove_pod(service.container)
    return json.loads(output)
