#!/usr/bin/python
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: containerd_nri_config
short_description: Enable NRI in one containerd config file
description:
  - Follows imports and makes the smallest edit that enables NRI, proved by parsing before and after.
  - Comments, line ends, mode, owner and extended attributes survive. No other line is shown or logged.
  - Restarts nothing, so it also serves image builds. Fails, with the cause and a remedy, where an edit
    would be useless or harmful.
version_added: 0.1.0
author: The cpuburst maintainers (@cpuburst)
extends_documentation_fragment:
  - cpuburst.node.attributes
  - cpuburst.node.attributes.node
attributes:
  check_mode:
    support: full
  diff_mode:
    support: full
    details: Shows the settings that change, and no line of the file.
options:
  path:
    description: The config file. A missing file is created if it has to be; a symlink is followed.
    type: str
    required: true
  containerd_version:
    description:
      - The version that will read the file, such as V(1.7.27). By default, that of the C(containerd) binary.
      - Not needed with O(state=absent).
    type: str
  state:
    description: V(absent) takes back the lines that this task marked, and nothing else.
    type: str
    choices: [present, absent]
    default: present
seealso:
  - module: cpuburst.node.containerd_nri
"""

EXAMPLES = r"""
- name: Enable NRI in a node image
  cpuburst.node.containerd_nri_config:
    path: /mnt/image/etc/containerd/config.toml
    containerd_version: 1.7.27

- name: Take the edit back
  cpuburst.node.containerd_nri_config:
    path: /etc/containerd/config.toml
    state: absent
"""

RETURN = r"""
cause:
  description: One word for the edit, for why none was needed, or for the refusal.
  type: str
  returned: always
  sample: append-table
"""
