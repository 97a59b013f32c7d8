# The front door: sets up what is missing, then hands over to CMake, pytest and the linters.
#
#   make          build/balun, the libraries, and .venv with the Python package
#   make demo     receive a 5G slot on the best device
#   make test     lint, test-c, test-python, test-frameworks and test-install
#   make test-avx2, make test-aarch64   the CPU back end for other processors; Arm under QEMU
#   make bench    programs timed beside XLA and their floors; DEVICE=cuda, NAMES="fir_400 mvdr"
#   make fuzz     each parser under libFuzzer and the sanitizers; SECONDS=600, NAMES="ptx saved"
#   make format   rewrite the sources in the project's style

BUILD ?= build
PYTHON ?= python3
DEVICE ?= $(or $(BALUN_DEVICE),$(if $(DRIVER),cuda,cpu))
JOBS ?= $(shell nproc)
# For a new build folder. Full debugging information, -g, takes longer to build.
OPTIMIZE ?= -O2 -g1
SECONDS ?= 600

VENV := .venv
RUN := PYTHONPATH=$(abspath $(BUILD))/python PATH="$(abspath $(BUILD)):$$PATH" $(VENV)/bin/python
SANITIZED := $(BUILD)-sanitize
ARM := $(BUILD)-aarch64
FUZZED := $(BUILD)-fuzz
FUZZERS = $(or $(NAMES),$(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c)))

# PyTorch pins CUDA libraries that JAX also uses, so the frameworks get their own environment.
FRAMEWORKS := .venv-frameworks
FRAMEWORK_TESTS := $(wildcard tests/python/test_frameworks*.py)

BUILD_PACKAGES := build-essential cmake ninja-build pkg-config libcmocka-dev libdlpack-dev \
                  libjansson-dev libpcap-dev libsndfile1-dev libxxhash-dev puredata-dev python3-dev \
                  python3-venv liblz4-dev libzstd-dev
TEST_PACKAGES := clang clang-format clang-tidy git iproute2 tshark puredata-core puredata-doc puredata-extra
ARM_PACKAGES := gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user

# Those of the C tests that say most about a processor. Emulated, they take ten times as long.
ARM_TESTS ?= custom_dynamic custom_op custom_random device engine_file engine_repeat engine_run \
             graph_elementwise nr_coding pipeline ptx schedule_random stablehlo_suite stream

# NVIDIA's driver, by its major version. CUDA 13 needs 580 or later.
DRIVER = $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | \
                 sed -n '1s/^\([0-9]*\)\..*/\1/p')
CUDA_PACKAGES = $(if $(DRIVER),"jax[cuda$(shell [ $(DRIVER) -ge 580 ] && echo 13 || echo 12)]")

C_FILES = $(shell find include src hosts tests examples -name '*.[ch]' -o -name '*.cu' -o -name '*.cc')

.PHONY: all demo test lint test-c test-python test-frameworks test-install bench fuzz format clean \
        test-avx2 test-aarch64 sanitized build-packages test-packages arm-packages
.NOTPARALLEL:

all: $(BUILD)/build.ninja $(VENV)/.demo
	@ninja -C $(BUILD) -j $(JOBS) balun_cli balun_python balun_shared balun_static balun_gnuradio balun_puredata
ifeq ($(BUILD),build)
	@for site in $(VENV)/lib/python3*/site-packages; do \
	  echo "$(abspath build/python)" > $$site/balun.pth; done
	@ln -sf ../../build/balun $(VENV)/bin/balun
endif

demo: all
	$(RUN) examples/demo.py --picture $(BUILD)/constellation.png

bench: all
	$(RUN) bench/report.py $(NAMES) --device $(DEVICE) --json $(BUILD)/bench-$(DEVICE).json

# Two parts keep only one core busy each, so they run beside the others and take what those leave.
test: lint
	@trap 'trap - INT; kill 0' INT; \
	nice $(MAKE) -o all test-frameworks > $(BUILD)/frameworks.log 2>&1 & frameworks=$$!; \
	nice $(MAKE) -o all test-install > $(BUILD)/install.log 2>&1 & install=$$!; \
	$(MAKE) -o all test-c || failed="$$failed test-c"; \
	$(MAKE) -o all test-python || failed="$$failed test-python"; \
	wait $$install || failed="$$failed test-install"; cat $(BUILD)/install.log; \
	wait $$frameworks || failed="$$failed test-frameworks"; cat $(BUILD)/frameworks.log; \
	[ -z "$$failed" ] || { echo "Failed:$$failed"; exit 1; }

lint: all $(VENV)/.test test-packages
	@clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/mypy --config-file hosts/gnuradio/mypy.ini
	run-clang-tidy -quiet -p $(BUILD) -j $(JOBS) > $(BUILD)/clang-tidy.log 2>&1 || \
	  { grep -v -e '^clang-tidy' -e ' generated\.$$' $(BUILD)/clang-tidy.log; exit 1; }

sanitized: $(SANITIZED)/build.ninja
	ninja -C $(SANITIZED) -j $(JOBS)

test-c: sanitized
	ctest --test-dir $(SANITIZED) -j $(JOBS) --output-on-failure --no-tests=error
	@sed -n 's/^\[  SKIPPED \] \([a-z_][a-z_0-9]*\)$$/SKIPPED \1/p' \
	  $(SANITIZED)/Testing/Temporary/LastTest.log | sort -u

test-python: all $(VENV)/.test
	$(RUN) -m pytest -n $(JOBS) --dist loadfile $(addprefix --ignore=,$(FRAMEWORK_TESTS))

