import json
import subprocess
import threading

import pytest
from cpuburst.node.settings import load_settings
from fakes.api_server import ApiServer


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out crt"
    command += " -subj /CN=api -addext subjectAltName=DNS:api.test"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "both").write_text((folder / "crt").read_text() + (folder / "key").read_text())
    return folder / "both"


@pytest.fixture
def server(certificate):
    with ApiServer(certificate) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def configure(rig, server, certificate):
    def write(**changes):
        settings = {
            "api_server": f"https://127.0.0.1:{server.server_port}",
            "api_server_name": "api.test",
            "api_ca_file": "/ca.pem",
            "api_token_file": "/token",
        }
        rig.write("ca.pem", certificate.read_text())
        rig.write("token", "letmein\n")
        rig.write("etc/cpuburst/node.json", json.dumps(settings | changes))
        return load_settings(rig.paths)

    return write
