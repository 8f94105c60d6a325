# `make test` and `make demo` do all the set-up. Tools and libraries live outside the clone, in a
# folder named after environment.yml's checksum, so a fresh clone reuses them.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/muster
ENV := $(CACHE)/env-$(firstword $(shell cksum environment.yml))
OLDEST := $(CACHE)/oldest-$(firstword $(shell cksum test/launcher/oldest-kubernetes.yml))
BUILD ?= build
BUILD_TYPE ?= Release
UNIT_FILES ?= 8
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))

export PATH := $(ENV)/bin:$(PATH)
export CCACHE_DIR ?= $(CACHE)/ccache
export CCACHE_BASEDIR := $(CURDIR)

SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.h' '*.cc')

.PHONY: build test test-oldest package image manifest demo cluster parity format lint env-path clean
.PHONY: sanitize fuzz bench bench-simulate bench-packing bench-failover bench-cluster bench-churn

build: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target muster

test: $(BUILD)/build.ninja
	@cmake --build $(BUILD)
	@ctest --test-dir $(BUILD) --output-on-failure --parallel 2

# TESTS takes Catch2's filters, in which [#NAME] stands for the file test/e2e/NAME.cc.
E2E = $(BUILD)/test-e2e --order decl --filenames-as-tags $(if $(TESTS),'$(TESTS)')
test-oldest: $(BUILD)/build.ninja $(OLDEST)/.ready
	@cmake --build $(BUILD) --target test-e2e
	@$(OLDEST)/bin/kube-apiserver --version
	@MUSTER_TEST_KUBERNETES=$(OLDEST)/bin $(E2E)

package image: build
	@package/make-$@ $(BUILD) $(BUILD)

manifest: build
	@$(BUILD)/muster crds >deploy/chart/crds/muster.yaml
	@helm template muster deploy/chart --namespace=kube-system --include-crds >deploy/muster.yaml

demo: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target muster muster-demo
	@exec $(BUILD)/muster-demo

cluster: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target muster muster-demo
	@exec $(BUILD)/muster-demo --stay

PODS ?= 300
SEED ?= 1
parity: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target test-parity
	@PARITY_PODS=$(PODS) PARITY_SEED=$(SEED) $(BUILD)/test-parity

SANITIZER ?= address
SANITIZED = $(BUILD)-$(SANITIZER)
sanitize: $(BUILD)/build.ninja $(SANITIZED)/build.ninja
	@cmake --build $(BUILD) --target test-e2e
	@cmake --build $(SANITIZED) --target muster
	@MUSTER_TEST_PROGRAM=$(abspath $(SANITIZED))/muster test/sanitize $(E2E)

DURATION ?= 600
fuzz: $(BUILD)-fuzzer/build.ninja
	@cmake --build $(BUILD)-fuzzer --target muster-fuzz
	@test/fuzz/run $(BUILD)-fuzzer $(DURATION) $(PARSERS)

bench: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target muster-bench
	@$(BUILD)/muster-bench

bench-cluster: WORKLOADS ?= plain,gang,spread
bench-cluster: NODES ?= 1000
bench-cluster: BACKLOG ?= 3000
bench-cluster: REPEATS ?= 3
bench-cluster: SUBJECTS ?= ceiling,kube-scheduler,muster
bench-cluster: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target muster muster-bench-cluster
	@$(BUILD)/muster-bench-cluster $(WORKLOADS) $(NODES) $(BACKLOG) $(REPEATS) $(BUILD)/speed.svg $(SUBJECTS)

bench-simulate: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target muster muster-bench-simulate
	@$(BUILD)/muster-bench-simulate $(BUILD)/muster

SEEDS ?= 10
bench-packing: $(BUILD)/build.ninja
	$(if $(TRACES),,$(error set TRACES to the folder of the openb traces; docs/gpu-packing.md says where to get them))
	@cmake --build $(BUILD) --target muster muster-bench-packing
	@$(BUILD)/muster-bench-packing $(BUILD)/muster "$(TRACES)" $(SEEDS) $(SEED)

bench-failover: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target muster muster-bench-failover
	@$(BUILD)/muster-bench-failover

bench-churn: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target muster muster-bench-churn
	@$(BUILD)/muster-bench-churn

format: $(ENV)/.ready
	@clang-format -i $(SOURCES)

lint: $(BUILD)/build.ninja
	@.ci/lint $(BUILD)

env-path: $(ENV)/.ready
	@echo $(ENV)

clean:
	rm -rf $(BUILD) $(BUILD)-address $(BUILD)-thread $(BUILD)-fuzzer

CONFIGURE = env cmake --fresh -S . -B $(@D) -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH=$(ENV) \
  -DCMAKE_CXX_COMPILER_LAUNCHER=$(ENV)/bin/ccache -DCMAKE_LINKER_TYPE=MOLD

$(BUILD)/build.ninja: $(ENV)/.ready
	@$(CONFIGURE) -DCMAKE_BUILD_TYPE=$(BUILD_TYPE) -DCMAKE_CXX_COMPILER=$(ENV)/bin/x86_64-conda-linux-gnu-g++ \
	  -DMUSTER_UNIT_FILES=$(UNIT_FILES)

# Only the fuzzers run long enough to repay optimizing.
$(BUILD)-%/build.ninja: $(ENV)/.ready
	@$(CONFIGURE) -DCMAKE_CXX_COMPILER=$(ENV)/bin/clang++ -DMUSTER_SANITIZER=$* -DMUSTER_UNIT_FILES=64 \
	  -DCMAKE_CXX_FLAGS="-DNDEBUG $(if $(filter fuzzer,$*),-O1)"

$(ENV)/.ready: PACKAGES = environment.yml
$(OLDEST)/.ready: PACKAGES = test/launcher/oldest-kubernetes.yml
$(ENV)/.ready $(OLDEST)/.ready:
ifeq ($(CONDA),)
	@echo "muster installs its compiler and libraries with micromamba, mamba or conda, and none is on PATH." >&2
	@echo "Get micromamba, a single file: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
	@exit 1
else
	@echo "Installing $(PACKAGES) into $(@D)" >&2
	@rm -rf $(@D)
	@$(CONDA) env create --quiet --yes --prefix $(@D) --file $(PACKAGES) >&2
	@touch $@
endif