test-frameworks: all $(FRAMEWORKS)/.installed
	PYTHONPATH=$(abspath $(BUILD))/python $(FRAMEWORKS)/bin/python -m pytest $(FRAMEWORK_TESTS)

test-install: all $(VENV)/.test test-packages
	tests/install.sh $(BUILD)
	ctest --test-dir $(BUILD) -R install_test --output-on-failure --no-tests=error

test-avx2: export BALUN_TEST_DEVICES = cpu:x86-64-v3
test-avx2: test-c all $(VENV)/.test
	$(RUN) -m pytest -n $(JOBS) $(wildcard tests/python/test_kinds_*.py tests/python/test_ptx_*.py)

# The tests take themselves to be on Arm and call `cc`, which here leads to the cross compiler.
test-aarch64: $(ARM)/build.ninja
	ninja -C $(ARM) -j $(JOBS) $(ARM_TESTS:=_test)
	PATH="$(abspath $(ARM))/arm64/bin:$$PATH" ctest --test-dir $(ARM) -j $(JOBS) \
	  --output-on-failure --no-tests=error -R "^($$(echo $(ARM_TESTS) | tr ' ' '|'))_test"

fuzz: all $(FUZZED)/build.ninja
	ninja -C $(FUZZED) -j $(JOBS) $(FUZZERS:=_fuzz)
	$(RUN) tests/fuzz/seeds.py $(FUZZED)/corpus
	cd $(FUZZED) && for name in $(FUZZERS); do mkdir -p corpus/$$name; \
	  ./$${name}_fuzz corpus/$$name -max_total_time=$(SECONDS) -max_len=10000 -timeout=30 || exit; done

format: $(VENV)/.test test-packages
	@clang-format -i $(C_FILES)
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format

clean:
	rm -rf $(BUILD) $(SANITIZED) $(FUZZED) $(ARM)

# ---- Set-up

build-packages:
	@tools/apt-install $(BUILD_PACKAGES)

test-packages:
	@tools/apt-install $(TEST_PACKAGES)

arm-packages:
	@tools/apt-install $(ARM_PACKAGES)

$(VENV)/bin/python: | build-packages
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	  { echo "Balun needs Python 3.11 or later: name one, as in make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)

# One stamp for each dependency group in pyproject.toml. NeoRadium would bring all of JupyterLab.
WITHOUT_DEPS := neoradium==0.5.3
$(VENV)/.demo $(VENV)/.test: $(VENV)/.%: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet "pip>=25.1"
	$(VENV)/bin/python -m pip install --quiet --no-compile --group $* $(CUDA_PACKAGES)
	$(if $(filter test,$*),$(VENV)/bin/python -m pip install --quiet --no-deps $(WITHOUT_DEPS))
	@touch $@

# Sionna asks for a newer h5py than TensorFlow allows, and needs it only for files.
SIONNA := sionna-no-rt==2.2.0
$(FRAMEWORKS)/.installed: pyproject.toml | $(VENV)/.demo
	$(VENV)/bin/python -m venv --without-pip $(FRAMEWORKS)
	$(VENV)/bin/python -m pip --python $(FRAMEWORKS) install --quiet --no-compile --group frameworks
	$(VENV)/bin/python -m pip --python $(FRAMEWORKS) install --quiet --no-deps $(SIONNA)
	@touch $@

$(BUILD)/build.ninja: | build-packages $(VENV)/bin/python
	cmake -S . -B $(BUILD) -G Ninja -DBALUN_CLI=ON -DBALUN_PYTHON=ON --no-warn-unused-cli \
	  -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python \
	  -DCMAKE_C_FLAGS_RELWITHDEBINFO="$(OPTIMIZE)" -DCMAKE_CXX_FLAGS_RELWITHDEBINFO="$(OPTIMIZE)"

$(SANITIZED)/build.ninja: | build-packages
	cmake -S . -B $(SANITIZED) -G Ninja -DBALUN_SANITIZE=ON -DBALUN_CLI=OFF -DBALUN_PUREDATA=OFF \
	  -DCMAKE_C_FLAGS_RELWITHDEBINFO="-O1 -g1"

$(ARM)/arm64: | arm-packages
	tools/apt-unpack arm64 $@ libcmocka0 libcmocka-dev
	mkdir $@/bin && ln -s "$$(command -v aarch64-linux-gnu-gcc)" $@/bin/cc

$(ARM)/build.ninja: | build-packages $(ARM)/arm64
	PKG_CONFIG_SYSROOT_DIR=$(abspath $(ARM))/arm64 \
	PKG_CONFIG_LIBDIR=$(abspath $(ARM))/arm64/usr/lib/aarch64-linux-gnu/pkgconfig \
	  cmake -S . -B $(ARM) -G Ninja --toolchain cmake/aarch64.cmake -DBALUN_INSTALL=OFF \
	  -DBALUN_CLI=OFF -DBALUN_PUREDATA=OFF -DCMAKE_C_FLAGS_RELWITHDEBINFO="$(OPTIMIZE)"

$(FUZZED)/build.ninja: | build-packages
	@tools/apt-install clang libclang-rt-dev
	cmake -S . -B $(FUZZED) -G Ninja -DBALUN_FUZZ=ON -DCMAKE_C_COMPILER=clang -DBALUN_TESTS=OFF \
	  -DCMAKE_C_FLAGS_RELWITHDEBINFO="-O1 -g"
