#!/bin/sh
# Makes a Debian package in dist/ that has DKMS build the module for each of a board's kernels.
set -eu
cd "$(dirname "$0")/.."
umask 022
version=$(sed -n 's/^VERSION = "\(.*\)"$/\1/p' powermemo_gui/core/__init__.py)
tree=$(mktemp -d)
trap 'rm -r "$tree"' EXIT
chmod 755 "$tree"

sources=$tree/usr/src/powermemo-$version
install -D -m 644 -t "$sources" kernel_module/*.[ch] kernel_module/Kbuild kernel_module/Makefile
rm -f "$sources"/*.mod.c
install -D -m 644 LICENSE "$tree/usr/share/doc/powermemo-dkms/copyright"
cat >"$sources/dkms.conf" <<END
PACKAGE_NAME=powermemo
PACKAGE_VERSION=$version
BUILT_MODULE_NAME[0]=powermemo
DEST_MODULE_LOCATION[0]=/updates/dkms
MAKE[0]="make KDIR=\$kernel_source_dir"
AUTOINSTALL=yes
END

mkdir "$tree/DEBIAN"
cat >"$tree/DEBIAN/control" <<END
Package: powermemo-dkms
Version: $version
Architecture: all
Section: kernel
Priority: optional
Maintainer: ${DEBFULLNAME:-PowerMemo}${DEBEMAIL:+ <$DEBEMAIL>}
Depends: dkms
Description: PowerMemo's recorder of context switches, markers and Wi-Fi frames
 DKMS builds the module for each kernel whose headers are installed.
 PowerMemo loads it for a run, and unloads it afterwards.
END
cat >"$tree/DEBIAN/postinst" <<END
#!/bin/sh
[ "\$1" != configure ] || exec /usr/lib/dkms/common.postinst powermemo $version /usr/share/powermemo-dkms "" "\$2"
END
cat >"$tree/DEBIAN/prerm" <<END
#!/bin/sh
[ -z "\$(dkms status -m powermemo -v $version)" ] || exec dkms remove -m powermemo -v $version --all
END
chmod 755 "$tree/DEBIAN/postinst" "$tree/DEBIAN/prerm"

mkdir -p dist
dpkg-deb --root-owner-group -Zxz --build "$tree" "dist/powermemo-dkms_${version}_all.deb"
