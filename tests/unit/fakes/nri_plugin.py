"""The agent's NRI thread on a rig, with the runtime's end of its socket."""

import threading

from cpuburst.agent.nri_link import NriLink

from .nri_runtime import NriRuntime
from .rig import handle_nri, wait_until


class Impatient(threading.Event):
    """A stop flag that cuts every pause short, and counts them."""

    pauses = 0

    def wait(self, timeout=None):
        self.pauses += 1
        return super().wait(0.001)


class Plugin:
    def __init__(self, rig, **options):
        self._rig = rig
        self.runtime = NriRuntime(rig.root / "run/nri/nri.sock", **options)
        rig.on_event = self.runtime.send_event
        self._start()

    def _start(self):
        self.stopping, self.pass_wanted = Impatient(), threading.Event()
        reconciler = self._rig.process()
        observer = reconciler.observer
        self.link = NriLink(
            observer.paths,
            observer.settings,
            observer.runtime,
            lambda message, timeout_s: handle_nri(reconciler, message),
            self.pass_wanted.set,
            self.stopping,
            observer.clock,
        )
        self._thread = threading.Thread(target=self.link.run)
        self._thread.start()

    def restart(self):
        self.stopping.set()
        self._thread.join()
        self._start()

    def connect(self):
        self.runtime.accept()
        self.runtime.synchronize()
        wait_until(self.pass_wanted.is_set)
        self.pass_wanted.clear()
        return self

    def stays(self, state):
        """Whether it comes to this state, and has not called the runtime two looks later."""
        wait_until(lambda: self.link.state == state)
        seen = self.stopping.pauses
        wait_until(lambda: self.stopping.pauses > seen + 40)
        return self.link.state == state and not self.runtime.has_caller()

    def close(self):
        self.stopping.set()
        self.runtime.close()
        self._thread.join()
