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
  --source NAME     debian or git, which give the tested pair, or upstream, a newer and
                    untested one (default: debian where apt knows a Debian mirror, or git)
  --acl-src DIR     build this ACL source tree (it is copied first)
  --onednn-src DIR  build this oneDNN source tree (it is copied first)
  --jobs N          parallel compilations (default: one for each CPU)
  --print-prefix    print the prefix and stop

ACL_ROOT_DIR names an ACL tree that is already built, to use as it is.
DEBIAN_MIRROR names a Debian mirror where apt knows none.
The tested pair is checked by a digest, and only what packmul can reach is compiled. Any other source is built whole.
The last step runs a layer on the result, and checks its numbers.
USAGE
}

debian_suite=trixie
declare -A debian_package=([acl]=arm-compute-library=24.11+dfsg-3 [onednn]=onednn=3.7.2+ds-2)
declare -A debian_archive=([acl]=arm-compute-library_24.11+dfsg.orig.tar.xz [onednn]=onednn_3.7.2+ds.orig.tar.xz)
declare -A debian_sha256=(
	[acl]=cebdf5dfe8b35007a84e3dfb6794ffe07064d9297bffeb5df0765437bf69c556
	[onednn]=0cc51ca26c1af6a2bb1e71e378e7046f3ceb3e71791ee9d4e246d50f904a6ea6
)

# The same pair's tags have these paths too, which the build does not read. Its digests leave them out.
declare -A tested_tag=([acl]=v24.11 [onednn]=v3.7.2)
declare -A unread=([acl]='data documentation documentation.xhtml' [onednn]='src/common/spdlog tests/gtests/gtest')
declare -A tested_digest=(
	[acl]=74eca6a9446c85c311300bcdf116ca4576440b8db99f2042a4f508b0cbd7f2c4
	[onednn]=dfd032e4ef4debc2379ffb50989f2b45b67a42976168fb434455bfc8a52befcf
)

declare -A upstream_url=(
	[acl]=https://github.com/ARM-software/ComputeLibrary.git
	[onednn]=https://github.com/uxlfoundation/oneDNN.git
)
# This pair has never been linked here: only the proof at the end vouches for it.
declare -A upstream_tag=([acl]=v52.6.0 [onednn]=v3.10)

say() { printf 'build-acl: %s\n' "$*" >&2; }
die() {
	say "$*"
	exit 1
}

