#!/bin/sh
# Runs in the guest before systemd, at every boot, from the seed disk.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

# QEMU's user network is always the same, so no network daemon is needed.
modprobe virtio_net
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
ip route add default via 10.0.2.2

[ -e /etc/lab-configured ] && exit
rm -f /etc/ssh/ssh_host_* /etc/systemd/system/timers.target.wants/*
cp -r /opt/lab/root/. /
chmod 600 /etc/ssh/ssh_host_ed25519_key
# Every SSH command starts root's shell, and dash starts faster.
sed -i '/^root:/s|/bin/bash|/bin/sh|' /etc/passwd

cd /etc/systemd/system || exit
for unit in getty.target e2scrub_reap.service systemd-pstore.service systemd-binfmt.service \
    proc-sys-fs-binfmt_misc.automount dev-hugepages.mount sys-kernel-debug.mount \
    sys-kernel-tracing.mount sys-kernel-config.mount sys-fs-fuse-connections.mount \
    systemd-udev-trigger.service systemd-hwdb-update.service ldconfig.service \
    systemd-journal-catalog-update.service systemd-firstboot.service sshd-keygen.service \
    systemd-tmpfiles-clean.timer; do
    ln -sf /dev/null "$unit"
done
if [ -e kubelet.service ]; then
    ln -s /etc/systemd/system/kubelet.service multi-user.target.wants/
    mkdir -p /etc/kubernetes/manifests
fi
touch /etc/lab-configured
if [ -e /etc/selinux/default ]; then
    # The seed disk holds no labels, so its programs are copied.
    cp -rL --remove-destination /opt/lab/root/usr /
    setfiles -F /etc/selinux/default/contexts/files/file_contexts /etc /root /usr/bin/kubelet /usr/local \
        /usr/lib/python3/dist-packages /var/lib/kubelet
fi
