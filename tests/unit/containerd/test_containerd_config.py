"""Planning and writing the edit of one file."""

import csv
import os
import shutil

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.containerd.files import MAX_FILE_BYTES
from ansible_collections.cpuburst.node.plugins.module_utils.containerd.messages import NriRefusal
from ansible_collections.cpuburst.node.plugins.plugin_utils.containerd import planning
from containerd_fakes import CONFIGS, HEADER, NRI, local_node, nri_table

ROWS = list(csv.DictReader((CONFIGS / "expected.tsv").read_text().splitlines(), delimiter="\t"))
V2 = "version = 2\n"
ON, OFF = f"{HEADER}\ndisable = false\n", f"{HEADER}\ndisable = true\n"


@pytest.fixture
def config(tmp_path):
    return tmp_path / "config.toml"


def carry_out(plan):
    if plan.change:
        local_node().ask("write", change=plan.change)
    return plan


def present(path, version="1.7.27", calls=None):
    return carry_out(planning.plan_present(local_node(calls), str(path), planning.usable_release(version)))


def absent(path):
    return carry_out(planning.plan_absent(local_node(), str(path)))


def refusal_of(path, version="1.7.27"):
    with pytest.raises(NriRefusal) as caught:
        present(path, version)
    return caught.value


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['file']}-{row['containerd_version']}")
def test_installer_configs(row, line_end, tmp_path):
    path = shutil.copytree(CONFIGS, tmp_path / "configs") / row["file"]
    original = path.read_bytes().replace(b"\n", line_end)
    path.write_bytes(original)
    version = row["containerd_version"]
    if row["action"] == "refuse":
        assert refusal_of(path, version).cause == row["cause"]
    elif row["action"] == "unchanged":
        assert (present(path, version).cause, path.read_bytes()) == (row["cause"], original)
    else:
        assert present(path, version).cause == (row["cause"] if row["action"] == "edit" else "flip-disable")
        assert nri_table(path.read_text())["disable"] is False
        assert present(path, version).change is None
    absent(path)
    assert path.read_bytes() == original


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\ufeff" + V2, "append-table"),
        ("\ufeff# only a comment", "add-version-and-table"),
        ("disabled_plugins = []\noom_score = 1\n", "add-version-and-table"),
        (V2 + f"note = '''\n{OFF}'''\n# {HEADER}\n# disable = true", "append-table"),
        (V2 + f"[ plugins . '{NRI}' ] # why\n\t'disable'=true # because", "flip-disable"),
        (V2 + '[plugins."io.containerd.x.v1.y"]\ndisable = true\n' + OFF, "flip-disable"),
        (V2 + f"{HEADER}\nplugin_request_timeout = '5s'\n[debug]\n", "add-key"),
        (V2 + HEADER, "add-key"),
        (V2 + f'plugins."{NRI}".plugin_request_timeout = "5s"\n', "add-key"),
        (V2 + f'[plugins."{NRI}".default_validator]\nenable = false\n', "append-table"),
        (V2 + "ratio = nan\n", "append-table"),
    ],
)
def test_other_layouts_are_edited_and_restored(config, text, cause):
    config.write_text(text)
    assert present(config).cause == cause
    assert nri_table(config.read_text())["disable"] is False
    absent(config)
    assert config.read_text() == text


