#!/usr/bin/env bash
# Runs packmul bench beside every peer, installing them into CACHE at first.
# Use it through make bench-peers, which provides oneDNN.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${1:?usage: peers/run.sh CACHE [BENCH FLAGS]}
shift

# They are apart, so that PyTorch keeps its own BLAS.
install() {
	[[ -d $cache/$1/conda-meta ]] ||
		"$(command -v micromamba || command -v mamba || echo conda)" create --yes --quiet --prefix "$cache/$1" \
			--override-channels --channel conda-forge "${@:2}" >&2
}
install torch 'pytorch-cpu=2.10' numpy
install openblas 'openblas=0.3.34=pthreads*'

go build -tags acl -o out/packmul ./cmd/packmul
GOTOOLCHAIN=go1.27.3 GOEXPERIMENT=simd go build -C peers/gomlx -o ../../out/gomlx-peer .

# These would hold OpenBLAS to older kernels.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
python="$cache/torch/bin/python peers/peer.py"
out/packmul bench -peers onednn,gonum \
	-external "openblas=$python openblas $cache/openblas/lib/libopenblas.so" \
	-external "pytorch=$python pytorch" \
	-external "gomlx=out/gomlx-peer" "$@"
