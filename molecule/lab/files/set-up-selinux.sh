#!/bin/sh
# Usage, as an mmdebstrap hook: set-up-selinux.sh ROOT
set -eu
root=$1

# Debian's policy denies containerd its CNI plugins, so the domains that run pods only log.
# What any other process may do to their sockets, files and cgroups is still enforced.
printf '(typepermissive %s)\n' dockerd_t kubelet_t spc_t >"$root/tmp/lab.cil"
chroot "$root" semodule --noreload --store=default --install=/tmp/lab.cil
chroot "$root" setfiles -F -e /proc -e /sys -e /dev /etc/selinux/default/contexts/files/file_contexts /
