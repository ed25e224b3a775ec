"""Where the lab reads and writes."""

import os
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
SCENARIOS = CHECKOUT / "molecule"
FILES = Path(__file__).resolve().parent / "files"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cpuburst-lab"

# Two folders, so that a test run leaves guests that were kept up alone.
KEPT_LAB = CHECKOUT / ".cache" / "lab"
RUNNER_LAB = CHECKOUT / ".cache" / "lab-run"
