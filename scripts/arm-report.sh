#!/usr/bin/env bash
# Prints a report from an Arm server, in Markdown: ACL packed once, ACL packed for each call, and packmul's own kernels.
# Usage: arm-report.sh COMMAND..., which runs a packmul that was built with ACL.
# REPORT_MODEL names another model or a folder, and REPORT_FLAGS replaces the sizes.
set -euo pipefail

model=${REPORT_MODEL:-sentence-transformers/all-MiniLM-L6-v2}
read -ra sizes <<<"${REPORT_FLAGS:--preset llama-3.1-8b -m 1,16,128}"
(($# > 0)) || {
	echo "usage: make bench-arm" >&2
	exit 2
}

# thread_counts prints the powers of two below the number of cores, and that number.
thread_counts() {
	local cores count
	cores=$(nproc)
	for ((count = 1; count < cores; count *= 2)); do
		printf '%d,' "$count"
	done
	echo "$cores"
}

[[ -d $model ]] || model=$("$@" pull "$model")
info=$("$@" info)
table=$("$@" bench -model "$model" -types f32 -backends onednn,fallback -peers onednn-repack -threads "$(thread_counts)" "${sizes[@]}")

cat <<REPORT
## packmul on Arm

\`\`\`
$info
\`\`\`

The backend onednn is ACL with its weights packed once, and fallback is packmul's own kernels.
The column "vs onednn-repack" says how many times faster a row is than ACL with its weights packed for each call.

$table
REPORT