@pytest.mark.parametrize(
    ("text", "version", "cause"),
    [
        (V2, "1.7.15", "containerd-can-deadlock"),
        (V2, "latest", "unknown-version"),
        ("\ufeff" + V2, "2.1.4", "invalid-toml"),
        ("version = 1\n", "1.7.27", "config-v1"),
        (ON, "1.7.27", "config-v1"),
        ("version = 4\n", "2.2.0", "config-version-unsupported"),
        ('version = "2"\n', "1.7.27", "invalid-config"),
        (V2 + "plugins = 1\n", "1.7.27", "invalid-config"),
        (V2 + "[plugins.cri]\n", "1.7.27", "invalid-config"),
        (V2 + f'{HEADER}\ndisable = "true"\n', "1.7.27", "invalid-config"),
        (V2 + f"{HEADER}\nDisable = true\n", "2.1.4", "unsupported-layout"),
        (V2 + f'plugins = {{ "{NRI}" = {{}} }}\n', "1.7.27", "unsupported-layout"),
        (V2 + ON + "disable_connections = true\n", "1.7.27", "nri-connections-disabled"),
        (V2 + 'imports = ["gone.toml"]\n', "1.7.27", "missing-import"),
        (V2 + 'imports = ["."]\n', "1.7.27", "unreadable-file"),
        ("# k0s_managed=true\n" + V2, "1.7.27", "generated-file"),
        ("# Ansible managed\n" + V2, "1.7.27", "generated-file"),
        pytest.param("#" * (MAX_FILE_BYTES + 1), "1.7.27", "unreadable-file", id="oversized"),
        pytest.param("a = " + "[" * 5000, "1.7.27", "invalid-toml", id="deeply-nested"),
    ],
)
def test_refusals(config, text, version, cause):
    config.write_text(text)
    assert refusal_of(config, version).cause == cause
    assert config.read_text() == text


