# `make test` and `make demo` do all the set-up. Tools and libraries live outside the clone, in a
# folder named after environment.yml's checksum, so a fresh clone reuses them.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/muster
ENV := $(CACHE)/env-$(firstword $(shell cksum environment.yml))
BUILD ?= build
BUILD_TYPE ?= Release
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))

export PATH := $(ENV)/bin:$(PATH)
export CCACHE_DIR ?= $(CACHE)/ccache
export CCACHE_BASEDIR := $(CURDIR)

SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.h' '*.cc')

.PHONY: build test package image manifest demo cluster parity bench bench-simulate bench-packing format lint env-path clean

build: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target muster

test: $(BUILD)/build.ninja
	@cmake --build $(BUILD)
	@ctest --test-dir $(BUILD) --output-on-failure --parallel 2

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

bench: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target muster-bench
	@$(BUILD)/muster-bench

bench-simulate: $(BUILD)/build.ninja
	@cmake --build $(BUILD) --target muster muster-bench-simulate
	@$(BUILD)/muster-bench-simulate $(BUILD)/muster

SEEDS ?= 10
bench-packing: $(BUILD)/build.ninja
	$(if $(TRACES),,$(error set TRACES to the folder of the openb traces; docs/gpu-packing.md says where to get them))
	@cmake --build $(BUILD) --target muster muster-bench-packing
	@$(BUILD)/muster-bench-packing $(BUILD)/muster "$(TRACES)" $(SEEDS) $(SEED)

format: $(ENV)/.ready
	@clang-format -i $(SOURCES)

lint: $(BUILD)/build.ninja
	@.ci/lint $(BUILD)

env-path: $(ENV)/.ready
	@echo $(ENV)

clean:
	rm -rf $(BUILD)

$(BUILD)/build.ninja: $(ENV)/.ready
	@env cmake --fresh -S . -B $(BUILD) -G Ninja --log-level=WARNING \
	  -DCMAKE_BUILD_TYPE=$(BUILD_TYPE) -DCMAKE_PREFIX_PATH=$(ENV) \
	  -DCMAKE_CXX_COMPILER=$(ENV)/bin/x86_64-conda-linux-gnu-g++ \
	  -DCMAKE_CXX_COMPILER_LAUNCHER=$(ENV)/bin/ccache -DCMAKE_LINKER_TYPE=MOLD

$(ENV)/.ready:
ifeq ($(CONDA),)
	@echo "muster installs its compiler and libraries with micromamba, mamba or conda, and none is on PATH." >&2
	@echo "Get micromamba, a single file: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
	@exit 1
else
	@echo "Installing the toolchain into $(ENV)" >&2
	@rm -rf $(ENV)
	@$(CONDA) env create --quiet --yes --prefix $(ENV) --file environment.yml >&2
	@touch $@
endif
