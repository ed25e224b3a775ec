"""The module that samples a node for the playbook."""

import json
import os
from types import SimpleNamespace

import pytest
from ansible_collections.cpuburst.node.plugins.module_utils.cpuburst.advise import sampler
from ansible_collections.cpuburst.node.plugins.modules import advise_sample
from cpuburst import VERSION
from cpuburst.util.files import take_lock
from cpuburst.util.paths import NodePaths


@pytest.mark.parametrize(("status", "warns"), [(None, False), ({"version": VERSION}, False), ({}, True)])
def test_an_agent_of_another_release_is_a_warning(tmp_path, monkeypatch, request, status, warns):
    monkeypatch.setattr(sampler, "sample_node", lambda *arguments, only: {"warnings": []})
    if status is not None:
        paths = NodePaths(str(tmp_path))
        lock = take_lock(paths.agent_lock, 0)
        request.addfinalizer(lambda: os.close(lock))
        with open(paths.agent_status, "w") as file:
            json.dump(status, file)
    params = {"root": str(tmp_path), "duration": "5s", "namespace": "", "pod": "", "runtime_endpoint": ""}
    warnings = advise_sample.sample(SimpleNamespace(params=params))["warnings"]
    assert ["run site" in warning for warning in warnings] == [True] * warns
