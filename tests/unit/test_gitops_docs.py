"""The files that docs/gitops.md shows are the ones that the gitops scenario runs."""

import re

from lab.paths import CHECKOUT


def test_the_page_shows_the_example_files_as_they_are():
    page = (CHECKOUT / "docs" / "gitops.md").read_text()
    shown = dict(re.findall(r"\]\(\.\./(examples/\S+)\):\n\n```\w+\n(.*?)```", page, re.DOTALL))
    assert len(shown) == 8
    assert shown == {name: (CHECKOUT / name).read_text() for name in shown}
