#!/usr/bin/env bash
# Runs the tests that need the network and Python: published models, against their own libraries. Use it through make test-models.
# PACKMUL_TEST_PYTHON may name a Python that has those libraries. Otherwise they are installed in CACHE at first.
set -euo pipefail
cd "$(dirname "$0")/.."

references=${1:?usage: scripts/test-models.sh CACHE [GO TEST FLAGS]}/python-references
shift
if [[ -z ${PACKMUL_TEST_PYTHON:-} && ! -f $references/installed ]]; then
	rm -rf "$references"
	"$(command -v micromamba || command -v mamba || echo conda)" create --yes --quiet --prefix "$references" \
		--override-channels --channel conda-forge 'pytorch-cpu=2.10' pip >&2
	"$references/bin/python" -m pip install --quiet --root-user-action ignore transformers==5.27.1 sentence-transformers==6.3.0
	touch "$references/installed"
fi
export PACKMUL_TEST_PYTHON=${PACKMUL_TEST_PYTHON:-$references/bin/python} HF_HUB_DISABLE_PROGRESS_BARS=1
scripts/go-test.sh -timeout 60m -run 'Published|Python' "$@" ./models/...
