#!/usr/bin/env bash
# Runs packmul bench beside every peer. Use it through make bench-peers, which provides oneDNN.
# GGML may name a ggml source tree that has been built for this CPU, into GGML_BUILD or else GGML/build.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${1:?usage: peers/run.sh CACHE [BENCH FLAGS]}
shift
. peers/install.sh

go build -tags acl -o out/packmul ./cmd/packmul
cc -O2 peers/native.c -o out/openblas-peer -I"$cache/openblas/include" -L"$cache/openblas/lib" -Wl,-rpath,"$cache/openblas/lib" -lopenblas
python="$cache/python-peers/bin/python peers/peer.py"
peers=(-peers 'onednn,onednn-bf16,gonum,packed' -external openblas=out/openblas-peer -external "pytorch=$python pytorch")

# The others take only a layer's weights.
if [[ " $* " != *" -mul "* ]]; then
	GOTOOLCHAIN=go1.27.3 GOEXPERIMENT=simd go build -C peers/gomlx -o ../../out/gomlx-peer .
	peers+=(-external "onnxruntime=$python onnxruntime" -external gomlx=out/gomlx-peer)
	if [[ -n ${GGML:-} ]]; then
		libraries=${GGML_BUILD:-$GGML/build}/src
		cc -O2 -DGGML peers/native.c -o out/ggml-peer -I"$GGML/include" -L"$libraries" -Wl,-rpath,"$libraries" -lggml-cpu -lggml-base
		peers+=(-external ggml=out/ggml-peer)
	else
		echo "ggml is left out, since GGML is not set" >&2
	fi
fi
out/packmul bench "${peers[@]}" "$@"