checkout=$(cd "$(dirname "$0")/.." && pwd)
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
	[[ $source =~ ^(debian|git|upstream|)$ ]] || die "--source must be debian, git or upstream, not $source"
	if [[ -z $prefix ]]; then
		prefix=${XDG_CACHE_HOME:-$HOME/.cache}/packmul/onednn
		if ((with_acl)); then prefix=${prefix%onednn}acl; fi
	fi
	[[ $prefix == /* ]] || prefix=$PWD/$prefix
	# Neither cgo's flag variables nor ACL's build can quote a path.
	[[ $prefix =~ ^[[:alnum:]/._+@-]+$ ]] || die "the prefix may hold only letters, digits and /._+@-: $prefix"
	if ((!with_acl)); then acl_root=''; fi
}

# debian_mirror prints nothing on Ubuntu, or without apt.
debian_mirror() {
	command -v apt-get >/dev/null || return 0
	# shellcheck disable=SC2016 # apt expands the format
	echo "${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | sed -n 1p)}"
}

choose_source() {
	mirror=$(debian_mirror)
	# A build that has begun goes on as it was, whatever apt has learnt since.
	if [[ -z $source ]] && has_compiled; then source=$(sed -E 's/.* source=([a-z]+) .*/\1/' "$prefix/log/recipe"); fi
	if [[ -z $source ]]; then
		if [[ -n $mirror ]]; then source=debian; else source=git; fi
	fi
	if [[ $source == debian && -z $mirror ]] && ((fetches)) && ! has_compiled; then
		die "--source debian needs apt and a Debian mirror, and apt knows none here; leave it out to take the same pair with git"
	fi
}

has_compiled() { [[ -f $prefix/log/recipe ]] && compgen -G "$prefix/log/compile-*.log" >/dev/null; }

check_inputs() {
	[[ $(uname -s) == Linux ]] || die "this build is for Linux; elsewhere, build packmul without tags"
	[[ -z $acl_src || -f $acl_src/SConstruct ]] || die "--acl-src: no SConstruct in $acl_src"
	[[ -z $onednn_src || -f $onednn_src/CMakeLists.txt ]] || die "--onednn-src: no CMakeLists.txt in $onednn_src"
	[[ -z $acl_root || -f $(acl_library) ]] ||
		die "ACL_ROOT_DIR: neither build/libarm_compute-static.a nor build/libarm_compute.a is in $acl_root; unset it to build ACL here"
}

# ACL has deprecated its static library's first name.
acl_library() {
	local first=$acl_root/build/libarm_compute-static.a
	if [[ -f $first ]]; then echo "$first"; else echo "$acl_root/build/libarm_compute.a"; fi
}

check_tools() {
	local tools=(go cmake ninja "${cross}gcc" "${cross}g++") missing=() tool
	if ((build_acl)); then tools+=(scons); fi
	if ((fetches)); then
		tools+=(sha256sum find sort xargs)
		if [[ $source == debian ]]; then tools+=(tar xz); else tools+=(git); fi
	fi
	for tool in "${tools[@]}"; do
		command -v "$tool" >/dev/null || missing+=("$tool")
	done
	((${#missing[@]} == 0)) || die "missing tools: ${missing[*]}
$(how_to_install)"
}

how_to_install() {
	command -v go >/dev/null || echo "Go must be 1.26 or later: see go.dev/dl."
	if command -v apt-get >/dev/null; then
		echo "As root: apt-get install ${cross:+crossbuild-essential-arm64 }build-essential scons cmake ninja-build xz-utils git"
	elif [[ -n $cross ]]; then
		echo "Install them and a whole aarch64-linux-gnu toolchain, or run this on the Arm machine itself."
	elif command -v dnf >/dev/null; then
		echo "As root: dnf install gcc-c++ cmake ninja-build git findutils python3-pip, and then: pip3 install scons"
	elif command -v zypper >/dev/null; then
		echo "As root: zypper install gcc-c++ cmake ninja git findutils scons"
	elif command -v pacman >/dev/null; then
		echo "As root: pacman -S base-devel cmake ninja git scons"
	else
		echo "Install them with your package manager. scons can also come from: pip3 install scons"
	fi
}

# advice STEP says what may help when a step has failed.
advice() {
	case $1:$source in
	fetch-*:debian) echo "If the mirror lacks these sources, pass --source git (with make: ACL_FLAGS='--source git')." ;;
	fetch-*) echo "If this machine cannot reach GitHub, or you mean to build other sources, copy them here and name them with --acl-src and --onednn-src." ;;
	*) echo "The same command resumes. If a compiler was killed for lack of memory, add --jobs 1 (with make: ACL_FLAGS='--jobs 1')." ;;
	esac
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
		die "$name failed; the whole log is $log
$(advice "$name")"
	fi
	touch "$prefix/log/$name.done"
}

# fetch_debian DIR PACKAGE ARCHIVE SHA256 uses a private apt state, so it needs no
# root. The hash vouches for the archive, since the system may lack the suite's key.
fetch_debian() {
	local apt=$prefix/apt
	mkdir -p "$apt"/{parts,lists/partial,cache/archives/partial}
	echo "deb-src [trusted=yes] $mirror $debian_suite main" >"$apt/sources.list"
	local options=(-o "Dir::Etc::sourcelist=$apt/sources.list" -o "Dir::Etc::sourceparts=$apt/parts"
		-o "Dir::State::lists=$apt/lists" -o "Dir::Cache=$apt/cache")
	apt-get "${options[@]}" update
	# Some mirrors lack the packaging files, which are not needed.
	(cd "$apt" && apt-get "${options[@]}" source --download-only "$2") || true
	[[ -f $apt/$3 ]] || die "$3 did not arrive"
	echo "$4  $apt/$3" | sha256sum --check
	mkdir -p "$1"
	tar -xf "$apt/$3" -C "$1" --strip-components=1
}

fetch_tag() { git -c core.autocrlf=false -c advice.detachedHead=false clone --depth 1 --branch "$3" "${upstream_url[$2]}" "$1"; }

# check_digest NAME removes what the digest leaves out, so that nothing unchecked can be compiled.
check_digest() (
	cd "$prefix/src/$1"
	# shellcheck disable=SC2086 # it is a list
	rm -rf .[!.]* ${unread[$1]}
	digest=$(find . ! -type d -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
	[[ ${digest%% *} == "${tested_digest[$1]}" ]] ||
		die "these are not the tested sources of $1 ${tested_tag[$1]}: their digest is ${digest%% *}, not ${tested_digest[$1]}. Nothing was compiled from them."
)

# fetch NAME puts the source of acl or onednn in src/NAME.
fetch() {
	local dir=$prefix/src/$1 tree=$1_src
	rm -rf "$dir"
	if [[ -n ${!tree} ]]; then
		cp -R "${!tree}/." "$dir"
		return
	fi
	case $source in
	debian) fetch_debian "$dir" "${debian_package[$1]}" "${debian_archive[$1]}" "${debian_sha256[$1]}" ;;
	git) fetch_tag "$dir" "$1" "${tested_tag[$1]}" ;;
	upstream) fetch_tag "$dir" "$1" "${upstream_tag[$1]}" ;;
	esac
	if [[ $source != upstream ]]; then check_digest "$1"; fi
}

