#!/usr/bin/env bash
# Runs the tests that need the network and Python: published models, against their own libraries. Use it through make test-models.
# PACKMUL_TEST_PYTHON may name a Python that has those libraries. Otherwise they are installed in CACHE at first.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${1:?usage: scripts/test-models.sh CACHE [GO TEST FLAGS]}
shift
PACKMUL_TEST_PYTHON=${PACKMUL_TEST_PYTHON:-$(scripts/python-references.sh "$cache")}
PACKMUL_TEST_TEMPLATES=$(scripts/published-templates.sh "$cache" "$PACKMUL_TEST_PYTHON")
export PACKMUL_TEST_PYTHON PACKMUL_TEST_TEMPLATES HF_HUB_DISABLE_PROGRESS_BARS=1
scripts/go-test.sh -timeout 60m -run 'Published|Python' "$@" ./models/...
