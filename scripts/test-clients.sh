#!/usr/bin/env bash
# Runs other people's clients against packmul serve, on tiny models. Vercel's AI SDK runs only where there is npm.
#
# usage: scripts/test-clients.sh PYTHON, where PYTHON has the packages openai, pydantic-ai-slim and openai-agents
set -euo pipefail
cd "$(dirname "$0")/.."

python=${1:?usage: scripts/test-clients.sh PYTHON}
work=$(mktemp -d)
go build -o "$work/packmul" ./cmd/packmul
# This copy ends its answers, which a model with random weights seldom does.
cp -R models/testdata/qwen2-window "$work/brief"
echo '{"eos_token_id": 300, "min_new_tokens": 9, "sequence_bias": [[[300], 100]]}' >"$work/brief/generation_config.json"
export OPENAI_API_KEY=test-key NO_PROXY=127.0.0.1 no_proxy=127.0.0.1
PACKMUL_API_KEYS=$OPENAI_API_KEY XDG_CACHE_HOME=$work env -C models/testdata "$work/packmul" serve \
	-listen 127.0.0.1:0 -ctx 4096 chat="$work/brief" qwen2-window mpnet bert-reranker 2>"$work/log" &
server=$!
trap 'kill "$server"; rm -rf "$work"' EXIT
until OPENAI_BASE_URL=$(grep -os 'http://[^ ]*' "$work/log"); do
	kill -0 "$server" || { cat "$work/log" && exit 1; }
	sleep 0.1
done
export OPENAI_BASE_URL
"$python" clients/client.py
"$python" clients/frameworks.py
if command -v npm >/dev/null; then
	cp clients/vercel.mjs "$work"
	npm install --silent --prefix "$work" ai@6.0.347 @ai-sdk/openai@3.0.141 zod@4
	node "$work/vercel.mjs"
else
	echo "Vercel's AI SDK: there is no npm" >>"${SKIPS:-/dev/stderr}"
fi
go test -C clients -count=1 ./...
