#!/usr/bin/env bash
# Runs the kernels' tests on an emulated Sapphire Rapids, for machines without AVX-512 or AMX. qemu has
# neither, so this boots Linux in Bochs with the test binary as its first process. It proves results, never speed.
#
# usage: scripts/test-avx512.sh VMLINUZ [ISA...]
#
# ISA is avx512, avx512bf16 or amx, and the default is all three. PACKAGE may name the only package to test.
# On Debian 13: apt-get install bochsbios vgabios isolinux xorriso cpio linux-image-cloud-amd64
# BOCHS names the emulator, which scripts/build-bochs.sh makes, and BXSHARE the folder of its BIOS.
set -euo pipefail

kernel=$(realpath "${1:?usage: scripts/test-avx512.sh VMLINUZ [ISA...]}")
shift
if (($# == 0)); then set -- avx512 avx512bf16 amx; fi
share=${BXSHARE:-/usr/share/bochs}
cd "$(dirname "$0")/.."
work=$(mktemp -d)
emulator=''
trap 'if [[ -n $emulator ]]; then kill "$emulator"; fi; rm -rf "$work"' EXIT

mkdir -p "$work"/{root/{tmp,dev},cd/isolinux}
touch "$work/root/dev/null" # for the input of a test's child process
cp -R go.mod testdata "$work/root/"
cp "$kernel" "$work/cd/vmlinuz"
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 "$work/cd/isolinux/"
# XFD's two registers, which hold what is written to them.
printf '%s 0 0 0 0 0 0 0\n' 0x1c4 0x1c5 >"$work/msrs"
cat >"$work/bochsrc" <<CONFIG
cpu: model=sapphire_rapids, ips=200000000, msrs=$work/msrs
memory: guest=1024, host=1024
romimage: file=$share/BIOS-bochs-latest
vgaromimage: file=$share/VGABIOS-lgpl-latest
ata0-master: type=cdrom, path=$work/boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=$work/console
display_library: term
clock: sync=none
log: $work/bochs.log
CONFIG

# run PACKAGE ISA boots once.
run() {
	CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go test -c -o "$work/root/init" "$1"
	(cd "$work/root" && find . | cpio --quiet -o -H newc) >"$work/cd/initrd"
	# Linux does not boot on these features as Bochs reports them.
	cat >"$work/cd/isolinux/isolinux.cfg" <<CONFIG
default linux
label linux
kernel /vmlinuz
append initrd=/initrd console=ttyS0,115200 quiet acpi=off mitigations=off clearcpuid=pku,fsrm GOMAXPROCS=2 PACKMUL_ISA=$2 -- -test.short -test.v
CONFIG
	xorriso -as mkisofs -quiet -o "$work/boot.iso" -b isolinux/isolinux.bin -no-emul-boot -boot-load-size 4 \
		-boot-info-table "$work/cd" 2>/dev/null
	: >"$work/console"
	TERM=vt100 "${BOCHS:-bochs}" -q -f "$work/bochsrc" </dev/null >"$work/output" 2>&1 &
	emulator=$!
	# The kernel panics when its first process ends. Its report is whole only at the last line.
	until grep -q 'end Kernel panic' "$work/console"; do
		if ! kill -0 "$emulator" 2>/dev/null; then
			emulator=''
			tail "$work/output" "$work/bochs.log" "$work/console"
			return 1
		fi
		sleep 1
	done
	kill -KILL "$emulator"
	wait "$emulator" 2>/dev/null || true
	emulator=''
	# The panic cuts off the test's last lines, but gives its exit status.
	tr -d '\r' <"$work/console" | sed '/Kernel panic/q' | grep -v '^=== '
	grep -q 'Attempted to kill init! exitcode=0x00000000' "$work/console"
	echo "ok	$1 on $2"
}

for isa in "$@"; do
	if [[ -n ${PACKAGE:-} ]]; then
		run "$PACKAGE" "$isa"
		continue
	fi
	if [[ $isa == avx512 ]]; then
		run ./nn "$isa"
		run ./internal/engine/nibble "$isa"
	fi
	if [[ $isa != avx512bf16 ]]; then run ./internal/engine "$isa"; fi
	run ./internal/testing/conformance "$isa"
done
