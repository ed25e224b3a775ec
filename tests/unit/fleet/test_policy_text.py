"""A policy that reaches the controller as text, as from a lookup."""

import json

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util import errors
from ansible_collections.cpuburst.node.plugins.plugin_utils.policy_document import checked_policy

AS_MAP = {"rules": [{"match": {"pods": "a"}, "burst": "50%"}, {"match": {"pods": "b"}, "burst": "50%"}]}
AS_YAML = "# Ours.\nrules:\n- &a\n  match: {pods: a}\n  burst: 50%\n- <<: *a\n  match:\n    pods: b\n"


@pytest.mark.parametrize(
    "text",
    [
        AS_YAML,
        "\ufeff---\r\n" + AS_YAML.replace("\n", "\r\n") + "---\r\n",
        "\ufeff" + json.dumps(AS_MAP, indent="\t"),
        str(AS_MAP),
    ],
)
def test_a_policy_as_text_is_the_same_as_the_map(text):
    assert checked_policy(text)[1] == checked_policy(AS_MAP)[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" # Nothing yet.\n", "burst_policy: is empty"),
        ("files/policy.yml", "burst_policy: must be a map of version, rules"),
        ("rules: []\nrules: []", "burst_policy, line 2, column 1: duplicate key 'rules'"),
        ("rules:\n\t- match: all", "burst_policy, line 2, column 1: not YAML"),
        ("rules:\n- match: {namespaces: *}", "starts with ! or * in quotes"),
        ("rules:\n- match:\n    labels: !canary", "starts with ! or * in quotes"),
        ("rules: []\n---\nrules: []", "has 2 YAML documents"),
        ("rules:\n- match:\n    labels:\n      app:", "labels.app: has no value; give one"),
        ("rules: 2026-13-45", "line 1, column 8: '2026-13-45' is not a valid timestamp"),
        ("rules: \0", "burst_policy, byte 7: not YAML text"),
        ("rules: &a [*a]", "has an alias inside"),
        ('\ufeff{"rules": [}', "burst_policy, line 1, column 12: not JSON"),
        ("rules: [{match: {namespaces: cattle-.*}}]", "burst_policy.rules[0].match.namespaces: 'cattle-.*'"),
        pytest.param(
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases",
            id="aliases",
        ),
    ],
)
def test_mistakes_in_a_policy_as_text(text, message):
    with pytest.raises(errors.BadInput) as caught:
        checked_policy(text)
    assert message in str(caught.value)
