"""The boot code spans folders of module_utils, so it is imported under the collection's name."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3] / "collections"))
