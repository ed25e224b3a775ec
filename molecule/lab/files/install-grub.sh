#!/bin/sh
# Usage, as an mmdebstrap hook: install-grub.sh ROOT OUTPUT_FOLDER KERNEL_ARGUMENTS
# Does what grub-install and update-grub would, as those need a real disk. Writes boot.img and core.img.
set -eu
root=$1
output=$2
arguments=$3

mkdir -p "$root/boot/grub" "$root/etc/default/grub.d"
cp -r "$root/usr/lib/grub/i386-pc" "$root/boot/grub/"
cp "$root/usr/lib/grub/i386-pc/boot.img" "$output/"
chroot "$root" grub-mkimage --format=i386-pc --prefix='(,msdos1)/boot/grub' biosdisk part_msdos ext2 \
    >"$output/core.img"

cat >"$root/etc/default/grub" <<DEFAULTS
GRUB_TIMEOUT=0
GRUB_TERMINAL=console
GRUB_DISABLE_RECOVERY=true
GRUB_CMDLINE_LINUX="$arguments"
DEFAULTS
# Each of these takes seconds under emulation, and adds nothing to a guest's menu.
for script in 05_debian_theme 20_linux_xen 30_os-prober 30_uefi-firmware; do
    rm -f "$root/etc/grub.d/$script"
done

cd "$root"
cat >boot/grub/grub.cfg <<MENU
set timeout=0
### BEGIN /etc/grub.d/10_linux ###
menuentry Debian {
	linux /$(echo boot/vmlinuz-*) $arguments
	initrd /$(echo boot/initrd.img-*)
}
### END /etc/grub.d/10_linux ###
MENU
