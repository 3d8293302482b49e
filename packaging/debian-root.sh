#!/bin/sh
# Proves `make run` and `make test` on HEAD in a fresh minimal Debian, which has only python3 and make.
# Usage, as root on Debian: debian-root.sh [PYTEST'S ARGUMENTS]
# The mirrors and pip's index and certificates are this computer's.
set -eu
cd "$(dirname "$0")/.."
[ "$(id -u)" = 0 ] || { echo "A Debian root can only be made by root. Use sudo." >&2; exit 2; }

# Mounts are made in a namespace of their own, so none outlives the script, however it ends.
[ -n "${OWN_MOUNTS:-}" ] || OWN_MOUNTS=yes exec unshare --mount sh packaging/debian-root.sh "$@"

root=$PWD/build/debian-root
step() { echo "== $(date +%T) $*"; }
pip_setting() { python3 -m pip config list 2>/dev/null | sed -n "s/^[^=]*\.$1='\(.*\)'$/\1/p" | head -n 1; }

mkdir -p build
exec 9>"$root.lock"
flock -n 9 || { echo "Another run is using $root. Wait for it to end." >&2; exit 2; }
sh packaging/system-packages.sh packaging
apt-get update -qq
sources=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
    'Origin: Debian' 'Identifier: Packages' | sort -u)
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
mirror=$(echo "$sources" | awk -v suite="$suite" '$3 == suite { print $2; exit }')
[ -n "$mirror" ] || { echo "apt lists no Debian mirror for $suite. Run this on Debian." >&2; exit 2; }

step "debootstrap $suite"
rm -rf --one-file-system "$root"
debootstrap --variant=minbase "$suite" "$root" "$mirror" >"$root.log" 2>&1 || { tail "$root.log" >&2; exit 1; }
echo "$sources" >"$root/etc/apt/sources.list"
apt-config dump | grep -E '^Acquire::(Check-|https?::)' >"$root/etc/apt/apt.conf.d/90host" || true
echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
# Packages start no servers, and tests find this computer's name.
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
chmod +x "$root/usr/sbin/policy-rc.d"
cp /etc/hosts "$root/etc/hosts"
{
    echo "[global]"
    index=$(pip_setting index-url) certificates=$(pip_setting cert)
    [ -z "$index" ] || echo "index-url = $index"
    [ -z "$certificates" ] || { cp "$certificates" "$root/etc/pip.crt" && echo "cert = /etc/pip.crt"; }
} >"$root/etc/pip.conf"

git clone --quiet --no-hardlinks . "$root/src/powermemo"
[ ! -d ../shared ] || cp -r ../shared "$root/src/shared"

mount --bind "$root" "$root"
mount -t proc proc "$root/proc"
mount --rbind /sys "$root/sys"
mount --rbind /dev "$root/dev"
mount -t tmpfs tmpfs "$root/dev/shm"

# The rest of this computer's environment stays outside.
cat >"$root.sh" <<END
exec env -i HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin \${DISPLAY:+DISPLAY=\$DISPLAY} \\
    \${http_proxy:+http_proxy=\$http_proxy} \${https_proxy:+https_proxy=\$https_proxy} \\
    \${no_proxy:+no_proxy=\$no_proxy} /usr/sbin/chroot '$root' env -C /src/powermemo "\$@" 9>&-
END
unset DISPLAY
inside() { sh "$root.sh" "$@"; }

step "python3 and make"
inside apt-get update -qq
inside env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends python3 make >>"$root.log"

step "make run, with no display"
inside make run
# The X server is outside, where its own libraries cannot stand in for the window's.
step "make run, with a display"
sh packaging/opens-window.sh sh "$root.sh" make run 9>&-
step "make test $*"
inside make test ARGS="$*"
step "passed at $(git -C "$root/src/powermemo" rev-parse --short HEAD)"
