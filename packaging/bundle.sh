#!/bin/sh
# Makes the Linux bundle from the wheel in dist/, and starts it. Usage: bundle.sh UV PYTHON
set -eu
cd "$(dirname "$0")/.."
uv=$1 python=$2 work=build/bundle
version=$("$python" -c 'import powermemo_gui; print(powermemo_gui.__version__)')

"$uv" venv --quiet --clear --python "$python" $work/venv
"$uv" pip install --quiet --python $work/venv --refresh-package powermemo pyinstaller \
    "dist/powermemo-$version-py3-none-any.whl[joulescope,lab]"
# From another folder, where the checkout's package cannot be taken for the wheel's.
(cd $work && venv/bin/pyinstaller --noconfirm --log-level WARN ../../packaging/bundle/powermemo.spec)
cp LICENSE resources/icons/powermemo.svg packaging/bundle/powermemo.desktop packaging/bundle/add-to-menu.sh $work/dist/powermemo

sh packaging/opens-window.sh $work/dist/powermemo/powermemo
archive=dist/powermemo-$version-linux-$(uname -m).tar.gz
tar -C $work/dist --owner=0 --group=0 -czf "$archive" powermemo
echo "Built $archive."
