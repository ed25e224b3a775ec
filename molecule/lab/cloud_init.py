"""How a cloud image, which the lab cannot change, comes to take in the seed disk."""

from __future__ import annotations

import json
from pathlib import Path

from lab.guests import Guest

MAC_ADDRESS = "52:54:00:12:34:56"  # QEMU's default.

# QEMU's DHCP gives a closed network no default route, which kubelet needs to find its address.
NETWORK = {
    "version": 2,
    "ethernets": {
        "eth0": {
            "match": {"macaddress": MAC_ADDRESS},
            "set-name": "eth0",
            "addresses": ["10.0.2.15/24"],
            "routes": [{"to": "0.0.0.0/0", "via": "10.0.2.2"}],
        }
    },
}


def qemu_options(folder: Path, guest: Guest, ssh_key: Path, host_key: Path) -> list[str]:
    """Fills `folder` for cloud-init's source NoCloud, and shows it to the guest as a disk."""
    start = guest.platform.start if guest.platform else "systemctl enable --now containerd kubelet"
    user_data = {
        "disable_root": False,
        "ssh_authorized_keys": [ssh_key.with_suffix(".pub").read_text()],
        "ssh_keys": {
            "ed25519_private": host_key.read_text(),
            "ed25519_public": host_key.with_suffix(".pub").read_text(),
        },
        "runcmd": [
            "set -e",
            "export PATH=/usr/local/bin:$PATH",
            "mkdir -p /opt/lab /etc/kubernetes/manifests",
            "mount -o ro /dev/vdb /opt/lab",
            # Real copies, which get this image's SELinux labels and outlast a reboot.
            "cp -rL --remove-destination /opt/lab/root/. /",
            "systemctl daemon-reload",
            "systemctl start lab-quota",
            start,
        ],
    }
    folder.mkdir()
    (folder / "user-data").write_text(f"#cloud-config\n{json.dumps(user_data)}\n")
    (folder / "meta-data").write_text(json.dumps({"instance-id": "lab", "local-hostname": guest.name}))
    (folder / "network-config").write_text(json.dumps(NETWORK))
    disk = f"file.driver=vvfat,file.dir={folder},file.label=CIDATA,format=raw,if=virtio,readonly=on"
    # The serial number keeps cloud-init from looking for a cloud's metadata service.
    return ["-drive", disk, "-smbios", "type=1,serial=ds=nocloud"]
