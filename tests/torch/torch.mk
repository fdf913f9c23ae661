# The Pythons with PyTorch that the tests, the linters and the benchmark use. Included by tests.mk.
# conda-forge has builds for the CPU alone. PyPI's brings CUDA and takes 6 GB, so from there comes only the newest.
MICROMAMBA := $(shell command -v micromamba)
TORCH_new := python=3.13 'pytorch=2.14.*=cpu*'
TORCH_old := python=3.10 'pytorch=2.4.*=cpu_generic*'
# Name your own in TRACETOOL_TORCH, with colons between them; none skips those tests.
ifeq ($(origin TRACETOOL_TORCH),undefined)
TORCH_FOLDERS := $(if $(SANITIZE),,$(abspath $(BUILD)/torch-new $(if $(MICROMAMBA),$(BUILD)/torch-old)))
TORCH_READY := $(TORCH_FOLDERS:$(CURDIR)/%=%/ready)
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

# The C++ is checked against the oldest release's headers, which are the quickest to read.
CXX_SOURCES := $(wildcard capture/torch/*.[ch]pp tests/*/*.cpp)
TORCH_HEADERS = $(shell $(lastword $(subst :, ,$(TRACETOOL_TORCH))) -c \
	'import torch, tracetool._build as build; print(*build.torch_flags(torch)[:4])')
.PHONY: lint-adapter
lint-adapter: export PYTHONPATH := $(ADAPTERS)/python
lint-adapter: all $(TORCH_READY)
	set -e; flags="$$(echo $(TORCH_HEADERS)) -DNDEBUG -Icapture/include -Wall -Wextra -Werror"; \
	cuda="$(if $(call cuda_header,cuda_runtime_api.h),capture/torch/cuda_memory.cpp)"; \
	for source in capture/torch/ops.cpp $$cuda; do \
		g++ -fsyntax-only $$flags $(CUDA_FLAGS) -DC10_CUDA_NO_CMAKE_CONFIGURE_FILE $$source; \
		clang-tidy --quiet --checks='clang-diagnostic-*,-clang-analyzer-*' $$source -- $$flags $(CUDA_FLAGS) \
			-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE 2>/dev/null; \
	done
