"""Edits of generated configs, full of lookalikes."""

import tomllib
from ansible_collections.cpuburst.node.plugins.plugin_utils.containerd import edits
from containerd_fakes import HEADER, NRI
from hypothesis import given, settings
from hypothesis import strategies as st

LOOKALIKES = [
    HEADER,
    "disable = true",
    "disable = false # cpuburst: was true",
    "  disable = false # cpuburst: added",
    f"{HEADER} # cpuburst: added",
    "version = 2 # cpuburst: created this file",
    "é\u2028",
]
NRI_FORMS = [
    "",
    HEADER,
    f"{HEADER}\n  disable = true",
    f"\t[plugins.'{NRI}'] # c\nsocket_path = '/s'\n\"disable\"\t=true  # disable = true ",
    f"{HEADER}\nsocket_path = '/s'",
    f'[plugins."{NRI}".default_validator]',
    f'[plugins]\n"{NRI}" = {{ a = {{ disable = false }}, disable = true }}',
    f"[plugins]\n'{NRI}'.socket_path = '/s'",
]


@st.composite
def configs(draw):
    sections = [draw(st.sampled_from(NRI_FORMS))]
    for number, line in enumerate(draw(st.lists(st.sampled_from(LOOKALIKES), max_size=4))):
        body = draw(st.sampled_from([f"# {line}", f"text = '''\n{line}\n'''", "disable = true", "\n"]))
        sections.append(f"[table{number}]\n{body}")
    text = "\n".join(["version = 2", *draw(st.permutations(sections))]) + draw(st.sampled_from(["", "\n"]))
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(configs())
def test_an_edit_sets_one_key_keeps_line_ends_and_reverses(text):
    edited = edits.turn_on(text, "config.toml", add_version=False)
    expected = tomllib.loads(text)
    expected.setdefault("plugins", {}).setdefault(NRI, {})["disable"] = False
    assert tomllib.loads(edited) == expected
    assert edited.count("\r\n") == (edited.count("\n") if "\r" in text else 0)
    assert len(set(text.splitlines()) - set(edited.splitlines())) <= 1
    assert edits.take_back(edited, "config.toml") == text
    assert edits.take_back(text, "config.toml") == text
