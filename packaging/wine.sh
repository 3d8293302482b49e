#!/bin/sh
# Installs the wheel in dist/ into conda-forge's Python for Windows. build/wine/python.sh then runs that
# Python under Wine, and build/wine/wine.sh any other program. Usage: wine.sh UV PYTHON
set -eu
cd "$(dirname "$0")/.."
uv=$1 python=$2 work=$PWD/build/wine
command -v micromamba >/dev/null || { echo "Python for Windows is fetched by micromamba. Install that." >&2; exit 2; }
version=$("$python" -c 'import powermemo_gui; print(powermemo_gui.__version__)')

# Later Pythons ask WMI for the platform's name, which ends Wine 8.
if [ ! -e "$work/python/python.exe" ]; then
    micromamba create --yes --quiet --prefix "$work/python" --platform win-64 --override-channels \
        --channel conda-forge python=3.11
    rm -rf "$work/python/lib" # pip for a Linux layout, which Wine could take for Lib
fi
"$uv" pip install --quiet --python "$python" --python-platform windows --python-version 3.11 \
    --target "$work/python/Lib/site-packages" --reinstall-package powermemo \
    "dist/powermemo-$version-py3-none-any.whl" hypothesis pyinstaller pytest pytest-qt pytest-timeout

# Wine's own C library lacks functions that numpy calls, so Python's copy of Microsoft's comes first.
export WINEPREFIX="$work/prefix" WINEDEBUG=-all WINEDLLOVERRIDES='mscoree=;mshtml=;winedbg.exe=;mscms,ucrtbase=n,b'
wine winecfg -v win10
for name in bcryptprimitives icuuc mscms; do
    "$python" -m ziglang build-lib -dynamic -target x86_64-windows-gnu -O ReleaseSmall -fno-compiler-rt \
        packaging/wine-gaps.c -ladvapi32 -femit-bin="$WINEPREFIX/drive_c/windows/system32/$name.dll"
done

cat >"$work/wine.sh" <<END
#!/bin/sh
export PATH='$PATH' WINEPREFIX='$WINEPREFIX' WINEDEBUG=-all WINEDLLOVERRIDES='$WINEDLLOVERRIDES'
exec wine "\$@"
END
cat >"$work/python.sh" <<END
#!/bin/sh
WINEPATH='Z:$work/python/Library/bin' exec '$work/wine.sh' '$work/python/python.exe' "\$@"
END
chmod +x "$work/wine.sh" "$work/python.sh"
