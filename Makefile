# Go alone builds and tests packmul. These targets add what needs more: see docs/development.md.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c

CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/packmul
# Any options of scripts/build-acl.sh, such as --source upstream or --jobs 4.
ACL_FLAGS ?=
ACL_PREFIX ?= $(CACHE)/acl
ACL_ENV := $(shell scripts/build-acl.sh --prefix $(ACL_PREFIX) $(ACL_FLAGS) --print-prefix)/env
# A folder with an env file, from scripts/conda-onednn.sh or scripts/build-acl.sh --no-acl.
ONEDNN_PREFIX ?= $(CACHE)/onednn-conda
GO_TEST ?= go test
FUZZTIME ?= 10s

HOST := $(shell uname -sm)
ACL ?= $(if $(filter Linux_aarch64,$(subst $() ,_,$(HOST))),1,0)
CROSS := $(if $(findstring aarch64,$(HOST)),,1)

.PHONY: build test generate lint fuzz acl test-onednn test-acl test-acl-models test-arm test-windows test-models bench-peers bench-mul bench-operators bench-ranker bench-encoders bench-decoders bench-quantized bench-server bench-models bench-arm compare

ifeq ($(ACL),1)
build: $(ACL_ENV)
	. $< && go build -tags acl -o bin/packmul ./cmd/packmul
else
build:
	go build -o bin/packmul ./cmd/packmul
endif

test:
	$(GO_TEST) ./...

generate:
	go generate ./internal/engine

lint:
	scripts/lint.sh

fuzz:
	grep -r --include='*_test.go' -o '^func Fuzz\w*' . | while IFS=': ' read -r file _ target; do \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
	done

# make acl also replaces a build that an older recipe made.
acl $(ACL_ENV):
	scripts/build-acl.sh --prefix $(ACL_PREFIX) $(ACL_FLAGS)

$(ONEDNN_PREFIX)/env:
	scripts/conda-onednn.sh $(ONEDNN_PREFIX)

BRIDGE_TESTS := ./onednn ./linear ./internal/testing/conformance ./cmd/packmul ./cmd/packmul/internal/bench ./examples/llama ./models/encoder ./models/decoder
# These long tests choose the fallback themselves.
FALLBACK_TESTS := MixedRequests|AnAnswerIsTheSameBits|JobsWithNoLimit

test-onednn: $(ONEDNN_PREFIX)/env
	. $< && PACKMUL_BACKEND=onednn GOEXPERIMENT=cgocheck2 $(GO_TEST) -tags acl -race -short -skip '$(FALLBACK_TESTS)' $(BRIDGE_TESTS)

# Neoverse N1, V1 and V2, then an Armv8.0 core, on which the same binaries must fall back.
ACL_CPUS ?= neoverse-n1 max,sve256=on max,sve128=on
# Most fixtures have 16-bit weights, which reach ACL only when oneDNN is asked for.
FIXTURE_TESTS := -run 'FixturesGive.*Transformers' ./models/encoder ./models/decoder

test-acl: $(ACL_ENV)
ifeq ($(CROSS),1)
	. $< && for cpu in $(ACL_CPUS); do \
		echo "qemu-aarch64 -cpu $$cpu"; \
		PACKMUL_TEST_EMULATOR="qemu-aarch64 -cpu $$cpu" PACKMUL_BACKEND=onednn \
			$(GO_TEST) -tags acl -short -exec "qemu-aarch64 -cpu $$cpu" ./onednn ./linear ./internal/testing/conformance; \
		PACKMUL_BACKEND=onednn $(GO_TEST) -tags acl -short -exec "qemu-aarch64 -cpu $$cpu" $(FIXTURE_TESTS); \
	done
	. $< && for cpu in neoverse-n1 cortex-a72; do \
		echo "qemu-aarch64 -cpu $$cpu"; \
		$(GO_TEST) -tags acl -short -exec "qemu-aarch64 -cpu $$cpu" -run 'Dispatch|Info|MNIST|Files|OnceUpon|Fixtures' \
			./linear ./cmd/packmul ./examples/llama ./models/encoder ./models/decoder; \
	done
