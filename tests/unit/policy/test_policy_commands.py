"""What `cpuburst validate` and `cpuburst explain` say of a policy."""

import json

import pytest
from cpuburst.cli import main
from policy_samples import container, manifest, one_rule


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(name, policy, *flags, pods=()):
        (tmp_path / "policy").write_text(json.dumps(policy))
        (tmp_path / "pods").write_text(json.dumps({"items": pods}))
        code = main([name, "--policy=policy", "--root=.", *flags, *["--pods=pods"] * (name == "explain")])
        return (code, *capsys.readouterr())

    return command


def test_validate_lists_every_mistake(run):
    code, out, err = run("validate", one_rule(brust=0, priority="hihg") | {"node_ceiling": 9}, "--json")
    mistakes = [
        "policy: rules[0].brust: unknown key; did you mean 'burst'? (rule only)",
        "policy: rules[0].priority: 'hihg' is not a priority; did you mean 'high'? (rule only)",
        "policy: node_ceiling: 9 needs a unit, as in 50%",
    ]
    assert (code, json.loads(out)) == (2, {"error": mistakes[0], "mistakes": mistakes})
    assert err.splitlines() == [f"cpuburst: {each}" for each in mistakes]


@pytest.mark.parametrize("name", ["validate", "explain"])
def test_what_only_the_controller_refuses_is_a_warning(run, name):
    code, _out, err = run(name, one_rule() | {"exclude_namespaces": ["kube-system", "cattle-.*"]})
    assert code == 0
    assert err.startswith("cpuburst: warning: exclude_namespaces[1]: 'cattle-.*' can match no namespace")


TERMS = (
    "max_quota_us",
    "lend_by",
    "quota_budget_seconds",
    "startup_quota_us",
    "startup_time_seconds",
    "priority",
)


@pytest.mark.parametrize(
    ("keys", "terms", "words"),
    [
        ({}, [None] * 6, ""),
        ({"max_quota": "300m", "priority": "high"}, [None] * 6, ""),
        (
            {"max_quota": "300%", "quota_budget": "1m", "lend_by": "top-up", "priority": "high"},
            [120_000, "top-up", 60, None, None, "high"],
            ", max_quota 300% (1200m), lend_by top-up, quota_budget 60s, priority high",
        ),
        (
            {"startup_quota": 2, "startup_time": "90s"},
            [None, None, None, 200_000, 90, "normal"],
            ", startup_quota 500% (2000m), startup_time 90s",
        ),
    ],
)
def test_explain_shows_the_keys_that_have_an_effect(run, keys, terms, words):
    (row,) = json.loads(run("explain", one_rule(**keys), "--json", pods=[manifest()])[1])["containers"]
    assert [row[key] for key in TERMS] == terms
    assert run("explain", one_rule(**keys), pods=[manifest()])[1].endswith(f"  matched{words}\n")


def test_explain_names_a_pod_that_it_leaves_out(run):
    pods = [manifest(container(limits={"cpu": "lots"})), manifest()]
    code, out, err = run("explain", one_rule(), "--json", pods=pods)
    (sentence,) = json.loads(out)["unreadable"]
    assert (code, len(json.loads(out)["containers"]), err) == (0, 1, f"cpuburst: warning: {sentence}\n")
    assert sentence.startswith("prod/web is left out: items[0]")
