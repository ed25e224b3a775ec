"""What the controller reads: `burst_policy`, a kubeconfig, and the manual's own examples."""

import datetime
import re
import textwrap
from pathlib import Path

import pytest
import yaml
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.errors import BadInput
from ansible_collections.cpuburst.node.plugins.plugin_utils.policy_document import checked_policy, policy_hash
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.joining import PARTS, join
from ansible_collections.cpuburst.node.plugins.plugin_utils.validate.notes import Source

CHECKOUT = Path(__file__).parents[3]


def variables_in(document):
    if isinstance(document, dict) and set(PARTS) & set(document):
        yield document
    elif isinstance(document, (dict, list)):
        for child in document.values() if isinstance(document, dict) else document:
            yield from variables_in(child)


def policy_examples():
    """Whatever looks like a policy, so that one in another shape fails and is not passed over.

    Files that a page shows are checked where they are, by the test of the example inventories.
    """
    texts = {}
    for page in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md"), *CHECKOUT.glob("roles/*/README.md")]:
        own = re.sub(r"\]\(\.\./examples/\S+\):\n\n```.*?```", "", page.read_text(), flags=re.DOTALL)
        for n, block in enumerate(re.findall(r"```\w*\n(.*?)```", own, re.DOTALL)):
            texts[f"{page.relative_to(CHECKOUT)}-{n}"] = textwrap.dedent(block)
    return [
        pytest.param(text, id=name)
        for name, text in sorted(texts.items())
        if re.search(r'(?<![\w.])(burst_policy|rules|match|max_quota|exclude_namespaces)"?:', text)
    ]


@pytest.mark.parametrize("text", policy_examples())
def test_every_example_policy_is_valid(text):
    found = list(variables_in(yaml.safe_load(text)))
    assert found
    for variables in found:
        joined = join({"burst_policy": {"rules": []}} | variables, lambda _place: Source())
        assert (joined.mistakes, joined.warnings) == ([], [])


def test_the_hash_ignores_order_and_layout():
    as_map = checked_policy({"rules": [], "version": 1})[1]
    assert as_map == checked_policy(' {"version":1,"rules":[]}')[1]
    assert policy_hash(as_map) == policy_hash('{"version": 1, "rules": []}') != policy_hash('{"rules": []}')


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "burst_policy: is not defined for this host"),
        ([{"match": "all"}], "burst_policy: must be a map"),
        ('{"rules": [] []}', "burst_policy, line 1, column 14: not JSON"),
        ('{"rules": [], "rules": []}', "burst_policy.rules: duplicate key"),
        ({"rules": [], True: 1}, "burst_policy.True: unknown key"),
        (
            {"rules": [{"match": {"labels": {"since": datetime.date(2026, 1, 2)}}}]},
            "burst_policy.rules[0].match.labels.since: a label value must be a string",
        ),
        ({"rules": [{"match": {"pods": ["p" * 250] * 5000}}]}, "burst_policy: is larger than the limit"),
    ],
)
def test_mistakes_are_placed_below_the_variable(value, message):
    with pytest.raises(BadInput) as caught:
        checked_policy(value)
    assert str(caught.value).startswith(message)
