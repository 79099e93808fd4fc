#!/usr/bin/env bash
# Times the operators or the models beside their peers. Use it through the Makefile's bench targets.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${1:?usage: peers/compare.sh CACHE operators|ranker|encoders|entities|decoders|quantized|serving [ARGUMENTS]}
THREADS=$(go run ./cmd/packmul info | awk '/^threads/ {print $2}')
export THREADS
if [[ $2 == operators ]]; then
	. peers/install.sh
	go test -c -o out/nn.test ./nn
	"$cache/python-peers/bin/python" peers/operators.py out/nn.test
else
	python=$(scripts/python-references.sh "$cache" onnxruntime openvino onnx gguf)
	go build -o out/ ./cmd/packmul ./examples/llama ./internal/testing/genllama ./peers/time{en,de}coder
	if [[ $2 == ranker ]]; then go test -c -o out/ranker.test ./examples/ranker; fi
	# packmul's weights are on huge pages, so the peers' are too.
	GLIBC_TUNABLES=glibc.malloc.hugetlb=1 HF_HUB_DISABLE_PROGRESS_BARS=1 "$python" "peers/$2.py" "$cache/models" "${@:3}"
fi
