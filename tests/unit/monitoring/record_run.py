"""Records real_run.json: the agent's metrics and the latencies of helped and starved pods on a real kernel.

    make bench ARGS='--force tests/unit/monitoring/record_run.py'

It needs cgroup v1, and keeps its pods small, so that it can share a machine.
"""

import json
import platform
import threading
import time
from pathlib import Path

from benchmarks import services, traffic
from benchmarks.cgroups import CPUS

SAMPLES, SAMPLE_S = 4, 30
LENDS = {"max_quota": "400%"}
TOPS_UP = LENDS | {"lend_by": "top-up"}
# By namespace: the limit in millicores, the load, and the rule. A spike is 2.4 times the limit for 1 s.
PODS = {
    "singles-no-limit": (None, "singles", None),
    "singles-burst": (100, "singles", {}),
    "spikes-no-limit": (None, "spikes", None),
    "spikes-raises": (100, "spikes", LENDS | {"lend_by": "raise"}),
    "spikes-top-ups": (100, "spikes", TOPS_UP),
    "spikes-no-rule": (100, "spikes", None),
    "spikes-capped": (100, "spikes", TOPS_UP),
    "steady-no-limit": (None, "steady", None),
    "steady-top-ups": (80, "steady", TOPS_UP | {"max_quota": "1000%"}),
    "steady-small-loan": (50, "steady", TOPS_UP),
    "runaway-burst": (30, "runaway", {}),
    "runaway-top-ups": (30, "runaway", TOPS_UP | {"max_quota": "200%"}),
}
KEPT = ("container_starved", "container_throttled_periods_total", "container_periods_total")


def requests(load, port, turn, seconds):
    if load == "singles":
        return traffic.spike(port, seconds, 15, seconds)
    if load == "steady":
        return traffic.poisson(port, 10, 8, seconds, seed=1)
    return [each for at in range(turn, seconds, 10) for each in traffic.spike(port, 20, 12, 1, at)]


def hide_other_work(node):
    """Our own cgroup comes first, and its use is the node's load, so that a busy machine looks idle."""
    (node.root / "sys/fs/cgroup/cpu/cpu.shares").write_text("100000")
    proc, began = node.root / "proc", time.monotonic()
    proc.unlink()
    proc.mkdir()

    def write():
        busy = int(100 * float((node.root / "sys/fs/cgroup/cpuacct/cpuacct.usage").read_text()) / 1e9)
        idle = 10**6 + int(100 * CPUS * (time.monotonic() - began)) - busy
        lines = [f"cpu {busy} 0 0 {idle} 0 0 0 0", *(f"cpu{n} 0 0 0 0 0 0 0 0" for n in range(CPUS))]
        (proc / "next").write_text("\n".join(lines) + "\n")
        (proc / "next").rename(proc / "stat")

    def keep_writing():
        while True:
            time.sleep(0.02)
            write()

    write()
    threading.Thread(target=keep_writing, daemon=True).start()


def measure(node):
    hide_other_work(node)
    containers = {name: node.add_pod(name, limit or 100, limit)[0] for name, (limit, _, _) in PODS.items()}
    ports = {name: services.serve(node, containers[name]).port for name in PODS if PODS[name][1] != "runaway"}
    node.configure(metrics_dir="/metrics")
    node.start_agent(
        {name: rule for name, (_, _, rule) in PODS.items() if rule is not None},
        namespace_caps=[{"namespaces": "spikes-capped", "cpus": 0.02}],
    )
    for name in PODS.keys() - ports.keys():
        node.start(containers[name].cgroup, node.plan.services["go"][0], "spin", "2")

    scrapes, seconds = [], SAMPLES * SAMPLE_S + 3

    def scrape():
        for _ in range(SAMPLES):
            time.sleep(SAMPLE_S)
            lines = (node.root / "run/cpuburst/metrics.prom").read_text().splitlines()
            kept = [line.rsplit(" ", 1) for line in lines if line.removeprefix("cpuburst_").startswith(KEPT)]
            scrapes.append({series: float(value) for series, value in kept})

    scraper = threading.Thread(target=scrape)
    scraper.start()
    loads = (requests(PODS[name][1], port, turn, seconds) for turn, (name, port) in enumerate(ports.items()))
    latencies = traffic.replay(each for load in loads for each in load)
    scraper.join()

    def p95_ms(port):
        times = sorted(ms for request, ms in latencies.items() if request.port == port)
        return round(times[int(0.95 * len(times))])

    run = {
        "kernel": platform.release(),
        "p95_ms": {name: p95_ms(port) for name, port in ports.items()},
        "series": {name: [each.get(name) for each in scrapes] for name in sorted(set().union(*scrapes))},
    }
    Path(__file__).with_name("real_run.json").write_text(json.dumps(run, indent=1) + "\n")
    return []
