# shellcheck shell=bash
# Sourced with $cache set: installs the peers from conda-forge at first, and gives them their best settings.

# They are apart, so that PyTorch keeps its own BLAS.
install() {
	[[ -d ${cache:?}/$1/conda-meta ]] ||
		"$(command -v micromamba || command -v mamba || echo conda)" create --yes --quiet --prefix "$cache/$1" \
			--override-channels --channel conda-forge "${@:2}" >&2
}
install python-peers 'pytorch-cpu=2.10' numpy onnx onnxruntime
install openblas 'openblas=0.3.34=pthreads*'

# These would hold OpenBLAS to older kernels.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
# packmul's weights are on huge pages, so the peers' are too.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1
