"""The manual's policies for those who come from Koordinator, run as they are printed."""

import re
from pathlib import Path

import pytest
import yaml
from cpuburst.policy.parse import parse_policy
from policy.policy_samples import decision

PAGE = (Path(__file__).parents[3] / "docs" / "migration.md").read_text()
FOR_ALL, BY_ANNOTATION = (
    yaml.safe_load(block)["burst_policy"] for block in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
)
AUTO = {"koordinator.sh/cpuBurst": '{"policy": "auto"}'}


@pytest.mark.parametrize(
    ("recipe", "annotations", "usual"),
    [
        (FOR_ALL, {}, (100_000, 300_000)),
        (FOR_ALL, AUTO, (100_000, 300_000)),
        (BY_ANNOTATION, AUTO, (100_000, None)),
    ],
)
@pytest.mark.parametrize("qos", ["LSE", "LSR", "BE", "LS", "SYSTEM", None])
def test_the_classes_that_koordinator_skips_get_nothing(recipe, annotations, usual, qos):
    found = decision(recipe, labels={"koordinator.sh/qosClass": qos} if qos else {}, annotations=annotations)
    assert (found.burst_us, found.max_quota_us) == ((0, None) if qos in ("LSE", "LSR", "BE") else usual)


def test_as_with_the_peers_quotas_are_raised_up_to_one_threshold():
    policy = parse_policy(FOR_ALL)
    assert (policy.node_threshold_percent, policy.holds_back_sustained_loans) == (50, False)
    assert decision(FOR_ALL, annotations=AUTO).lending.lend_by == "raise"
