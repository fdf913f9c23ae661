# The Pythons with PyTorch that the tests, the linters and the benchmark use. Included by tests.mk.
# conda-forge has builds for the CPU alone. PyPI's brings CUDA and takes 6 GB, so from there comes only the newest.
MICROMAMBA := $(shell command -v micromamba)
TORCH_new := python=3.13 'pytorch=2.14.*=cpu*'
TORCH_old := python=3.10 'pytorch=2.4.*=cpu_generic*'
# Name your own in TRACETOOL_TORCH, with colons between them; none skips those tests.
ifeq ($(origin TRACETOOL_TORCH),undefined)
TORCH_FOLDERS := $(if $(SANITIZE),,$(abspath $(BUILD)/torch-new $(if $(MICROMAMBA),$(BUILD)/torch-old)))
TORCH_READY := $(TORCH_FOLDERS:$(CURDIR)/%=%/ready) $(if $(SANITIZE),,$(if $(MICROMAMBA),$(BUILD)/python-free/ready))
TRACETOOL_TORCH := $(subst $() ,:,$(TORCH_FOLDERS:%=%/bin/python))
endif

$(BUILD)/torch-%/ready:
	@echo "Installing PyTorch in $(@D)" >&2; rm -rf $(@D)
ifneq ($(MICROMAMBA),)
	micromamba create -q -y -p $(abspath $(@D)) --override-channels -c conda-forge $(TORCH_$*) numpy
else
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q --no-compile torch numpy
endif
	@touch $@

# What tests/python/frames needs besides PyTorch. It goes in a folder of its own, since the Python may be the user's.
FRAMES_PYTHON := $(if $(SANITIZE),,$(firstword $(subst :, ,$(TRACETOOL_TORCH))))
FRAMES_READY := $(if $(FRAMES_PYTHON),$(BUILD)/frames/ready)
$(BUILD)/frames/ready: tests/requirements-frames.txt $(firstword $(TORCH_READY))
	rm -rf $(@D) && $(FRAMES_PYTHON) -m pip install -q --no-compile --root-user-action ignore \
		--target $(@D)/site-packages -r $<
	@touch $@

# The trainers that real jobs use. pip first says what that Python lacks, so that it neither fetches a second PyTorch
# nor removes a package of the user's that has another version.
FRAMEWORKS_READY := $(if $(FRAMES_PYTHON),$(BUILD)/frameworks/ready)
LIST_REPORT := import json, sys; [print("{name}=={version}".format(**p["metadata"])) for p in json.load(sys.stdin)["install"]]
$(BUILD)/frameworks/ready: tests/requirements-frameworks.txt $(firstword $(TORCH_READY))
	rm -rf $(@D) && mkdir -p $(@D)/site-packages
	$(FRAMES_PYTHON) -m pip install -q --dry-run --report - -r $< | $(FRAMES_PYTHON) -c '$(LIST_REPORT)' > $(@D)/lacking
	[ ! -s $(@D)/lacking ] || $(FRAMES_PYTHON) -m pip install -q --root-user-action ignore --no-deps \
		--target $(@D)/site-packages -r $(@D)/lacking
	@touch $@

# The C++ is checked against the oldest release's headers, which are the quickest to read.
CXX_SOURCES := $(wildcard capture/adapters/torch/*.[ch]pp tests/*/*.cpp tests/*/*/*.cpp)
ADAPTER_CXX := capture/adapters/torch/ops.cpp $(if $(call cuda_header,cuda_runtime_api.h),capture/adapters/torch/cuda_memory.cpp)
.PHONY: lint-adapter
lint-adapter: $(if $(TRACETOOL_TORCH),$(ADAPTER_CXX:%=$(BUILD)/tidy/%.ok))

$(BUILD)/torch-flags: $(TORCH_READY) | all
	PYTHONPATH=$(ADAPTERS)/python $(lastword $(subst :, ,$(TRACETOOL_TORCH))) -c \
		'import torch, tracetool._build as build; print(*(f for f in build.torch_flags(torch) if f[:2] != "-L"))' > $@

$(ADAPTER_CXX:%=$(BUILD)/tidy/%.ok): CHECK = $$(cat $(BUILD)/torch-flags) $(CUDA_FLAGS) -Icapture/include -DNDEBUG \
	-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE -Wall -Wextra -Werror
$(ADAPTER_CXX:%=$(BUILD)/tidy/%.ok): $(BUILD)/tidy/%.ok: % $(wildcard capture/adapters/torch/*) $(BUILD)/torch-flags
	g++ -fsyntax-only $(CHECK) $<
	clang-tidy --quiet --checks='clang-diagnostic-*' $< -- $(CHECK) 2>/dev/null
	@mkdir -p $(@D) && touch $@

# A Python that cannot be recorded.
$(BUILD)/python-free/ready:
	rm -rf $(@D)
	micromamba create -q -y -p $(abspath $(@D)) --override-channels -c conda-forge python-freethreading
	@touch $@

include tests/allocator/allocator.mk
