#!/usr/bin/env bash
# Installs conda-forge's oneDNN into a folder, and writes DIR/env for `go build -tags acl`.
set -euo pipefail

prefix=$(realpath -m "${1:?usage: scripts/conda-onednn.sh DIR [VERSION]}")
conda=$(command -v micromamba || command -v mamba || command -v conda) || {
	echo "This needs micromamba, mamba or conda. Without them: scripts/build-acl.sh --no-acl --prefix $prefix" >&2
	exit 1
}
"$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "onednn=${2:-3.13.4}=omp*"
cat >"$prefix/env" <<ENV
export CGO_ENABLED=1
export CGO_CPPFLAGS='-isystem $prefix/include'
export CGO_LDFLAGS='-L$prefix/lib -Wl,-rpath,$prefix/lib'
ENV
