---
argument_specs:
  main:
    short_description: Enable NRI in the containerd or CRI-O that kubelet uses
    version_added: 0.1.0
    description:
      - Makes the smallest edit of the file that the running daemon reads, and restarts it only with consent.
      - On k3s, RKE2, k0s and MicroK8s, and with CRI-O, writes the platform's template or a drop-in instead.
      - Where NRI cannot or should not be used, warns and changes nothing.
      - Sets the fact C(containerd_nri_status), with C(state), C(cause) and C(message). Needs root.
    author: The cpuburst maintainers
    options:
      containerd_nri_state:
        description: V(absent) takes back this role's own edit, and leaves NRI that someone else enabled.
        type: str
        choices: [present, absent]
        default: present
      containerd_nri_restart:
        description:
          - Consent to restart the runtime, which on k3s and RKE2 means their whole service.
          - A restart that goes wrong is rolled back and fails the role.
          - Without it the role edits the file and reports that a restart is pending. On k0s it writes nothing.
        type: bool
        default: false
      containerd_nri_restart_timeout:
        description: Seconds that the runtime gets to answer after a restart; at least 10.
        type: int
        default: 120
      containerd_nri_required:
        description: Fail instead of warning where NRI cannot be used.
        type: bool
        default: false
      containerd_nri_runtime_endpoint:
        description: The CRI socket. By default C(burst_runtime_endpoint), or else the one that kubelet uses.
        type: str
