"""The example files that the manual shows are the ones that the tests run."""

import re

from lab.paths import CHECKOUT


def test_the_manual_shows_the_example_files_as_they_are():
    pages = "".join(page.read_text() for page in CHECKOUT.glob("docs/*.md"))
    shown = dict(re.findall(r"\]\(\.\./(examples/\S+)\):\n\n```\w+\n(.*?)```", pages, re.DOTALL))
    assert "examples/gitops/inventory/pools.yml" in shown
    assert shown == {name: (CHECKOUT / name).read_text() for name in shown}
