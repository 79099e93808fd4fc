#!/usr/bin/env bash
# Schedules the NEON tiles' inner loops on llvm-mca's Neoverse models, and prints
# the share of the multiplying pipes' limit that each reaches. These are a
# model's figures, with every load hitting L1. LLVM_MCA names the program (17 or later).
set -euo pipefail
cd "$(dirname "$0")/.."

iterations=500

# loop ROUTINE prints its first inner loop, in GNU's syntax.
loop() {
	sed -n "/^TEXT ·gemm$1_neon(/,/BG[ET] loop\|B turn/p" internal/engine/kernel/*_gen_arm64.s | sed -n '/^loop0\?:/,$s|.* // ||p'
}

# cycles ROUTINE CPU prints the cycles of all the iterations.
cycles() {
	printf 'loop:\n%s\nb.ge loop\n' "$(loop "$1")" |
		"${LLVM_MCA:-llvm-mca}" -mtriple=aarch64 -mcpu="$2" -iterations=$iterations | awk '/^Total Cycles/ {print $3}'
}

# share ROUTINE CPU PIPES
share() {
	echo "$((100 * iterations * $(loop "$1" | grep -cE '^(fmla|bfmmla|smmla)') / ($3 * $(cycles "$1" "$2"))))%"
}

echo '| tile | Neoverse N1 | Neoverse V2 |'
echo '| --- | ---: | ---: |'
for tile in F32Paired_8x16x3 F32Paired_7x16x3 F32Paired_6x16 F32_6x16 F32_5x16 F32_4x16 BF16_6x16 F16_6x16 Widened_6x16; do
	echo "| $tile | $(share $tile neoverse-n1 2) | $(share $tile neoverse-v2 4) |"
done
for tile in MMLAPaired_8x16x3 MMLA_6x16 MMLA_4x16 Int16_6x16; do
	echo "| $tile | no such instruction | $(share $tile neoverse-v2 4) |"
done

# pace ROUTINE CPU BYTES prints the bytes of weights that the loop gets through in a cycle, given those in one iteration.
pace() { awk -v cycles="$(cycles "$1" "$2")" -v bytes=$((iterations * $3)) 'BEGIN {printf "%.1f", bytes / cycles}'; }

printf '\n| bytes of weights in a cycle, for one row | Neoverse N1 | Neoverse V2 |\n| --- | ---: | ---: |\n'
echo "| BF16Compact_1x16 | $(pace BF16Compact_1x16 neoverse-n1 384) | $(pace BF16Compact_1x16 neoverse-v2 384) |"
echo "| MMLA_1x16x2 | no BFMMLA | $(pace MMLA_1x16x2 neoverse-v2 1024) |"
