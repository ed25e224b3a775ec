import pytest


@pytest.fixture(scope="session", autouse=True)
def bare(node, playbook):
    """Other scenarios may have used the guest."""
    if node.run("test -e /etc/cpuburst").rc == 0:
        variables = {"cpuburst_hosts": node.name, "containerd_nri_state": "absent"}
        assert playbook("cpuburst.node.uninstall", variables).rc == 0
