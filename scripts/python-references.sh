#!/usr/bin/env bash
# Prints the path of a Python that has Hugging Face's libraries, and any further packages. It installs them in CACHE at first.
#
# usage: scripts/python-references.sh CACHE [PACKAGE...]
set -euo pipefail

references=${1:?usage: scripts/python-references.sh CACHE [PACKAGE...]}/python-references
shift
if [[ ! -f $references/installed ]]; then
	rm -rf "$references"
	"$(command -v micromamba || command -v mamba || echo conda)" create --yes --quiet --prefix "$references" \
		--override-channels --channel conda-forge 'pytorch-cpu=2.10' pip >&2
fi
"$references/bin/python" -m pip install --quiet --root-user-action ignore transformers==5.27.1 sentence-transformers==6.3.0 "$@" >&2
touch "$references/installed"
echo "$references/bin/python"
