#!/usr/bin/env bash
# Builds static ACL and oneDNN for `go build -tags acl`. See docs/onednn.md.
set -euo pipefail

usage() {
	cat <<'USAGE'
usage: scripts/build-acl.sh [options]

Builds the Arm Compute Library (ACL) and oneDNN on top of it, natively on arm64
or cross-compiled from x86. Run it again to resume. Afterwards:

    . DIR/env && go build -tags acl ./...

  --prefix DIR      where to build and install (default: packmul/acl, or
                    packmul/onednn with --no-acl, in the user's cache)
  --no-acl          plain oneDNN for this machine, as on x86
  --source NAME     debian (the default where apt is present) or upstream
  --acl-src DIR     build this ACL source tree (it is copied first)
  --onednn-src DIR  build this oneDNN source tree (it is copied first)
  --jobs N          parallel compilations (default: one for each CPU)
  --print-prefix    print the prefix and stop

ACL_ROOT_DIR names an ACL tree that is already built, to use as it is.
USAGE
}

debian_suite=trixie
declare -A debian_package=([acl]=arm-compute-library=24.11+dfsg-3 [onednn]=onednn=3.7.2+ds-2)
declare -A debian_archive=([acl]=arm-compute-library_24.11+dfsg.orig.tar.xz [onednn]=onednn_3.7.2+ds.orig.tar.xz)
declare -A debian_sha256=(
	[acl]=cebdf5dfe8b35007a84e3dfb6794ffe07064d9297bffeb5df0765437bf69c556
	[onednn]=0cc51ca26c1af6a2bb1e71e378e7046f3ceb3e71791ee9d4e246d50f904a6ea6
)

# The pair that vLLM pins. These are fetched by tag: no hash is on record for them.
declare -A upstream_url=(
	[acl]=https://github.com/ARM-software/ComputeLibrary.git
	[onednn]=https://github.com/uxlfoundation/oneDNN.git
)
declare -A upstream_tag=([acl]=v52.6.0 [onednn]=v3.10)

say() { printf 'build-acl: %s\n' "$*" >&2; }
die() {
	say "$*"
	exit 1
}

prefix='' source='' acl_src='' onednn_src='' with_acl=1 print_prefix=0
jobs=$(getconf _NPROCESSORS_ONLN)
acl_root=${ACL_ROOT_DIR:-}

parse_arguments() {
	while (($#)); do
		case $1 in
		--*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
		--prefix | --source | --acl-src | --onednn-src | --jobs)
			[[ -n ${2:-} ]] || die "$1 needs a value"
			local name=${1#--}
			printf -v "${name//-/_}" %s "$2"
			shift
			;;
		--no-acl) with_acl=0 ;;
		--print-prefix) print_prefix=1 ;;
		-h | --help) usage && exit 0 ;;
		*) die "unknown option $1; see --help" ;;
		esac
		shift
	done
	[[ $jobs =~ ^[1-9][0-9]*$ ]] || die "--jobs must be a positive number, not $jobs"
	if [[ -z $source ]]; then
		if command -v apt-get >/dev/null; then source=debian; else source=upstream; fi
	fi
	[[ $source == debian || $source == upstream ]] || die "--source must be debian or upstream, not $source"
	if [[ -z $prefix ]]; then
		prefix=${XDG_CACHE_HOME:-$HOME/.cache}/packmul/onednn
		if ((with_acl)); then prefix=${prefix%onednn}acl; fi
	fi
	[[ $prefix == /* ]] || prefix=$PWD/$prefix
	# Neither cgo's flag variables nor ACL's build can quote a path.
	[[ $prefix =~ ^[[:alnum:]/._+@-]+$ ]] || die "the prefix may hold only letters, digits and /._+@-: $prefix"
	if ((!with_acl)); then acl_root=''; fi
}

check_inputs() {
	[[ $(uname -s) == Linux ]] || die "this build is for Linux; elsewhere, build packmul without tags"
	[[ -z $acl_src || -f $acl_src/SConstruct ]] || die "--acl-src: no SConstruct in $acl_src"
	[[ -z $onednn_src || -f $onednn_src/CMakeLists.txt ]] || die "--onednn-src: no CMakeLists.txt in $onednn_src"
	[[ -z $acl_root || -f $acl_root/build/libarm_compute-static.a ]] ||
		die "ACL_ROOT_DIR: no build/libarm_compute-static.a in $acl_root; unset it to build ACL here"
}

check_tools() {
	local tools=(cmake ninja "${cross}gcc" "${cross}g++") missing=() tool
	if ((build_acl)); then tools+=(scons); fi
	if [[ -z $onednn_src ]] || { ((build_acl)) && [[ -z $acl_src ]]; }; then
		if [[ $source == debian ]]; then tools+=(apt-get tar xz sha256sum); else tools+=(git); fi
	fi
	for tool in "${tools[@]}"; do
		command -v "$tool" >/dev/null || missing+=("$tool")
	done
	((${#missing[@]} == 0)) || die "missing tools: ${missing[*]}
On Debian or Ubuntu: apt-get install ${cross:+crossbuild-essential-arm64 }build-essential scons cmake ninja-build xz-utils git"
}

# step NAME COMMAND... runs a command once for this prefix. Its output goes to a
# log, whose last line is shown twice a minute.
step() {
	local name=$1 log=$prefix/log/$1.log
	shift
	if [[ -e $prefix/log/$name.done ]]; then
		say "$name: already done"
		return
	fi
	say "$name: started, log in $log"
	"$@" >"$log" 2>&1 &
	local pid=$! seconds=0
	while kill -0 "$pid" 2>/dev/null; do
		sleep 1
		if ((++seconds % 30 == 0)); then
			say "$name: ${seconds}s, $(wc -l <"$log") lines: $(tail -n 1 "$log" | cut -c 1-70)"
		fi
	done
	if ! wait "$pid"; then
		tail -n 20 "$log" >&2
		die "$name failed; the whole log is $log. Run the same command again to resume."
	fi
	touch "$prefix/log/$name.done"
}

debian_mirror() {
	if [[ -n ${DEBIAN_MIRROR:-} ]]; then
		echo "$DEBIAN_MIRROR"
		return
	fi
	# shellcheck disable=SC2016 # apt expands the format
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

# fetch_debian DIR PACKAGE ARCHIVE SHA256 uses a private apt state, so it needs no
# root. The hash vouches for the archive, since the system may lack the suite's key.
fetch_debian() {
	local apt=$prefix/apt mirror
	mirror=$(debian_mirror)
	[[ -n $mirror ]] || die "apt knows no Debian mirror: run apt-get update, set DEBIAN_MIRROR, or pass --source upstream"
	mkdir -p "$apt"/{parts,lists/partial,cache/archives/partial}
	echo "deb-src [trusted=yes] $mirror $debian_suite main" >"$apt/sources.list"
	local options=(-o "Dir::Etc::sourcelist=$apt/sources.list" -o "Dir::Etc::sourceparts=$apt/parts"
		-o "Dir::State::lists=$apt/lists" -o "Dir::Cache=$apt/cache")
	apt-get "${options[@]}" update
	# Some mirrors lack the packaging files, which are not needed.
	(cd "$apt" && apt-get "${options[@]}" source --download-only "$2") || true
	[[ -f $apt/$3 ]] || die "$3 did not arrive; try --source upstream"
	echo "$4  $apt/$3" | sha256sum --check
	mkdir -p "$1"
	tar -xf "$apt/$3" -C "$1" --strip-components=1
}

# fetch NAME puts the source of acl or onednn in src/NAME.
fetch() {
	local dir=$prefix/src/$1 tree=$1_src
	rm -rf "$dir"
	if [[ -n ${!tree} ]]; then
		cp -R "${!tree}/." "$dir"
	elif [[ $source == debian ]]; then
		fetch_debian "$dir" "${debian_package[$1]}" "${debian_archive[$1]}" "${debian_sha256[$1]}"
	else
		git clone --depth 1 --branch "${upstream_tag[$1]}" "${upstream_url[$1]}" "$dir"
	fi
}

compile_acl() {
	local mode=native
	if [[ -n $cross ]]; then mode=cross_compile; fi
	cd "$acl_root"
	# scons puts the toolchain's prefix before CC and CXX.
	env -u CC -u CXX scons -j "$jobs" Werror=0 debug=0 neon=1 opencl=0 examples=0 gemm_tuner=0 embed_kernels=0 \
		os=linux arch=armv8.2-a build=$mode openmp=1 cppthreads=0 fixed_format_kernels=1 multi_isa=1 \
		benchmark_tests=0 validation_tests=0 build/libarm_compute-static.a
}

# ACL 24.11 lacks has_stateless_impl, for which oneDNN 3.7 asks for 24.11.1. Without
# it no kernel is known to be stateless, so the matmul must always take its lock.
adapt_onednn_to_acl() {
	if grep -rq has_stateless_impl "$acl_root/arm_compute"; then return; fi
	sed -i 's/set(ACL_MINIMUM_VERSION "24.11.1")/set(ACL_MINIMUM_VERSION "24.11")/' cmake/ACL.cmake
	sed -i 's/if (!acl_obj_->asm_gemm.has_stateless_impl()) { locker.lock(); }/locker.lock();/' \
		src/cpu/aarch64/matmul/acl_matmul.cpp
}

compile_onednn() {
	cd "$prefix/src/onednn"
	local options=(-G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib
		-DCMAKE_C_COMPILER="${cross}gcc" -DCMAKE_CXX_COMPILER="${cross}g++"
		-DDNNL_LIBRARY_TYPE=STATIC -DDNNL_CPU_RUNTIME=OMP -DDNNL_ENABLE_WORKLOAD=INFERENCE
		'-DDNNL_ENABLE_PRIMITIVE=MATMUL;REORDER' -DDNNL_BUILD_TESTS=OFF -DDNNL_BUILD_EXAMPLES=OFF
		-DONEDNN_BUILD_GRAPH=OFF -DDNNL_ENABLE_ITT_TASKS=OFF -DDNNL_ENABLE_JIT_PROFILING=OFF)
	if [[ -n $cross ]]; then options+=(-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=AARCH64); fi
	if ((with_acl)); then
		adapt_onednn_to_acl
		local library=$acl_root/build/libarm_compute-static.a
		options+=(-DDNNL_AARCH64_USE_ACL=ON -DACL_LIBRARY="$library" -DACL_GRAPH_LIBRARY="$library")
	fi
	ACL_ROOT_DIR=$acl_root cmake -S . -B build "${options[@]}"
	cmake --build build --parallel "$jobs"
	cmake --install build
}

install_acl() {
	mkdir -p "$prefix/lib" "$prefix/include"
	cp "$acl_root/build/libarm_compute-static.a" "$prefix/lib/"
	cp -R "$acl_root/arm_compute" "$acl_root/support" "$acl_root/include/half" "$prefix/include/"
}

write_env() {
	local defines='' libraries=-ldnnl
	if ((with_acl)); then
		defines=' -DPACKMUL_ACL'
		libraries+=' -larm_compute-static'
	fi
	{
		echo "# Source this file, then: go build -tags acl"
		echo "export CGO_ENABLED=1"
		echo "export CGO_CPPFLAGS='-isystem $prefix/include$defines'"
		echo "export CGO_LDFLAGS='-L$prefix/lib $libraries -ldl -lstdc++ -lm'"
		if [[ -n $cross ]]; then
			echo "export GOARCH=arm64 CC=${cross}gcc CXX=${cross}g++"
			echo "export QEMU_LD_PREFIX=/usr/${cross%-}"
		fi
	} >"$prefix/env.new"
	mv "$prefix/env.new" "$prefix/env"
}

# A prefix resumes only the build that it started.
claim_prefix() {
	local recipe="acl=$with_acl source=$source acl-src=$acl_src onednn-src=$onednn_src acl-root=$acl_root"
	mkdir -p "$prefix"/{log,src}
	if [[ -f $prefix/log/recipe && $(<"$prefix/log/recipe") != "$recipe" ]] && compgen -G "$prefix/log/*.done" >/dev/null; then
		die "$prefix holds another build ($(<"$prefix/log/recipe")); remove it or choose another --prefix"
	fi
	echo "$recipe" >"$prefix/log/recipe"
}

main() {
	parse_arguments "$@"
	if ((print_prefix)); then
		echo "$prefix"
		return
	fi
	cross='' build_acl=0
	if ((with_acl)) && [[ $(uname -m) != aarch64 ]]; then cross=aarch64-linux-gnu-; fi
	if ((with_acl)) && [[ -z $acl_root ]]; then build_acl=1; fi
	check_inputs
	check_tools
	if [[ -n $acl_root ]]; then acl_root=$(cd "$acl_root" && pwd); fi
	claim_prefix

	if ((build_acl)); then step fetch-acl fetch acl; fi
	step fetch-onednn fetch onednn
	if ((build_acl)); then
		acl_root=$prefix/src/acl
		step compile-acl compile_acl
	fi
	step compile-onednn compile_onednn
	# Only now, or oneDNN would find this copy of the headers, which has no version to check.
	if ((with_acl)); then step install-acl install_acl; fi
	write_env
	say "done. To use it: . $prefix/env && go build -tags acl"
}

main "$@"
