"""The manual's links lead somewhere, and it names what exists. fleet/ validates its policies."""

import re

import pytest
from lab.paths import CHECKOUT
from lab.plan import BOOTS

DOCS = sorted(CHECKOUT.glob("docs/*.md"))
LAB = CHECKOUT / "docs" / "development" / "lab.md"
PAGES = [
    *sorted(CHECKOUT.glob("*.md")),
    *sorted(CHECKOUT.glob("docs/**/*.md")),
    *sorted(CHECKOUT.glob("roles/*/README.md")),
]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each relative link or image."""
    targets = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    return [
        ((page.parent / path).resolve() if path else page, anchor)
        for path, _, anchor in (target.partition("#") for target in targets)
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_resolve(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(DOCS) - {file for file, _ in links(CHECKOUT / "README.md")} == set()


def test_the_pages_that_messages_and_alerts_name_exist():
    files = [
        *CHECKOUT.glob("plugins/**/*.py"),
        *CHECKOUT.glob("roles/**/*.yml"),
        CHECKOUT / "monitoring/alerts.yml",
    ]
    named = {name for file in files for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [name for name in named if not (CHECKOUT / name).exists()] == []


def test_the_lab_page_names_each_scenario_beside_its_guest():
    rows = re.findall(r"^\| ([a-z0-9-]+) \|(.*)$", prose(LAB), re.MULTILINE)
    named = {(guest, scenario) for guest, rest in rows for scenario in re.findall(r"`(\w+)`", rest)}
    planned = {(boot.guests[0], scenario) for boot in BOOTS for scenario in boot.scenarios}
    assert planned - named == set()
