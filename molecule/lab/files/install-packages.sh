#!/bin/sh
# Usage: install-packages.sh PACKAGE...
# Installs the missing ones with apt. Asks for root only if there are any.
set -eu
if ! command -v dpkg-query >/dev/null; then
    echo "The lab needs Debian or Ubuntu, to install: $*" >&2
    exit 1
fi
missing=
for package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing$missing"
sudo=sudo
[ "$(id -u)" != 0 ] || sudo=
# One unreachable third-party source should not stop the install.
$sudo apt-get update -qq || echo "apt-get update failed; trying the package lists at hand" >&2
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
