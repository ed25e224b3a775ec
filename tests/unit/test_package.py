"""What goes into the tarball, and what the collection says of its own past. tests/install builds it."""

import ast
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from lab.paths import CHECKOUT
from provision.artefact import pack_sources

from tools.package import PackageError, stage, web_address

RELEASES = {"0.1.0": "8c194e8", "0.2.0": "8003a61"}
DOCUMENTED = (
    "plugins/modules/*.py",
    "plugins/lookup/*.py",
    "plugins/filter/*.py",
    "roles/*/meta/argument_specs.yml",
)


@pytest.mark.parametrize(
    "remote",
    [
        "https://git.example.com/ops/node",
        "https://me:secret@git.example.com/ops/node.git/?token=secret",
        "git@git.example.com:ops/node.git",
        "ssh://git@git.example.com:2222/ops/node.git\n",
    ],
)
def test_a_remote_gives_the_public_address(remote):
    assert web_address(remote) == "https://git.example.com/ops/node"


@pytest.mark.parametrize(
    "remote", ["", "/srv/node.git", "../node", "file:///srv/node", "https://example.com"]
)
def test_no_address_is_invented(remote):
    with pytest.raises(PackageError, match="make dist REPOSITORY="):
        web_address(remote)


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    copy = tmp_path_factory.mktemp("packed")
    stage(CHECKOUT, copy, "https://git.example.com/ops/node")
    return copy


def test_the_product_is_packed_and_no_tests_or_data(packed):
    files = {path.relative_to(packed) for path in packed.rglob("*") if path.is_file()}
    files.add(Path("plugins/module_utils/cpuburst/__main__.py"))
    for pattern in (
        "plugins/**/*.py",
        "plugins/**/*.j2",
        "roles/**/*.yml",
        "playbooks/**/*.yml",
        "docs/*.md",
    ):
        assert {path.relative_to(CHECKOUT) for path in CHECKOUT.glob(pattern)} - files == set()
    assert {path.suffix for path in files if path.parts[0] == "docs"} <= {".md", ".svg", ".png"}
    assert [path for path in files if re.search(r"\btests?[/_]|molecule|\.pyc$", str(path))] == []
    assert (
        yaml.safe_load((packed / "galaxy.yml").read_text())["repository"]
        == "https://git.example.com/ops/node"
    )


def test_the_tarball_installs_the_same_helper_as_a_clone(packed):
    helper = "plugins/module_utils/cpuburst"
    assert pack_sources(str(packed / helper)) == pack_sources(str(CHECKOUT / helper))


def test_galaxy_takes_the_name_of_every_packed_source_file(packed):
    names = {path.stem for path in packed.glob("plugins/**/*.py")} - {"__init__"}
    assert [name for name in names if not re.fullmatch(r"(?!.*__)[a-z_][0-9a-z_]*", name)] == []


def test_every_packed_link_leads_to_a_packed_file(packed):
    links = [
        page.parent / target
        for page in packed.rglob("*.md")
        for target in re.findall(r"\]\((?!\w+:)([^)#\s]+)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def staged(tmp_path, repository, page, text):
    files = {
        "galaxy.yml": "build_ignore: [docs/*.json]",
        "docs/b.md": "",
        "docs/data.json": "",
        "docs/c.svg": "",
        "pods.json": "",
    }
    (tmp_path / "source/docs").mkdir(parents=True)
    for name, content in (files | {page: text}).items():
        (tmp_path / "source" / name).write_text(content)
    stage(tmp_path / "source", tmp_path / "copy", repository)
    assert not (tmp_path / "copy/pods.json").exists()
    return (tmp_path / "copy" / page).read_text()


GITHUB = "https://github.com/example/node"


@pytest.mark.parametrize(
    ("repository", "page", "text", "expected"),
    [
        (
            "https://example.com/node",
            "docs/a.md",
            "[b](b.md#x) [`d`](data.json) `[e](e)`",
            "[b](b.md#x) `d` `[e](e)`",
        ),
        (
            GITHUB,
            "docs/a.md",
            "[b](b.md) [d](data.json)",
            f"[b](b.md) [d]({GITHUB}/blob/HEAD/docs/data.json)",
        ),
        (GITHUB, "README.md", "[b](docs/b.md#x)", f"[b]({GITHUB}/blob/HEAD/docs/b.md#x)"),
        (GITHUB, "README.md", "![c](docs/c.svg) [f](#f)", f"![c]({GITHUB}/raw/HEAD/docs/c.svg) [f](#f)"),
    ],
)
def test_links_are_rewritten(tmp_path, repository, page, text, expected):
    assert staged(tmp_path, repository, page, text) == expected


def test_a_broken_link_stops_the_build(tmp_path):
    with pytest.raises(PackageError, match=r"README\.md links to gone\.md"):
        staged(tmp_path, GITHUB, "README.md", "[a](gone.md)")


def git(*arguments):
    return subprocess.run(
        ["git", "-C", CHECKOUT, *arguments], capture_output=True, text=True, check=False
    ).stdout


def versions_added(path, text):
    """Of a plugin or role, under the name "", and of each option, which is as old unless it says so."""
    if not text:
        return {}
    if path.suffix == ".yml":
        spec = yaml.safe_load(text)["argument_specs"]["main"]
    else:
        assigned = (each for each in ast.parse(text).body if isinstance(each, ast.Assign))
        spec = yaml.safe_load(
            next(each.value.value for each in assigned if each.targets[0].id == "DOCUMENTATION")
        )
    own = spec.get("version_added")
    return {"": own} | {
        name: each.get("version_added", own) for name, each in spec.get("options", {}).items()
    }


def untrue_versions():
    current = yaml.safe_load((CHECKOUT / "galaxy.yml").read_text())["version"]
    for path in sorted(
        file.relative_to(CHECKOUT) for pattern in DOCUMENTED for file in CHECKOUT.glob(pattern)
    ):
        past = {
            release: versions_added(path, git("show", f"{commit}:{path}"))
            for release, commit in RELEASES.items()
        }
        for name, said in versions_added(path, (CHECKOUT / path).read_text()).items():
            if said != (first := next((release for release in past if name in past[release]), current)):
                yield str(path), name, first


def test_version_added_is_the_first_release_that_had_it():
    if not all(git("cat-file", "-t", commit) for commit in RELEASES.values()):
        pytest.skip("needs the history; run `git fetch --unshallow`")
    assert list(untrue_versions()) == []
