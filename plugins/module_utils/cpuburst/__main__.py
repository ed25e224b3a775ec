from __future__ import annotations

from .cli.start import run

if __name__ == "__main__":
    run()
