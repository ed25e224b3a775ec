#!/bin/sh
# Usage, as root: build-image.sh OUTPUT_FOLDER SUITE [MMDEBSTRAP_OPTION...]
# Writes disk.raw, vmlinuz and initrd.img. What differs between runs comes from the seed disk.
set -eu
output=$1
suite=$2
shift 2
work=$(mktemp -d /var/tmp/cpuburst-lab.XXXXXX)
trap 'rm -rf --one-file-system "$work"' EXIT
trap 'exit 1' INT TERM
chmod 755 "$work"
root=$work/root

# An initramfs with only these modules is quick to build and to unpack.
mkdir -p "$work/early/etc/initramfs-tools/conf.d" "$work/early/usr/share/initramfs-tools/modules.d"
printf 'MODULES=list\nRESUME=none\n' >"$work/early/etc/initramfs-tools/conf.d/lab"
printf '%s\n' virtio_pci virtio_blk virtio_net ext4 >"$work/early/usr/share/initramfs-tools/modules.d/lab"

# Its own mount namespace, so that an interrupted build leaves nothing mounted.
unshare --mount mmdebstrap --mode=root --variant=apt --architectures=amd64 \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --essential-hook="cp -r $work/early/. $root" \
    "$@" "$suite" "$root" "deb http://deb.debian.org/debian $suite main"

mkdir "$root/opt/lab"
cat >"$root/usr/sbin/lab-init" <<'INIT'
#!/bin/sh
mount -t ext4 -o ro /dev/vdb /opt/lab && sh /opt/lab/boot.sh
exec /sbin/init
INIT
chmod 755 "$root/usr/sbin/lab-init"

cp "$root"/boot/vmlinuz-* "$output/vmlinuz"
cp "$root"/boot/initrd.img-* "$output/initrd.img"
# Newer e2fsprogs turn on features that bullseye's kernel and tools do not know.
mkfs.ext4 -q -O none,has_journal,extent,dir_index,filetype,ext_attr,sparse_super,large_file,flex_bg \
    -d "$root" "$output/disk.raw" 6G
chown --reference="$output" "$output"/*
