from benchmarks.store import Store


def test_a_part_replaces_only_its_own_key(tmp_path):
    store = Store(tmp_path / "docs", tmp_path / "raw")
    other = {"p99": {"value": 1.5, "low": -1}, "quotas": [None, 4], "notes": ["[\n1\n]"]}
    store.merge("starts", {"old": 1})
    store.merge("cost", other)
    store.merge("starts", {"new": 2})
    assert store.results() == {"starts": {"new": 2}, "cost": other}


def test_a_part_measured_elsewhere_leaves_the_others_their_machine(tmp_path):
    store = Store(tmp_path / "docs", tmp_path / "raw")
    store.note_machine("starts", {"cpu": "old"})
    store.note_machine("cost", {"cpu": "old"})
    store.note_machine("cost", {"cpu": "new"})
    assert store.results()["measured_on"] == {"starts": {"cpu": "old"}, "cost": {"cpu": "new"}}
