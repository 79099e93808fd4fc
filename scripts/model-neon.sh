#!/usr/bin/env bash
# Schedules the NEON tiles' inner loops on llvm-mca's Neoverse models, and prints
# the share of the multiplying pipes' limit that each reaches. These are a
# model's figures, with every load hitting L1. LLVM_MCA names the program (17 or later).
set -euo pipefail
cd "$(dirname "$0")/.."

iterations=500

# share ROUTINE CPU PIPES
share() {
	local loop cycles
	loop=$(sed -n "/^TEXT ·$1(/,/BGE loop/p" internal/engine/kernel/neon_gen_arm64.s | sed -n '/^loop:/,$s|.* // ||p')
	cycles=$(printf 'loop:\n%s\nb.ge loop\n' "$loop" |
		"${LLVM_MCA:-llvm-mca}" -mtriple=aarch64 -mcpu="$2" -iterations=$iterations | awk '/^Total Cycles/ {print $3}')
	echo "$((100 * iterations * $(grep -cE '^(fmla|bfdot)' <<<"$loop") / ($3 * cycles)))%"
}

echo '| tile | Neoverse N1 | Neoverse V2 |'
echo '| --- | ---: | ---: |'
for tile in F32_6x16 F32_5x16 F32_4x16 BF16_6x16 F16_6x16 Widened_6x16; do
	n1=$(share "gemm${tile}_neon" neoverse-n1 2)
	v2=$(share "gemm${tile}_neon" neoverse-v2 4)
	echo "| gemm${tile}_neon | $n1 | $v2 |"
done
v2=$(share gemmDot_6x16_neon neoverse-v2 4)
echo "| gemmDot_6x16_neon | no BFDOT | $v2 |"