# empty_unreached NAME empties the sources that scripts/trim/NAME.keep does not name. They
# stay in place, so that neither library's build files need a change.
empty_unreached() (
	cd "$prefix/src/$1"
	find src -name '*.cpp' | grep -vE -f <(grep '^[^#]' "$checkout/scripts/trim/$1.keep") | xargs truncate --size 0
)

trim() {
	empty_unreached acl
	empty_unreached onednn
	cd "$prefix/src/onednn/src/cpu"
	cp "$checkout/scripts/trim/onednn_lists.cpp" reorder/cpu_reorder.cpp
	# No layer has integer or sparse weights.
	sed -i -E '/acl_lowp|x8s8s32x|_int8|ref_sparse/d' matmul/cpu_matmul_list.cpp
}

compile_acl() {
	local mode=native library=libarm_compute.a
	if [[ -n $cross ]]; then mode=cross_compile; fi
	cd "$acl_root"
	if grep -qs arm_compute-static SConscript; then library=libarm_compute-static.a; fi
	# scons puts the toolchain's prefix before CC and CXX.
	env -u CC -u CXX scons -j "$jobs" Werror=0 debug=0 neon=1 opencl=0 examples=0 gemm_tuner=0 embed_kernels=0 \
		os=linux arch=armv8.2-a build=$mode openmp=1 cppthreads=0 fixed_format_kernels=1 multi_isa=1 \
		benchmark_tests=0 validation_tests=0 "build/$library"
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
		local library
		library=$(acl_library)
		options+=(-DDNNL_AARCH64_USE_ACL=ON -DACL_LIBRARY="$library" -DACL_GRAPH_LIBRARY="$library")
		# Left to itself, FindACL.cmake prefers any headers that are installed on the system.
		options+=(-DACL_INCLUDE_DIR="$acl_root" -DACL_EXTRA_INCLUDE_DIR="$acl_root/include")
	fi
	# If the PATH now leads to another compiler, CMake would drop its cache and these options with it.
	rm -f build/CMakeCache.txt
	ACL_ROOT_DIR=$acl_root cmake -S . -B build "${options[@]}"
	cmake --build build --parallel "$jobs"
	cmake --install build
}

install_acl() {
	mkdir -p "$prefix/lib" "$prefix/include"
	cp "$(acl_library)" "$prefix/lib/libarm_compute-static.a"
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
}

