"""Puts files in place or takes them away, keeping Ansible's promises about check mode and diff."""

from __future__ import annotations

import contextlib
import os
import tempfile

from ansible.module_utils.basic import AnsibleModule

UNIT_DIR = "/etc/systemd/system"
CONFIG_DIR = "/etc/cpuburst"
METRICS_FILE = "cpuburst.prom"
# Names the reload and the restarts that an installation still owes. It is in /run, as a boot settles them.
PENDING_MARKER = "/run/cpuburst-restart-pending"
OWNER = 0
CREDENTIAL_FILES = tuple(
    f"{CONFIG_DIR}/api-{name}" for name in ("ca.pem", "client.pem", "client-key.pem", "token")
)


def content_of(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


class Files:
    def __init__(self, module: AnsibleModule) -> None:
        self._module = module
        self.changed: list[str] = []
        self.diffs: list[dict[str, str]] = []

    def put(self, path: str, content: bytes | None, mode: int = 0o644, *, shown: bool = True) -> None:
        """None removes the file. Content that is not `shown` stays out of the diff."""
        old = content_of(path)
        if old == content and (
            old is None or (os.stat(path).st_mode & 0o7777, os.stat(path).st_uid) == (mode, OWNER)
        ):
            return
        self.changed.append(path)
        before, after = (
            ((data or b"").decode(errors="replace") for data in (old, content))
            if shown
            else (
                "" if old is None else "(old content)\n",
                "" if content is None else "(new content)\n",
            )
        )
        self.diffs.append({"before_header": path, "after_header": path, "before": before, "after": after})
        if self._module.check_mode:
            return
        if content is None:
            os.unlink(path)
        else:
            self._write(path, content, mode)

    def link(self, path: str, target: str | None) -> None:
        """None removes the link."""
        old = os.readlink(path) if os.path.islink(path) else None
        if old == target:
            return
        self.changed.append(path)
        before, after = (f"(link to {each})\n" if each else "" for each in (old, target))
        self.diffs.append({"before_header": path, "after_header": path, "before": before, "after": after})
        if old and not self._module.check_mode:
            os.unlink(path)
        if target and not self._module.check_mode:
            os.symlink(target, path)

    def remove_metrics(self, folder: str) -> None:
        """Unread, as the folder is another user's."""
        path = os.path.join(folder, METRICS_FILE)
        if folder and os.path.lexists(path):
            self.changed.append(path)
            if not self._module.check_mode:
                os.unlink(path)

    def _write(self, path: str, content: bytes, mode: int) -> None:
        folder = os.path.dirname(path)
        os.makedirs(folder, 0o755, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(prefix=".cpuburst-", dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fchmod(descriptor, mode)
                os.fsync(descriptor)
            os.replace(draft, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
        self._module.set_default_selinux_context(path, False)
