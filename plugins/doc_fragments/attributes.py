# Copyright The cpuburst maintainers
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: In check mode, it says what would change and changes nothing.
  diff_mode:
    description: With C(--diff), it shows what changes.
  platform:
    description: The hosts that it can be run against.
    support: N/A
"""

    NODE = r"""
options: {}
attributes:
  platform:
    platforms: posix
    details: Linux only.
"""

    CONTROLLER = r"""
options: {}
attributes:
  platform:
    platforms: all
    details: It runs on the controller, and connects to no host.
"""

    READ_ONLY = r"""
options: {}
attributes:
  check_mode:
    support: full
    details: It never changes anything.
  diff_mode:
    support: N/A
    details: It never changes anything.
"""
