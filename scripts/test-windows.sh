#!/usr/bin/env bash
# Runs the short tests of the Windows build under Wine. Use it through make test-windows.
# On Debian: apt-get install wine wine64 binutils-mingw-w64-x86-64
set -euo pipefail
cd "$(dirname "$0")/.."

export WINEPREFIX=${1:?usage: scripts/test-windows.sh WINEPREFIX [PACKAGE...]} WINEDEBUG=-all
shift
if (($# == 0)); then set -- ./...; fi
mkdir -p "$WINEPREFIX"
work=$(mktemp -d)
trap 'wineserver --kill || true; rm -rf "$work"' EXIT

# Go takes its random numbers from a library that Wine 8 lacks. This one forwards to an older function.
library=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
[[ -d $(dirname "$library") ]] || wineboot --init >/dev/null 2>&1
if [[ ! -f $library ]]; then
	printf 'LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$work/forwarder.def"
	x86_64-w64-mingw32-ld --shared --entry 0 -o "$library" "$work/forwarder.def"
fi

# Wine 8 also lacks the way of deleting files that os.RemoveAll tries first, and fails it with an error that Go does not
# expect. So t.TempDir could never clean up. The standard library has a switch for its other way, which this sets.
deleting=$(go env GOROOT)/src/internal/syscall/windows/at_windows.go
sed 's/^var TestDeleteatFallback bool$/var TestDeleteatFallback = true/' "$deleting" >"$work/at_windows.go"
printf '{"Replace": {"%s": "%s"}}' "$deleting" "$work/at_windows.go" >"$work/overlay.json"

GOOS=windows GOARCH=amd64 CGO_ENABLED=0 scripts/go-test.sh -short -overlay "$work/overlay.json" -exec wine "$@"
