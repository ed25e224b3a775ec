"""The checkers behind the sanity tests that ansible-test cannot start offline, with its settings."""

import json
import subprocess
from pathlib import Path

import pytest
from lab import pythons
from lab.installing import ANSIBLE_PYTHONS, Controller


class Linters:
    def __init__(self, controller):
        self.controller = controller
        found = controller.run("python", "-c", "import ansible_test; print(ansible_test.__path__[0])")
        self.package = Path(found.strip())
        self.sanity = self.package / "_util/controller/sanity"

    def python_for(self, test):
        """With the versions that ansible-test pins for that test."""
        lines = (self.package / f"_data/requirements/sanity.{test}.txt").read_text().splitlines()
        # Where it pins an address, the package index's release is taken.
        pins = [line.partition(" @ ")[0] for line in lines if line and not line.startswith("#")]
        version = self.controller.version
        return pythons.environment(f"sanity-{test}-{version}", ANSIBLE_PYTHONS[version], *pins) / "python"

    def files(self, *patterns):
        root = self.controller.collection
        found = sorted(str(path.relative_to(root)) for pattern in patterns for path in root.glob(pattern))
        assert found
        return found

    def run(self, python, *arguments, **variables):
        """The exit code, and all that was printed."""
        home = self.controller.home
        # Only Ansible itself, as its dependencies were built for another environment.
        library = home / "library"
        library.mkdir(exist_ok=True)
        for name in ("ansible", "ansible_test"):
            if not (library / name).exists():
                (library / name).symlink_to(self.package.with_name(name))
        path = [library, self.sanity / "pylint/plugins", home / "collections"]
        done = subprocess.run(
            [python, *arguments],
            cwd=self.controller.collection,
            env={
                "HOME": str(home),
                "LC_ALL": "C.UTF-8",
                "PYTHONPATH": ":".join(map(str, path)),
                "ANSIBLE_COLLECTIONS_PATH": str(home / "collections"),
                **variables,
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        print(done.stdout)
        return done.returncode, done.stdout.strip()


@pytest.fixture(scope="module", params=ANSIBLE_PYTHONS)
def linters(request, tmp_path_factory):
    controller = Controller(request.param, tmp_path_factory.mktemp("home"))
    controller.install_from_tarball()
    return Linters(controller)


def test_pep8(linters):
    lines = (linters.sanity / "pep8/current-ignore.txt").read_text().splitlines()
    ignored = ",".join(code for line in lines if (code := line.partition("#")[0].strip()))
    options = ("--max-line-length=160", "--config=/dev/null", f"--ignore={ignored}")
    files = linters.files("plugins/**/*.py")
    assert linters.run(linters.python_for("pep8"), "-m", "pycodestyle", *options, *files) == (0, "")


def test_pylint(linters):
    collection = linters.controller.collection
    plugins = sorted(path.stem for path in linters.sanity.glob("pylint/plugins/[a-z]*.py"))
    code, output = linters.run(
        linters.python_for("pylint"),
        *("-m", "pylint", "--output-format=json", f"--py-version={pythons.OLDEST}"),
        f"--rcfile={linters.sanity}/pylint/config/collection.cfg",
        f"--load-plugins={','.join(plugins)}",
        "--collection-name=cpuburst.node",
        *([f"--collection-path={collection}"] if "deprecated_calls" in plugins else []),
        *linters.files("plugins/**/*.py"),
        ANSIBLE_TEST_MODULES_PATH=f"{collection}/plugins/modules/",
        ANSIBLE_TEST_MODULE_UTILS_PATH=f"{collection}/plugins/module_utils/",
    )
    assert code < 32
    assert [f"{each['path']} {each['symbol']}" for each in json.loads(output)] == []


def test_yamllint(linters):
    """It also reads the YAML in the plugins' documentation, which ansible-lint does not."""
    files = linters.files(
        "**/*.yml", "plugins/modules/*.py", "plugins/filter/*.py", "plugins/doc_fragments/*.py"
    )
    code, output = linters.run(
        linters.python_for("yamllint"), linters.sanity / "yamllint/yamllinter.py", *files
    )
    assert (code, "".join(output.split())) == (0, '{"messages":[]}')


def test_runtime_metadata(linters):
    checker = linters.sanity / "code-smell/runtime-metadata.py"
    assert linters.run(linters.python_for("runtime-metadata"), checker, "meta/runtime.yml") == (0, "")


@pytest.mark.parametrize("kind", ["module", "plugin"])
def test_import(linters, tmp_path, kind):
    """Node code is imported by the oldest Python, with nothing installed."""
    controller_python = linters.controller.run("python", "-c", "import sys; print(sys.executable)").strip()
    files = linters.files("plugins/modules/*.py", "plugins/module_utils/**/*.py")
    python = pythons.environment("python-bare", pythons.OLDEST, "pip") / "python"
    if kind == "plugin":
        files, python = sorted(set(linters.files("plugins/**/*.py")) - set(files)), controller_python
    assert linters.run(
        python,
        linters.package / "_util/target/sanity/import/importer.py",
        *files,
        SANITY_TEMP_PATH=str(tmp_path),
        SANITY_IMPORTER_TYPE=kind,
        SANITY_COLLECTION_FULL_NAME="cpuburst.node",
        SANITY_EXTERNAL_PYTHON=controller_python,
        SANITY_YAML_TO_JSON=str(linters.package / "_util/controller/tools/yaml_to_json.py"),
    ) == (0, "")
