"""The machines that scenarios run against, whether the lab's or the user's."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from lab import binaries, paths


@dataclass(frozen=True)
class Target:
    inventory: Path
    kubeconfig: Path
    kubernetes: str = binaries.DEFAULT_KUBERNETES

    @classmethod
    def from_environment(cls) -> Target:
        """What the runner chose, or else the guests kept up. Never the user's own KUBECONFIG."""
        return cls(
            Path(os.environ.get("LAB_INVENTORY", paths.KEPT_LAB / "inventory.yml")),
            Path(os.environ.get("LAB_KUBECONFIG", paths.KEPT_LAB / "kubeconfig")),
            os.environ.get("LAB_KUBERNETES", binaries.DEFAULT_KUBERNETES),
        )

    def environment(self) -> dict[str, str]:
        """The environment for Molecule, Ansible and pytest."""
        tools = str(Path(sys.executable).parent)
        return {
            **os.environ,
            "PATH": os.pathsep.join([tools, os.environ.get("PATH", os.defpath)]),
            "LAB_INVENTORY": str(self.inventory),
            "LAB_KUBECONFIG": str(self.kubeconfig),
            "LAB_KUBERNETES": self.kubernetes,
            "ANSIBLE_COLLECTIONS_PATH": str(paths.CHECKOUT / "collections"),
            "ANSIBLE_CONFIG": str(paths.CHECKOUT / "ansible.cfg"),
            "ANSIBLE_HOME": str(paths.CHECKOUT / ".ansible"),
        }
