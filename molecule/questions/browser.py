"""A page as a real browser has built it."""

import os
import shutil
import subprocess
import tempfile
from html.parser import HTMLParser

_OFFLINE = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


class Dom(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements = []
        self.texts = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data.strip())


def render(page):
    """The DOM after loading, when any script in it would have run."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "this test needs chromium on the PATH"
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [chromium, *_OFFLINE, *sandbox, f"--user-data-dir={profile}", "--dump-dom", page.as_uri()]
        return Dom(subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout)
