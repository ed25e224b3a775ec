"""Live labels and annotations, from a stand-in API server on the loopback interface."""

import http.server
import json
import queue
import ssl
import subprocess
import threading

import pytest
from cpuburst.agent.api_watch import ApiWatch
from cpuburst.node.settings import load_settings
from fakes.rig import wait_until


class ApiServer(http.server.ThreadingHTTPServer):
    def __init__(self, certificate):
        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.items, self.requests, self.status = [], [], 200
        # None ends a watch.
        self.events = queue.Queue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self._answer([{"status": {"userInfo": {"username": "system:node:worker-1"}}}])

    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        if "watch=1" in self.path and self.server.status == 200:
            self._answer(iter(self.server.events.get, None))
        else:
            self._answer([{"metadata": {"resourceVersion": "1"}, "items": self.server.items}])

    def _answer(self, documents):
        self.send_response(self.server.status)
        self.end_headers()
        for document in documents:
            self.wfile.write(json.dumps(document).encode() + b"\n")

    def log_message(self, *arguments):
        pass


class Impatient(threading.Event):
    def wait(self, timeout=None):
        return super().wait(0.01)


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
def watch(rig, server, certificate):
    stopping, threads = Impatient(), []

    def start(server_name="api.test"):
        settings = {
            "api_server": f"https://127.0.0.1:{server.server_port}",
            "api_server_name": server_name,
            "api_ca_file": "/ca.pem",
            "api_token_file": "/token",
        }
        rig.write("ca.pem", certificate.read_text())
        rig.write("token", "letmein\n")
        rig.write("etc/cpuburst/node.json", json.dumps(settings))
        pass_wanted = threading.Semaphore(0)
        watcher = ApiWatch(rig.paths, load_settings(rig.paths), pass_wanted.release, stopping)
        threads.append(threading.Thread(target=watcher.run))
        threads[-1].start()
        return watcher, lambda: pass_wanted.acquire(timeout=60)

    yield start
    stopping.set()
    server.events.put(None)
    for thread in threads:
        thread.join()


def item(pod, burst):
    annotations = {"cpuburst/burst": burst, "unrelated": "private"}
    return {"metadata": {"uid": pod.uid, "resourceVersion": "2", "annotations": annotations}}


def test_an_edit_takes_effect_and_outlasts_an_outage(rig, server, watch):
    rig.set_policy(annotations={"namespaces": ["default"]})
    pod = rig.add_pod("web", annotations={"cpuburst/burst": "100%"})
    server.items = [item(pod, "50%")]
    watcher, asks_for_a_pass = watch()
    assert asks_for_a_pass()
    rig.apply()
    assert rig.bursts(pod) == [20_000, 20_000]
    assert server.requests[0] == ("/api/v1/pods?fieldSelector=spec.nodeName%3Dworker-1", "Bearer letmein")
    assert "private" not in (rig.root / "run/cpuburst/pod-metadata.json").read_text()

    server.events.put({"type": "MODIFIED", "object": item(pod, "none")})
    assert asks_for_a_pass()
    server.status = 503
    server.events.put(None)
    wait_until(lambda: watcher.state == "unreachable")
    rig.apply()
    assert (rig.bursts(pod), rig.row(pod["app"])["reason"]) == ([0, 0], "opted_out")

    server.items, server.status = [item(pod, "25%")], 200
    assert asks_for_a_pass()
    rig.apply()
    assert rig.bursts(pod) == [10_000, 10_000]


@pytest.mark.parametrize("event", [{"type": "ERROR", "object": {"code": 410}}, [], {"type": "ADDED"}])
def test_an_expired_or_garbled_watch_starts_over(rig, server, watch, event):
    pod = rig.add_pod("web")
    watcher, asks_for_a_pass = watch()
    wait_until(lambda: watcher.state == "watching")
    server.items = [item(pod, "50%")]
    server.events.put(event)
    server.events.put(None)
    assert asks_for_a_pass()


def test_the_token_goes_to_no_server_with_another_name(server, watch):
    watcher, _asks_for_a_pass = watch("other.test")
    wait_until(lambda: watcher.error)
    assert ("CERTIFICATE_VERIFY_FAILED" in watcher.error, server.requests) == (True, [])