# prove runs a layer on the new build. So versions that nobody has tested together are tested here.
prove() (
	# shellcheck disable=SC1091 # write_env has just made it
	. "$prefix/env.new"
	unset PACKMUL_BACKEND PACKMUL_ISA
	# Go's cache cannot see that a library has changed, but it links anew if there is no old program.
	rm -f "$prefix/prove"
	go build -C "$checkout" -tags acl -o "$prefix/prove" ./internal/testing/prove || return
	local command=("$prefix/prove" "-acl=$with_acl")
	if [[ -n $cross ]]; then
		local emulator
		emulator=$(command -v qemu-aarch64 || command -v qemu-aarch64-static) || {
			say "the build links, but it has NOT been run, since qemu-aarch64 is missing. Run $prefix/prove on the Arm machine."
			return 0
		}
		command=("$emulator" -cpu neoverse-n1 "${command[@]}")
	fi
	"${command[@]}"
)

# method prints a digest of all that decides what the libraries hold, comments aside.
method() {
	{
		echo "${debian_sha256[acl]} ${debian_sha256[onednn]} ${upstream_tag[acl]} ${upstream_tag[onednn]}"
		declare -f empty_unreached trim compile_acl adapt_onednn_to_acl compile_onednn install_acl
		cat "$checkout"/scripts/trim/*
	} | cksum
}

# A prefix resumes only the build that it started, and starts again if the method has changed since.
claim_prefix() {
	local recipe="acl=$with_acl source=$source acl-src=$acl_src onednn-src=$onednn_src acl-root=$acl_root"
	mkdir -p "$prefix"/{log,src}
	if [[ -f $prefix/log/recipe && $(<"$prefix/log/recipe") != "$recipe" ]]; then
		if has_compiled; then die "$prefix holds another build ($(<"$prefix/log/recipe")); remove it or choose another --prefix"; fi
		rm -f "$prefix"/log/*.done
	fi
	if has_compiled && [[ $(cat "$prefix/log/method" 2>/dev/null) != "$(method)" ]]; then
		say "$prefix was built by another version of this script, so the build starts again"
		rm -f "$prefix/env" "$prefix"/log/*.done
	fi
	echo "$recipe" >"$prefix/log/recipe"
	method >"$prefix/log/method"
}

main() {
	parse_arguments "$@"
	if ((print_prefix)); then
		echo "$prefix"
		return
	fi
	cross='' build_acl=0 fetches=0
	if ((with_acl)) && [[ $(uname -m) != aarch64 ]]; then cross=aarch64-linux-gnu-; fi
	if ((with_acl)) && [[ -z $acl_root ]]; then build_acl=1; fi
	if [[ -z $onednn_src ]] || { ((build_acl)) && [[ -z $acl_src ]]; }; then fetches=1; fi
	check_inputs
	choose_source
	check_tools
	if [[ -n $acl_root ]]; then acl_root=$(cd "$acl_root" && pwd); fi
	claim_prefix

	if ((build_acl)); then step fetch-acl fetch acl; fi
	step fetch-onednn fetch onednn
	# The lists of what to keep have been tested with this pair alone.
	if ((build_acl)) && [[ $source != upstream && -z $acl_src$onednn_src ]]; then step trim trim; fi
	if ((build_acl)); then
		acl_root=$prefix/src/acl
		step compile-acl compile_acl
	fi
	step compile-onednn compile_onednn
	# Only now, or oneDNN would find this copy of the headers, which has no version to check.
	if ((with_acl)); then step install-acl install_acl; fi
	write_env
	prove || {
		rm -f "$prefix/env"
		die "the libraries were built, but failed the check above, so there is no env file. docs/onednn.md lists the versions that work;
to build those, pass a new --prefix with --acl-src and --onednn-src. Without the acl tag (make ACL=0), packmul needs neither library."
	}
	mv "$prefix/env.new" "$prefix/env"
	say "done. To use it: . $prefix/env && go build -tags acl"
}

main "$@"