else
	. $< && $(GO_TEST) -tags acl $(BRIDGE_TESTS)
	. $< && PACKMUL_BACKEND=onednn $(GO_TEST) -tags acl $(FIXTURE_TESTS)
endif

# The published MiniLM on ACL, against the fallback.
test-acl-models: $(ACL_ENV)
	export PACKMUL_TEST_PYTHON=$${PACKMUL_TEST_PYTHON:-$$(scripts/python-references.sh $(CACHE))}; \
	. $< && $(GO_TEST) -tags acl $(if $(CROSS),-exec 'qemu-aarch64 -cpu neoverse-n1') -run PublishedMiniLMOnACL ./models/encoder

# The NEON kernels under qemu-user. The portable kernel has its turn on the host.
test-arm:
	for run in cortex-a72:neon max:neonbf16; do \
		echo "qemu-aarch64 -cpu $${run%:*}, $${run#*:}"; \
		GOARCH=arm64 PACKMUL_ISA=$${run#*:} $(GO_TEST) -short -exec "qemu-aarch64 -cpu $${run%:*}" \
			./internal/testing/conformance ./internal/engine/... ./models/internal/coarse ./linear ./matmul ./nn; \
	done
	GOARCH=arm64 $(GO_TEST) -short -exec "qemu-aarch64 -cpu max" -run 'BF16|Int16' ./models ./models/internal/transformer
	GOARCH=arm64 $(GO_TEST) -short -exec "qemu-aarch64 -cpu neoverse-n1" -run 'MNIST|OnceUpon|EveryCPU|Fixtures' \
		./cmd/packmul ./examples/embed ./examples/llama ./models/encoder ./models/decoder ./models/internal/generate

test-windows:
	scripts/test-windows.sh $(CACHE)/wine

# With MODEL_FLAGS=-short, only the smallest models.
test-models:
	scripts/test-models.sh $(CACHE) $(MODEL_FLAGS)

PEER_FLAGS ?= -shapes 768x768,1536x384,384x1536,3072x768,4096x4096,14336x4096 -m 1,2,4,7,16,23,64,512 -types f32,bf16 -r 5 -plot out/peers.svg

bench-peers: $(ONEDNN_PREFIX)/env
	mkdir -p out && . $< && peers/run.sh $(CACHE) $(PEER_FLAGS)

bench-mul:
	$(MAKE) bench-peers PEER_FLAGS='-r 7 -mul 64x64x64,128x32x128,512x512x512,2048x2048x2048,1x4096x4096,8x1024x1024,4096x64x4096'

bench-operators:
	peers/compare.sh $(CACHE) operators

bench-ranker:
	peers/compare.sh $(CACHE) ranker out/ranker.test

bench-encoders:
	peers/compare.sh $(CACHE) encoders
	peers/compare.sh $(CACHE) entities

# LLAMA_CPP names a folder with llama-bench, llama-completion and llama-server, built for this CPU.
bench-decoders: bench-quantized
	peers/compare.sh $(CACHE) decoders $(or $(LLAMA_CPP),$(error set LLAMA_CPP)) $(DECODERS)

bench-quantized:
	peers/compare.sh $(CACHE) quantized $(or $(LLAMA_CPP),$(error set LLAMA_CPP)) $(SIZES)

bench-server:
	peers/compare.sh $(CACHE) serving $(or $(LLAMA_CPP),$(error set LLAMA_CPP))

bench-models: bench-encoders bench-decoders

# Elsewhere than on Arm, qemu shows only that the report can be made.
bench-arm: $(ACL_ENV)
	@. $< && go build -tags acl -o out/packmul-arm ./cmd/packmul
	@. $< && scripts/arm-report.sh $(if $(CROSS),qemu-aarch64 -cpu neoverse-n1) out/packmul-arm

COMPARE_FLAGS ?= -shapes 768x768,4096x4096 -m 1,16,128 -r 10

compare:
	scripts/compare.sh "$(BASE)" $(COMPARE_FLAGS)
