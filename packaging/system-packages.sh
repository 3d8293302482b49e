#!/bin/sh
# Installs the Debian packages of the named groups that are missing, and says which.
set -eu

packages() {
    case $1 in
    venv) echo python3-venv ;;
    window) echo libgl1 libegl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon0 libx11-6 \
        fonts-dejavu-core libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-image0 libxcb-randr0 \
        libxcb-render0 libxcb-render-util0 libxcb-shape0 libxcb-shm0 libxcb-sync1 libxcb-util1 \
        libxcb-xfixes0 libxcb-xkb1 libxkbcommon-x11-0 libx11-xcb1 ;;
    test) echo xvfb xauth hdf5-tools gcc g++ libc6-dev libelf1 perl qemu-system-x86 qemu-user-static \
        cpio kmod xz-utils openssh-server openssh-client linux-perf trace-cmd chromium redis-server openssl \
        curl nodejs ;;
    packaging) echo binutils debootstrap desktop-file-utils git procps xdotool xvfb ;;
    dkms) echo dkms ;;
    wine) echo wine wine64 ;;
    *) echo "There is no package group '$1'." >&2; exit 2 ;;
    esac
}

wanted=$(for group; do packages "$group"; done)
if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. If something is missing, install the likes of:" $wanted >&2
    exit 0
fi

# Newer releases renamed some libraries, and provide the old names.
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | sed -n 's/^installed //p' | tr ' ,' '\n\n')
missing=$(for package in $wanted; do echo "$installed" | grep -qxF "$package" || echo "$package"; done)
[ -n "$missing" ] || exit 0

echo "Installing missing system packages:" $missing >&2
as_root=
if [ "$(id -u)" != 0 ]; then
    as_root=sudo
    command -v sudo >/dev/null || { echo "That needs root. Ask for: apt-get install" $missing >&2; exit 1; }
fi
$as_root apt-get update -qq
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
