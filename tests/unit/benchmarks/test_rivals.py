import pytest

from benchmarks.rivals import home_made
from benchmarks.rivals.cgroup import busy_and_total, read_quota
from benchmarks.rivals.koordinator import KoordinatorModel, next_quota


def make_cgroup(path, quota):
    path.mkdir()
    (path / "cpu.max").write_text(f"{quota} 100000\n")
    (path / "cpu.max.burst").write_text("0\n")
    (path / "cpu.stat").write_text("nr_periods 9\nnr_throttled 0\n")
    return path


def burst(cgroup):
    return int((cgroup / "cpu.max.burst").read_text())


@pytest.fixture
def container(tmp_path):
    return make_cgroup(make_cgroup(tmp_path / "pod", 40_000) / "app.scope", 40_000)


@pytest.mark.parametrize(
    ("quota", "throttled", "node_load", "wanted"),
    [
        (1000, True, 0.1, 1200),
        (2900, True, 0.1, 3000),
        (2000, False, 0.1, 2000),
        (2000, True, 0.47, 2000),
        (2000, True, 0.5, 1600),
        (1100, False, 0.9, 1000),
    ],
    ids=["rises", "ceiling", "stays when quiet", "cooling", "overload", "floor"],
)
def test_the_models_steps(quota, throttled, node_load, wanted):
    assert next_quota(quota, 1000, throttled, node_load) == wanted


def test_the_model_raises_both_levels_once_for_new_throttling(container):
    model = KoordinatorModel(container)
    model.tick(0, 0)
    (container / "cpu.stat").write_text("nr_throttled 3\n")
    model.tick(10, 200)
    model.tick(20, 400)
    assert [(read_quota(level), burst(level)) for level in (container, container.parent)] == [
        (48_000, 40_000)
    ] * 2


def test_the_model_judges_the_node_over_five_seconds(container):
    model = KoordinatorModel(container)
    (container / "cpu.max").write_text("100000 100000\n")
    quotas = []
    for second, busy in enumerate([0, 0, 0, 0, 0, 0, 200, 400, 600]):
        model.tick(busy, 200 * second)
        quotas.append(read_quota(container))
    assert quotas[-2:] == [100_000, 80_000]


def test_the_home_made_loop_leaves_the_pod_and_the_sandbox_out(container):
    sandbox = make_cgroup(container.parent / "sandbox.scope", "max")
    home_made.give_burst(container.parent)
    assert (burst(container), burst(container.parent), burst(sandbox)) == (40_000, 0, 0)


def test_waiting_for_disks_is_idle_and_guest_time_is_not_counted_twice():
    assert busy_and_total("cpu  10 1 5 100 20 2 3 4 7 7\ncpu0 1 1") == (25, 145)
