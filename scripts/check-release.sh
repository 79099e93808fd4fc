#!/usr/bin/env bash
# Fails if an exported name, a flag or a variable of a release is gone or changed.
# Each release is a folder of testdata/release, which --record NAME [CHECKOUT] writes.
set -euo pipefail
cd "$(dirname "$0")/.."

records=$PWD/testdata/release
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go build -C tools -o "$work/apidiff" golang.org/x/exp/cmd/apidiff

# describe DIR writes the API and the flags of the checkout in the current folder.
describe() {
	GOFLAGS=-trimpath "$work/apidiff" -m -w "$1/api" "$module"
	go build -o "$work/bin/" ./cmd/... ./examples/...
	local command example
	{
		for command in $("$work/bin/packmul" help | awk '/^  / {print $1}'); do
			echo "packmul $command"
			"$work/bin/packmul" "$command" -h | flags "packmul $command"
		done
		for example in examples/*/main.go; do
			example=$(basename "$(dirname "$example")")
			echo "$example"
			if grep -q '"flag"' "examples/$example/main.go"; then "$work/bin/$example" -h 2>&1 | flags "$example"; fi
		done
	} | LC_ALL=C sort >"$1/flags.txt"
}

# flags PROGRAM turns a usage text into a line for each flag: whether it takes a value, and its default.
flags() {
	awk -v program="$1" '
		/^  -/ { name = $1; print program, name, (NF > 1 && $0 !~ /\t/ ? "VALUE" : "switch") }
		match($0, /\(default [^ ]+\)$/) { print program, name, substr($0, RSTART) }'
}

if [[ ${1:-} == --record ]]; then
	mkdir -p "$records/${2:?usage: scripts/check-release.sh --record NAME [CHECKOUT]}"
	cd "${3:-.}"
	describe "$records/$2"
	exit
fi

# These take internal types, so no program can call them.
exempt='^- (\./)?((fallback|onednn|prepack|cgo)\.|acl\.Shapes:)|internal/'
# The changelog has the step for this one: a Message now holds a list of calls.
exempt+='|^- \./models/decoder\.Message: old is comparable, new is not$'
describe "$work"
broken() {
	local release variable values value
	for release in "$records"/*/; do
		"$work/apidiff" -m -incompatible "$release/api" "$work/api" 2>&1 | { grep -vE "$exempt" || true; }
		LC_ALL=C comm -23 "$release/flags.txt" "$work/flags.txt" | sed 's/^/- gone or changed: /'
		# A value may be refused for this CPU or build, but only an unknown one is "not one of" the choices.
		while read -r variable values; do
			[[ $(env "$variable=unknown" "$work/bin/packmul" info 2>&1) == *"$variable"*"not one of"* ]] || echo "- $variable is not read"
			for value in $values; do
				[[ $(env "$variable=$value" "$work/bin/packmul" info 2>&1) != *"not one of"* ]] || echo "- $variable=$value is gone"
			done
		done <"$release/variables.txt"
	done
}
breaks=$(broken)
if [[ -n $breaks ]]; then
	printf 'This would break programs that were written against a release:\n%s\n' "$breaks" >&2
	exit 1
fi
echo "ok	the released names, flags and variables"
