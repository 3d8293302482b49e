#!/bin/sh
# Runs a command on a virtual display, and succeeds if PowerMemo's window appears and stays.
# Usage: [SCREENSHOT=FILE.xwd] opens-window.sh COMMAND...
set -eu

scratch=$(mktemp -d)
mkfifo "$scratch/display"
Xvfb -displayfd 3 -screen 0 1366x768x24 -nolisten tcp -noreset -fbdir "$scratch" 3>"$scratch/display" 2>/dev/null &
server=$! command=
trap 'env kill -- ${command:+-$command} $server 2>/dev/null || true; wait; rm -r "$scratch"' EXIT
trap 'exit 1' INT TERM
read -r number <"$scratch/display"
export DISPLAY=":$number"

setsid "$@" &
command=$!
running() { kill -0 "$command" 2>/dev/null || { echo "It ended, and shows no window: $*" >&2; exit 1; }; }
# The command may have to install things first.
seconds=900
until xdotool search --onlyvisible --name 'PowerMemo$' >/dev/null; do
    running "$@"
    [ $((seconds -= 1)) -gt 0 ] || { echo "No window appeared: $*" >&2; exit 1; }
    sleep 1
done
sleep 3
running "$@"
[ -z "${SCREENSHOT:-}" ] || cp "$scratch/Xvfb_screen0" "$SCREENSHOT"
echo "The window opened."
