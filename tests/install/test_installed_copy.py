"""What Ansible's own tools say of the installed collection. Needs no guest."""

import json
import os
import shutil
import subprocess

import pytest
from lab import paths, pythons
from lab.installing import ANSIBLE_PYTHONS, NEWEST_ANSIBLE, OLDEST_ANSIBLE, Controller

# Action plugins are documented by the module of the same name.
UNDOCUMENTED_FOLDERS = {"action", "module_utils", "plugin_utils", "doc_fragments", "__pycache__"}
PLUGIN_FOLDERS = sorted(
    {path.name for path in (paths.CHECKOUT / "plugins").glob("*/")} - UNDOCUMENTED_FOLDERS
)
# For each of these, ansible-test first downloads a script from ci-files.testing.ansible.com.
NEED_THE_INTERNET = (
    "ansible-doc",
    "changelog",
    "import",
    "pep8",
    "pylint",
    "runtime-metadata",
    "validate-modules",
    "yamllint",
)


@pytest.fixture(scope="module", params=ANSIBLE_PYTHONS)
def controller(request, tmp_path_factory):
    controller = Controller(request.param, tmp_path_factory.mktemp("home"))
    controller.install_from_tarball()
    return controller


def names_in(pattern):
    return {f"cpuburst.node.{path.stem}" for path in paths.CHECKOUT.glob(pattern) if path.stem != "__init__"}


def documentation(controller, kind):
    listed = json.loads(controller.run("ansible-doc", "--json", "--type", kind, "--list", "cpuburst.node"))
    return json.loads(controller.run("ansible-doc", "--json", "--type", kind, *listed))


def test_ansible_doc_shows_every_role(controller):
    roles = documentation(controller, "role")
    assert set(roles) == names_in("roles/*")
    assert all(role["entry_points"]["main"]["options"] for role in roles.values())


@pytest.mark.parametrize("folder", PLUGIN_FOLDERS)
def test_ansible_doc_shows_every_plugin(controller, folder):
    plugins = documentation(controller, folder.removesuffix("s"))
    assert set(plugins) == names_in(f"plugins/{folder}/*.py")
    assert all(plugin["doc"]["description"] and plugin["examples"] for plugin in plugins.values())


def test_every_module_declares_its_attributes(controller):
    for name, module in documentation(controller, "module").items():
        attributes = module["doc"]["attributes"]
        assert set(attributes) == {"check_mode", "diff_mode", "platform"}, name
        assert all(each["description"] and each["support"] for each in attributes.values()), name


def test_every_action_plugin_has_a_module_that_documents_it():
    assert names_in("plugins/action/*.py") <= names_in("plugins/modules/*.py")


def test_the_tarball_holds_no_development_files(controller):
    installed = {path.name for path in controller.collection.iterdir()}
    assert {"LICENSE", "meta", "playbooks", "plugins", "roles"} <= installed
    assert not installed & {".git", ".venv", "ansible.cfg", "collections", "molecule", "tools"}
    assert not [path for path in controller.collection.rglob("*") if path.is_symlink()]


def test_galaxy_accepts_the_tarball(tmp_path):
    tarball = Controller(NEWEST_ANSIBLE, tmp_path).build_tarball()
    tools = pythons.environment("galaxy-importer", ANSIBLE_PYTHONS[OLDEST_ANSIBLE], "galaxy-importer")
    done = subprocess.run(
        [tools / "python", "-m", "galaxy_importer.main", tarball],
        cwd=tmp_path,
        # `make lint` runs ansible-lint, which could only warn here.
        env={
            "PATH": f"{tools}:{os.defpath}",
            "HOME": str(tmp_path),
            "LC_ALL": "C.UTF-8",
            "GALAXY_IMPORTER_RUN_ANSIBLE_LINT": "no",
        },
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line for line in done.stdout.splitlines() if line.startswith(("WARNING", "ERROR"))] == []


def test_ansible_test_sanity_passes_as_far_as_it_runs_offline(controller):
    # Its settings are not packed.
    shutil.copytree(paths.CHECKOUT / "tests/sanity", controller.collection / "tests/sanity")
    shutil.copy(paths.CHECKOUT / "tests/config.yml", controller.collection / "tests")
    oldest = pythons.environment("python-bare", pythons.OLDEST, "pip") / "python"
    output = controller.run(
        "ansible-test",
        "sanity",
        "--color=no",
        *("--controller", f"origin:python={ANSIBLE_PYTHONS[controller.version]}"),
        *("--target-python", f"{pythons.OLDEST}@{oldest}"),
        *(f"--skip-test={name}" for name in NEED_THE_INTERNET),
        cwd=controller.collection,
    )
    print(output)
    assert f'Running sanity test "compile" on Python {pythons.OLDEST}' in output


def test_validate_modules_finds_only_what_is_ignored(controller):
    """The checker behind that sanity test, started without ansible-test."""
    package = controller.run("python", "-c", "import ansible_test; print(ansible_test.__path__[0])").strip()
    modules = [f"plugins/modules/{path.name}" for path in controller.collection.glob("plugins/modules/*.py")]
    output = controller.run(
        "python",
        f"{package}/_util/controller/sanity/validate-modules/validate.py",
        *("--format=json", "--arg-spec", "--collection", "ansible_collections/cpuburst/node", *modules),
        cwd=controller.collection,
        allowed_codes=(0, 3),
    )
    found = {
        f"{path} validate-modules:{error['code']}": error["msg"]
        for path, report in json.loads(output).items()
        for error in report["errors"]
    }
    print(
        *(f"{finding}: {message}" for finding, message in found.items() if "gplv3" not in finding), sep="\n"
    )
    lines = (paths.CHECKOUT / f"tests/sanity/ignore-{controller.version}.txt").read_text().splitlines()
    assert set(found) == {line.partition(" #")[0] for line in lines if " validate-modules:" in line}
