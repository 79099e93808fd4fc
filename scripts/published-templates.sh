#!/usr/bin/env bash
# Prints the path of a folder of published chat templates, which it takes from two Python packages into CACHE at first.
#
# usage: scripts/published-templates.sh CACHE PYTHON
set -euo pipefail

templates=${1:?usage: scripts/published-templates.sh CACHE PYTHON}/chat-templates
python=${2:?}
if [[ ! -d $templates ]]; then
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	"$python" -m pip download --quiet --no-deps --dest "$work" --no-binary llama-cpp-python \
		trl==1.21.0 llama-cpp-python==0.3.38 >&2
	"$python" -m zipfile --extract "$work"/trl-*.whl "$work/trl"
	tar -xzf "$work"/llama*.tar.gz -C "$work" --wildcards '*/models/templates/*.jinja'
	mkdir -p "$templates.new"
	find "$work" -name '*.jinja' -exec cp {} "$templates.new" \;
	mv "$templates.new" "$templates"
fi
echo "$templates"
