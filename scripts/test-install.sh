#!/usr/bin/env bash
# Uses packmul as a stranger would: from another module, through `go install`,
# and from a git URL, which sees only what is committed. Then the ways in which
# -tags acl can fail. Each env file that is given is tried from the other module.
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD
module=$(go list -m)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

# expect TEXT COMMAND... passes if the command prints the text, whatever its status.
expect() {
	local output
	output=$("${@:2}" 2>&1) || true
	grep -qF -- "$1" <<<"$output" || {
		printf '%s\ndid not print "%s", but:\n%s\n' "${*:2}" "$1" "$output" >&2
		exit 1
	}
}

GOBIN=$work/bin go install ./cmd/packmul
expect 'backend fallback' "$work/bin/packmul" info

mkdir "$work/app"
cd "$work/app"
sed -e 's/^package .*/package main/' -e 's/^func Example()/func main()/' "$checkout/linear/example_test.go" >main.go
go mod init app 2>/dev/null
go mod edit -replace "$module=$checkout"
go mod tidy 2>/dev/null
expect '[8 18] <nil>' env CGO_ENABLED=0 go run .
cp -R "$checkout/examples" .
find examples -name '*_test.go' -delete
go mod tidy 2>/dev/null
go build ./examples/...

# A model that is embedded needs no file. MINILM may name the published one's folder.
mkdir embedded
cp -RL "${MINILM:-$checkout/models/testdata/mpnet}" embedded/model
cat >embedded/main.go <<GO
package main

import ("context"; "embed"; "fmt"; "io/fs"; "$module/models/encoder")

//go:embed model
var files embed.FS

func main() {
	folder, _ := fs.Sub(files, "model")
	model, err := encoder.OpenFS(folder, nil)
	vectors, _ := model.Embed(context.Background(), []string{"It rains."})
	fmt.Println(len(vectors), err)
}
GO
CGO_ENABLED=0 go build -o "$work/bin/" ./embedded
rm -r embedded
expect '1 <nil>' env -i -C / "$work/bin/embedded"

imports=$(go list -deps -f '{{with .Module}}{{.Path}}{{end}}' "$module"/{linear,matmul,nn} | grep -v "$module" | sort -u | xargs)
expect '[github.com/klauspost/cpuid/v2 golang.org/x/sys gonum.org/v1/gonum]' echo "the operators import [$imports]"
expect 'needs Linux and cgo' env CGO_ENABLED=0 go build -tags acl .

mkdir -p "$work/old/oneapi/dnnl"
touch "$work/old/oneapi/dnnl/dnnl.h"
printf '#define DNNL_VERSION_MAJOR 2\n#define DNNL_VERSION_MINOR 6\n' >"$work/old/oneapi/dnnl/dnnl_version.h"
expect 'oneDNN is too old' env CGO_CPPFLAGS="-I$work/old" go build -tags acl .

for env in "$@"; do
	(
		# shellcheck disable=SC1090 # written by the build scripts
		. "$env"
		emulator=()
		if [[ -n ${QEMU_LD_PREFIX:-} ]]; then emulator=(-exec 'qemu-aarch64 -cpu neoverse-n1'); fi
		expect '[8 18] <nil>' env PACKMUL_BACKEND=onednn go run -tags acl "${emulator[@]}" .
	)
done

# git is told that the module's URL is this checkout. Dependencies come from the module cache.
cd "$work"
commit=$(git -C "$checkout" rev-parse HEAD)
proxies=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$checkout.insteadOf" GIT_CONFIG_VALUE_0="https://$module" GIT_ALLOW_PROTOCOL=file \
	GOPRIVATE=$module GOPROXY=$proxies GOMODCACHE=$work/modules GOBIN=$work/from-git GOFLAGS=-trimpath \
	go install "$module/cmd/packmul@$commit" 2>"$work/log" || {
	cat "$work/log" >&2
	exit 1
}
expect 'backend fallback' "$work/from-git/packmul" info

# A published model is pulled, served with the hub offline, and removed.
export HF_HUB_CACHE=$work/hub XDG_CACHE_HOME=$work/cache
model=sentence-transformers/all-MiniLM-L6-v2
if "$work/from-git/packmul" pull "$model" >"$work/log" 2>&1; then
	export HF_HUB_OFFLINE=1
	"$work/from-git/packmul" serve -listen 127.0.0.1:0 "small=$model" 2>"$work/log" &
	until url=$(grep -os 'http://[^ ]*' "$work/log"); do
		kill -0 $! || { cat "$work/log" && exit 1; }
		sleep 0.1
	done
	answer=$(curl -sS --noproxy 127.0.0.1 "$url/embeddings" -d '{"model": "small", "input": "It rains."}') || true
	kill $!
	wait $!
	expect '"prompt_tokens":5' echo "$answer"
	expect "$model" "$work/from-git/packmul" list
	expect 'is removed' "$work/from-git/packmul" rm "$model"
	expect '[]' echo "[$(find "$HF_HUB_CACHE" "$XDG_CACHE_HOME" -type f -size +0)]"
else
	echo "pull, serve and rm: $(tail -n 1 "$work/log")" >>"${SKIPS:-/dev/stderr}"
fi
echo "ok	installing and importing"
