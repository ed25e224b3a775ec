"""A runtime's side of NRI on a unix socket, with messages made by the official protobuf library."""

import itertools
import os
import select
import socket
import struct
import subprocess
import time

from .protos import nri, ttrpc

# Only a broken test waits this long.
PATIENCE_S = 60
_PLUGIN, _RUNTIME = 1, 2
_STATE_CHANGES = {"StartContainer": 6, "PostUpdateContainer": 9}


class NriRuntime:
    """Every call waits for its reply, and fails the test if that is an error."""

    def __init__(self, socket_path, per_event_methods=False, frame_size=4096):
        os.makedirs(os.path.dirname(socket_path), exist_ok=True)
        self._per_event_methods, self._frame_size = per_event_methods, frame_size
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(socket_path))
        self._listener.listen()
        self._link = self.stub = None

    def while_waiting(self):
        """For a test to replace: runs when a call has been sent."""

    def close(self):
        self.hang_up()
        if self.stub:
            self.stub.wait(PATIENCE_S)
        self._listener.close()

    def hang_up(self):
        if self._link:
            self._reader.close()
            self._link.close()
        self._link = None

    def is_called(self):
        return bool(select.select([self._listener], [], [], 0)[0])

    def has_caller(self):
        self._listener.setblocking(False)
        try:
            self._listener.accept()[0].close()
        except BlockingIOError:
            return False
        return True

    def accept(self, configure_first=False):
        """Registers and configures a plugin; returns its registration and its event mask."""
        self._listener.settimeout(PATIENCE_S)
        return self._configure(self._listener.accept()[0], configure_first, 2000)

    def launch(self, program, configure_first=False, timeout_ms=2000):
        """As `accept`, for a plugin that a starting runtime finds in its folder."""
        ours, its = socket.socketpair()
        with its:
            self.stub = subprocess.Popen(
                ["/bin/sh", "-c", 'exec "$0" 3<&0 </dev/null', program], stdin=its, env={}
            )
        return self._configure(ours, configure_first, timeout_ms)

    def is_hung_up_on(self):
        """Waits for that."""
        try:
            return self._reader.read(1) == b""
        except ConnectionResetError:  # It had not read all that we sent.
            return True

    def _configure(self, link, configure_first, timeout_ms):
        self._link = link
        self._link.settimeout(PATIENCE_S)
        self._reader = self._link.makefile("rb")
        self._streams = itertools.count(1, 2)
        self._buffers = {_PLUGIN: b"", _RUNTIME: b""}
        stream, body = self._receive(_RUNTIME)
        request = ttrpc.Request.FromString(body)
        assert (request.service, request.method) == ("nri.pkg.api.v1alpha1.Runtime", "RegisterPlugin")
        if not configure_first:
            self._send(_RUNTIME, stream, 2, b"")
        reply = self.call("Configure", nri.ConfigureRequest(request_timeout=timeout_ms).SerializeToString())
        if configure_first:
            self._send(_RUNTIME, stream, 2, b"")
        registration = nri.RegisterPluginRequest.FromString(request.payload)
        return registration, nri.ConfigureResponse.FromString(reply).events

    def synchronize(self, more=False):
        request = nri.SynchronizeRequest(pods=[{"id": "x", "annotations": {"a": "b" * 5000}}], more=more)
        reply = self.call("Synchronize", request.SerializeToString())
        assert nri.SynchronizeResponse.FromString(reply).more == more

    def send_event(self, name, pod, container, quota):
        """Fits FakeNode.on_event."""
        sandbox = nri.PodSandbox(
            id=pod.sandbox_id,
            name=pod.name,
            uid=pod.uid,
            namespace=pod.namespace,
            labels=pod.labels,
            annotations=pod.annotations,
            runtime_handler=pod.runtime_handler,
        )
        described = nri.Container(
            id=container.id,
            name=container.name,
            env=["PASSWORD=swordfish"],
            linux={"resources": _resources(container.quota_us)},
        )
        if name in _STATE_CHANGES and not self._per_event_methods:
            event = nri.StateChangeEvent(event=_STATE_CHANGES[name], pod=sandbox, container=described)
            return self.call("StateChange", event.SerializeToString())
        request = nri.ContainerRequest(pod=sandbox, container=described, linux_resources=_resources(quota))
        return self.call(name, request.SerializeToString())

    def call(self, method, payload):
        stream = next(self._streams)
        request = ttrpc.Request(service="nri.pkg.api.v1alpha1.Plugin", method=method, payload=payload)
        encoded = request.SerializeToString()
        asked_at = time.perf_counter()
        self._send(_PLUGIN, stream, 1, encoded)
        self.while_waiting()
        # As ttrpc does, we ignore a second answer to the call before.
        while (answer := self._receive(_PLUGIN))[0] == stream - 2:
            pass
        answered, body = answer
        self.last_wait_s = time.perf_counter() - asked_at
        response = ttrpc.Response.FromString(body)
        assert (answered, response.status.code) == (stream, 0)
        return response.payload

    def _send(self, connection, stream, kind, body):
        data = struct.pack(">IIBB", len(body), stream, kind, 0) + body
        frames = [data[at : at + self._frame_size] for at in range(0, len(data), self._frame_size)]
        self.write(b"".join(struct.pack(">II", connection, len(frame)) + frame for frame in frames))

    def write(self, data):
        self._link.sendall(data)

    def _receive(self, wanted):
        while True:
            buffer = self._buffers[wanted]
            if len(buffer) >= 10:
                size, stream = struct.unpack_from(">II", buffer)
                if len(buffer) >= 10 + size:
                    self._buffers[wanted] = buffer[10 + size :]
                    return stream, buffer[10 : 10 + size]
            connection, size = struct.unpack(">II", self._reader.read(8))
            self._buffers[connection] += self._reader.read(size)


def _resources(quota):
    return {"cpu": {"quota": {"value": quota}} if quota else {"cpus": "0-1"}}
