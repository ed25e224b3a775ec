"""The manual's links lead somewhere, and it names what exists. fleet/ validates its policies."""

import re

import pytest
import yaml
from cpuburst.cli import main
from cpuburst.policy.decide import REASONS
from cpuburst.reconcile.wording import SENTENCES
from cpuburst.report.causes import CAUSES
from lab.paths import CHECKOUT
from lab.plan import BOOTS

DOCS = sorted(CHECKOUT.glob("docs/*.md"))
PAGES = [*sorted(CHECKOUT.glob("*.md")), *DOCS, *sorted(CHECKOUT.glob("roles/*/README.md"))]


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


def names_in(*pages):
    return {name for page in pages for name in re.findall(r"`([\w.-]+)[^`]*`", prose(page))}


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


def test_cited_tests_exist():
    cited = {name for name in names_in(*PAGES) if re.fullmatch(r"test_\w+", name)}
    files = [*CHECKOUT.glob("molecule/**/test_*.py"), *CHECKOUT.glob("tests/**/test_*.py")]
    defined = {name for file in files for name in re.findall(r"def (test_\w+)", file.read_text())}
    assert cited
    assert cited - defined == set()


def test_the_support_page_names_each_scenario_beside_its_guest():
    rows = re.findall(r"^\| ([a-z0-9-]+) \|(.*)$", prose(CHECKOUT / "docs" / "support.md"), re.MULTILINE)
    named = {(guest, scenario) for guest, rest in rows for scenario in re.findall(r"`(\w+)`", rest)}
    planned = {(boot.guests[0], scenario) for boot in BOOTS for scenario in boot.scenarios}
    assert planned - named == set()


def test_every_role_variable_is_documented():
    variables = {
        name
        for spec in CHECKOUT.glob("roles/*/meta/argument_specs.yml")
        for name in yaml.safe_load(spec.read_text())["argument_specs"]["main"]["options"]
    }
    assert "burst_policy" in variables
    assert variables - names_in(*DOCS) == set()


def test_every_command_reason_and_finding_is_documented(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    commands = re.findall(r"^    (\w+)", capsys.readouterr().out, re.MULTILINE)
    assert "apply" in commands
    assert {*commands, *REASONS, *CAUSES, *SENTENCES} - names_in(CHECKOUT / "docs" / "operations.md") == set()
