import json

import pytest
import yaml
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.util.errors import BadInput
from ansible_collections.cpuburst.node.plugins.module_utils.provision import plain_yaml
from ansible_collections.cpuburst.node.plugins.module_utils.provision.kubeconfig import read_kubeconfig
from hypothesis import given, settings
from hypothesis import strategies as st


def kubeconfig(user, **cluster):
    document = {
        "current-context": "node",
        "contexts": [{"name": name, "context": {"cluster": "c", "user": name}} for name in ("admin", "node")],
        "clusters": [{"name": "c", "cluster": {"server": "https://api.example:6443", **cluster}}],
        "users": [{"name": "admin", "user": {"token": "SECRET"}}, {"name": "node", "user": user}],
    }
    return yaml.safe_dump(document).encode()


def test_named_files_are_used_in_place_and_embedded_ones_handed_on():
    user = {"client-certificate": "pki/node.pem", "client-key": "/var/node.key"}
    access = read_kubeconfig(
        "/etc/k/kubelet.conf", kubeconfig(user, **{"certificate-authority-data": "Q0\nEK"})
    )
    assert access.settings["api_server"] == "https://api.example:6443"
    assert access.settings["api_certificate_file"] == "/etc/k/pki/node.pem"
    assert access.settings["api_key_file"] == "/var/node.key"
    assert access.files == {access.settings["api_ca_file"]: "CA\n"}


def test_a_token_in_json_saved_on_windows():
    data = json.dumps(yaml.safe_load(kubeconfig({"token": "abc\n"})), indent=1).replace("\n", "\r\n")
    access = read_kubeconfig("/k", data.encode("utf-8-sig"))
    assert access.files == {access.settings["api_token_file"]: "abc"}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is not a kubeconfig"),
        (b"token: SECRET\n\tkey: [", "is not YAML (line 2)"),
        (b"current-context: gone", "has no context named 'gone'"),
        (kubeconfig({"exec": {"command": "SECRET"}}), "exec plugin"),
        (kubeconfig({"auth-provider": {"name": "gcp"}}), "auth provider"),
        (kubeconfig({"token": "SECRET"}, **{"insecure-skip-tls-verify": True}), "TLS verification"),
        (kubeconfig({"token": "SECRET"}, server="http://api.example"), "https://host:port"),
        (kubeconfig({"token": "SECRET"}, server="https://me:SECRET@api.example"), "https://host:port"),
        (kubeconfig({"token": "SECRET"}, server="https://:SECRET@api.example"), "https://host:port"),
        (b"a: b\ntoken: &SECRET x", "(line 2), or has an anchor"),
        (b'token: "SECRET\\q"', "is not YAML (line 1)"),
        (b"[" * 5000, "is not YAML (line 1)"),
        (kubeconfig({"client-certificate": "/a"}), "without its key"),
        (kubeconfig({"client-key-data": "SECRET!"}), "client-key-data is not a PEM file"),
        (kubeconfig({"username": "me", "password": "SECRET"}), "neither a client certificate nor a token"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause_and_no_secret(data, cause):
    with pytest.raises(BadInput) as caught:
        read_kubeconfig("/k", data)
    assert cause in str(caught.value)
    assert "SECRET" not in str(caught.value)


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(0, 330), st.integers(0, 20), st.binary(max_size=4))
def test_any_damage_to_a_kubeconfig(at, cut, inserted):
    data = kubeconfig({"token": "abc"})
    try:
        assert read_kubeconfig("/k", data[:at] + inserted + data[at + cut :]).settings["api_server"]
    except BadInput as error:
        assert error.place == "/k"


BY_HAND = """\
--- # kubelet
clusters:
  -   cluster:   # the only one
        server: https://[fd00::1]:6443/a#b
        insecure-skip-tls-verify: False
        certificate-authority-data: >-
          QUJD
          REVG

      name: arn:aws:eks:eu-west-1:1:cluster/a b
preferences: {}
"current-context": 'it''s'
users:
-
  name: system:node:a
  user:
    token:
      abc
      def
    client-key-data: |-
      QUJD
      # REVG
    as:
    exec: {args: [--region, "a, b", ], env: null, command: /bin/a:b}
...
"""


def test_a_file_written_by_hand_is_read_as_pyyaml_reads_it():
    assert plain_yaml.load(BY_HAND) == yaml.safe_load(BY_HAND)


TEXT = st.text("ab-:#,'\"\\/=[{ ", max_size=30)
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT.filter(bool), inner, max_size=3),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(DOCUMENTS, st.sampled_from([False, True, None]), st.sampled_from([2, 4]), st.sampled_from([10, 80]))
def test_what_pyyaml_or_json_writes_is_read_back(value, flow, indent, width):
    document = {"key": value}
    text = yaml.safe_dump(
        json.loads(json.dumps(document)), default_flow_style=flow, indent=indent, width=width
    )
    assert plain_yaml.load(text) == document
    assert plain_yaml.load(json.dumps(document, indent="\t" if flow else None, separators=",:")) == document