@pytest.mark.parametrize(
    ("header", "owner"),
    [
        ("# This file is managed by Puppet. DO NOT EDIT.", "Puppet"),
        ("### MANAGED BY PUPPET ###", "Puppet"),
        ("# File managed with puppet", "Puppet"),
        ("# HEADER: This file was autogenerated at 2024-01-01 10:00:00 +0000 by puppet.", "Puppet"),
        ("# Puppet-managed; changes are lost at the next start", "Puppet"),
        ("# This file is under Puppet control", "Puppet"),
        ("########\n# File managed by Salt at <salt://containerd/config.toml>.\n########", "Salt"),
        ("# Source: salt://containerd/files/config.toml.jinja", "Salt"),
        ("\ufeff# Managed by SaltStack", "Salt"),
        ("# Generated by Chef for node-1.example.test\n# Local modifications will be overwritten.", "Chef"),
        ("# This file was generated by Chef Infra", "Chef"),
        ("# Dropped off by Cinc", "Chef"),
        ("# Maintained by CFEngine", "CFEngine"),
        ("# This file is managed by Ansible", "Ansible"),
        ("# Ansible managed: config.toml.j2", "Ansible"),
        ("# Generated by our installer, do not edit", "another tool"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_file_that_a_tool_claims_is_refused_by_that_name(config, header, owner, line_end):
    config.write_text(f"{header}\n{V2}# BEGIN mirrors\n[debug]\n# END mirrors\n", newline=line_end)
    refusal = refusal_of(config)
    assert refusal.cause == "generated-file"
    assert f"written by {owner}," in refusal.detail


@pytest.mark.parametrize(
    "text",
    [
        "# No longer managed by Puppet\n" + V2,
        "# Ask the chef before you change this\n" + V2,
        V2 + "[grpc]\n# These certificates are managed by Puppet\ntcp_tls_ca = '/ca'\n",
    ],
)
def test_a_mere_mention_of_a_tool_is_no_claim(config, text):
    config.write_text(text)
    assert present(config).cause == "append-table"


MARKERS = [
    ("# BEGIN ANSIBLE MANAGED BLOCK", "# END ANSIBLE MANAGED BLOCK"),
    ("# BEGIN Ansible managed: mirrors", "# END Ansible managed: mirrors"),
    ("# Ansible managed mirrors - begin", "# Ansible managed mirrors - end"),
    ("# <!-- BEGIN managed by Ansible, do not edit -->", "# <!-- END managed by Ansible, do not edit -->"),
    ("# >>> Ansible managed", "# <<< Ansible managed"),
    ("# BEGIN mirrors\n# Ansible managed", "# END mirrors"),
    ("#-- start managed zone --", "#-- end managed zone --"),
]


@pytest.mark.parametrize(("begin", "end"), MARKERS)
@pytest.mark.parametrize("rest", ["", OFF])
def test_a_block_around_another_part_leaves_the_file_ours_to_edit(config, begin, end, rest):
    text = f"{V2}{begin}\n[debug]\nlevel = 'warn'\n{end}\n"
    config.write_text(text + rest)
    present(config)
    assert config.read_text().startswith(text)
    assert nri_table(config.read_text()) == {"disable": False}


@pytest.mark.parametrize(("begin", "end"), MARKERS)
@pytest.mark.parametrize("table", [OFF, HEADER + "\n"])
def test_a_block_around_nris_table_is_refused(config, begin, end, table):
    config.write_text(f"{V2}{begin}\n{table}{end}\n")
    refusal = refusal_of(config)
    assert refusal.cause == "generated-file"
    assert "in a block, from line 2" in refusal.detail


# Debian's containerd 1.7.24 or 2.1.9 loads each of these.
@pytest.mark.parametrize(
    ("text", "line", "remedy"),
    [
        ("[plugins]\nx = {\n  a = 1\n}\n", 3, "on one line"),
        ("[plugins]\nx = { a = 1, # why\n  b = 2 }\n", 3, "on one line"),
        ("[plugins]\r\nx = { a = 1\r\n}\r\n", 3, "on one line"),
        ("[plugins]\nx = { a = 1, }\n", 3, "no comma at its end"),
        ('root = "\\x41"\n', 2, "four digits"),
        ("[debug]\rlevel = 'warn'\r", 2, "LF line ends"),
        (f'[plugins]\n"{NRI}".disable = true\n{HEADER}\n', 4, "under one [header]"),
        (f'[plugins."{NRI}".a]\n[plugins]\n"{NRI}".a.b = 2\n', 4, "under one [header]"),
    ],
)
def test_syntax_that_only_containerd_reads_is_not_called_invalid(config, text, line, remedy):
    config.write_text(V2 + text)
    refusal = refusal_of(config)
    assert refusal.cause == "unsupported-layout"
    assert f"line {line} of" in refusal.detail
    assert remedy in refusal.detail


def test_an_unmarked_k3s_file_is_known_by_its_real_path(tmp_path, config):
    target = tmp_path / "var/lib/rancher/k3s/config.toml"
    target.parent.mkdir(parents=True)
    target.write_text(V2)
    config.symlink_to(target)
    assert "config.toml.tmpl" in refusal_of(config).detail


@pytest.mark.parametrize("content", [b"[hunter2]\n\n[hunter2]\n", b"\n\npassword = 'hunter2\xe9'\n"])
def test_a_parse_error_gives_the_line_and_no_content(config, content):
    config.write_bytes(content)
    refusal = refusal_of(config)
    assert refusal.cause == "invalid-toml"
    assert "line 3" in refusal.detail
    assert "hunter2" not in refusal.detail


def test_a_no_break_space_is_named_as_it_cannot_be_seen(config):
    config.write_text("version\xa0= 2\n", encoding="utf-8")
    refusal = refusal_of(config)
    assert (refusal.cause, "no-break space" in refusal.detail) == ("invalid-toml", True)


def test_the_diff_leaves_out_the_rest_of_the_edited_line(config):
    config.write_text(V2 + f"{HEADER}\ndisable = true # hunter2\n")
    diff = planning.diff_of(present(config).change)
    assert (diff["before"], diff["after"]) == (
        f"{HEADER}\n  disable = true\n",
        f"{HEADER}\n  disable = false\n",
    )


def test_nested_hidden_and_cyclic_imports_take_one_round_trip(tmp_path, config):
    (tmp_path / "d").mkdir()
    config.write_text(V2 + 'imports = [\n  "d/*.toml", # "old.toml"\n]\n')
    (tmp_path / "d/.hidden.toml").write_text("imports = ['../config.toml', '../last.toml']\n")
    (tmp_path / "d/z.toml").write_text(ON)
    (tmp_path / "last.toml").write_text(OFF)
    calls = []
    with pytest.raises(NriRefusal, match=r"overridden-by-import.*last\.toml"):
        present(config, calls=calls)
    assert calls == ["read"]


def test_an_import_that_the_node_did_not_guess_is_fetched(tmp_path, config):
    config.write_text(V2 + 'imports = ["\\u0061.toml"]\n')
    (tmp_path / "a.toml").write_text(ON)
    assert present(config).cause == "already-enabled"


@pytest.mark.parametrize(
    ("drop_in", "version", "cause"),
    [
        (OFF, "2.1.4", "overridden-by-import"),
        ('disabled_plugins = ["io.containerd.grpc.v1.cri"]', "1.7.27", "cri-disabled"),
        ("version = 1", "1.7.27", "config-v1"),
        ("version = 3", "2.3.0", "config-version-unsupported"),
        ("version = 3", "2.3.4", "config-version-unsupported"),
        ("version = 4", "2.2.3", "config-version-unsupported"),
        ("version = 5", "2.4.0", "config-version-unsupported"),
    ],
)
def test_an_import_can_be_the_obstacle(tmp_path, config, drop_in, version, cause):
    config.write_text(V2 + 'imports = ["a.toml"]\n')
    (tmp_path / "a.toml").write_text(drop_in)
    assert refusal_of(config, version).cause == cause


@pytest.mark.parametrize(("imported", "version"), [(3, "2.2.3"), (2, "2.3.4"), (4, "2.3.5"), (4, "2.4.0")])
def test_other_releases_take_an_import_of_a_higher_version(tmp_path, config, imported, version):
    config.write_text(V2 + 'imports = ["a.toml"]\n' + OFF)
    (tmp_path / "a.toml").write_text(f"version = {imported}\n")
    assert present(config, version).cause == "flip-disable"


def test_a_missing_file_is_created_and_removed(tmp_path):
    path = tmp_path / "containerd/config.toml"
    assert present(path, "2.1.4").change is None
    assert present(path).cause == "add-version-and-table"
    assert path.stat().st_mode & 0o777 == 0o644
    absent(path)
    assert os.listdir(path.parent) == []


def test_symlink_mode_owner_and_attributes_survive(tmp_path, config):
    target = tmp_path / "real.toml"
    target.write_text(V2)
    target.chmod(0o640)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(target, *owner)
    try:
        os.setxattr(target, "user.label", b"kept")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    config.symlink_to(target.name)
    present(config)
    status = target.stat()
    assert config.is_symlink()
    assert nri_table(target.read_text()) == {"disable": False}
    assert (status.st_mode & 0o777, status.st_uid, status.st_gid) == (0o640, *owner)
    assert os.getxattr(target, "user.label") == b"kept"


def test_a_file_that_changed_since_it_was_read_is_not_overwritten(tmp_path, config):
    config.write_text(V2)
    plan = planning.plan_present(local_node(), str(config), (1, 7, 27))
    config.write_text(V2 + "# theirs\n")
    with pytest.raises(NriRefusal, match="changed-meanwhile"):
        carry_out(plan)
    assert config.read_text() == V2 + "# theirs\n"
    assert os.listdir(tmp_path) == ["config.toml"]


@pytest.mark.parametrize(
    ("original", "added", "expected"),
    [
        (V2, "[debug]\nlevel = 'warn'\n", V2 + "[debug]\nlevel = 'warn'\n"),
        (V2, "socket_path = '/s'\n", V2 + f"{HEADER}\nsocket_path = '/s'\n"),
        (None, '[plugins."io.containerd.grpc.v1.cri"]\n', V2 + '[plugins."io.containerd.grpc.v1.cri"]\n'),
        (None, "# theirs\n", "# theirs\n"),
    ],
)
def test_absent_keeps_later_edits_and_what_they_rely_on(config, original, added, expected):
    if original:
        config.write_text(original)
    present(config)
    config.write_text(config.read_text() + added)
    absent(config)
    assert config.read_text() == expected


@pytest.mark.parametrize(
    "text", [V2 + ON, "not TOML", V2 + f"a = '''\ndisable = false # cpuburst: was true\n'''\n{ON}"]
)
def test_absent_leaves_what_is_not_ours(config, text):
    config.write_text(text)
    assert absent(config).cause == "no-edit-of-ours"
    assert config.read_text() == text
