#!/usr/bin/env bash
# Builds a Bochs on which Linux grants AMX, for scripts/test-avx512.sh. It takes about 3 minutes.
#
# usage: scripts/build-bochs.sh SOURCE PREFIX
#
# SOURCE is the unpacked source of Bochs 3.0, which is copied first. The build needs g++, make and libncurses-dev.
# The edits concern how the CPU describes itself, saves its state and caches code. What it computes is untouched.
set -euo pipefail

usage='usage: scripts/build-bochs.sh SOURCE PREFIX'
source=$(realpath "${1:?$usage}")
prefix=$(realpath -m "${2:?$usage}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$source/." "$work"
cd "$work"

# edit FILE SCRIPT fails unless sed changes something.
edit() {
	sed -i.before -E "$2" "$1"
	if cmp -s "$1" "$1.before"; then
		echo "build-bochs: $source is not Bochs 3.0: nothing in $1 matches $2" >&2
		exit 1
	fi
}

# Linux grants the tiles only on a CPU that can trap their first use, which Intel calls XFD. So CPUID
# says that this one can, and the trap is added. test-avx512.sh defines XFD's two registers.
edit cpu/cpuid.cc '/^void bx_cpuid_t::get_std_cpuid_xsave_leaf/,/^}/ s/(eax \|= \(1<<3\));/\1 | 16;/'
edit cpu/cpuid.cc '/leaf->ecx = \(cpu->ia32_xss_suppmask &/ a if (subfunction == 18) leaf->ecx |= 4;'
edit cpu/avx/amx.cc '/#UD if src are not valid tile/ i \
if (BX_CPU_THIS_PTR msrs[0x1c4]->get64() >> 18 & 1) { BX_CPU_THIS_PTR msrs[0x1c5]->set64(1 << 18); exception(BX_NM_EXCEPTION, 0); }'

# An interrupt would lose the tiles. XSAVE swaps their two sizes, takes only
# 8 of their 16 rows, and skips them just when they are in use.
edit cpu/xsave.cc '/vmm16u\(8\+n\) / s/\.rows/.bytes_per_row/; /vmmubyte\(48\+n\) / s/\.bytes_per_row/.rows/'
edit cpu/xsave.cc 's/row < BX_TILE_REGISTERS/row < BX_TILE_MAX_ROWS/'
edit cpu/xsave.cc 's/tile_use_tracker == 0/tile_use_tracker != 0/'

# With AMX on, decoded code may be filed one line further on than Bochs looks when
# that code is overwritten. Linux patches itself as it boots, and would crash.
edit cpu/icache.h 's/if \(line_mask > mask\)/if (line_mask >> 1 > mask)/'

./configure --quiet --with-term --disable-docbook --disable-plugins --enable-cpu-level=6 --enable-x86-64 --enable-vmx=2 \
	--enable-avx --enable-evex --enable-amx --enable-pci --enable-all-optimizations
make --silent --jobs "$(getconf _NPROCESSORS_ONLN)" bochs
install -D bochs "$prefix/bin/bochs"
echo "done: BOCHS=$prefix/bin/bochs"
