#!/bin/sh
# Puts this folder's PowerMemo in your desktop's menu. Run it again if you move the folder.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
case $here in
*[\"\`\$\\%]*)
    printf '%s\n' "A menu entry cannot name $here. Move it to a path without \" \` \$ \\ or %." >&2
    exit 2
    ;;
esac
entry=${XDG_DATA_HOME:-$HOME/.local/share}/applications/powermemo.desktop
mkdir -p "$(dirname "$entry")"
{
    grep -v -e ^Exec= -e ^Icon= "$here/powermemo.desktop"
    printf 'Exec="%s/powermemo" window %%F\nIcon=%s/powermemo.svg\n' "$here" "$here"
} >"$entry"
echo "Wrote $entry. Delete it to take PowerMemo off the menu."
