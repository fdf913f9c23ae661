# Finds NVIDIA's headers for the CUPTI and NVTX adapters. An adapter whose headers are missing is left out.
ifndef CUDA_MK
CUDA_MK := included

NVCC ?= $(firstword $(wildcard $(CUDA_HOME:%=%/bin/nvcc)) $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
# The folders with the headers, besides the compiler's own, where Debian has them. The default is one toolkit, or else
# the nvidia packages of the python3 on PATH. Those that PyTorch brings lack crt/, which its Triton has.
PIP_HEADERS := import nvidia; print(*(p + s for s in ("/*/include", "/../triton/backends/nvidia/include") for p in nvidia.__path__))
ifeq ($(origin CUDA_INCLUDE),undefined)
CUDA_ROOT := $(patsubst %/include/cuda.h,%,$(firstword $(wildcard \
	$(addsuffix /include/cuda.h,$(CUDA_HOME) $(patsubst %/bin/nvcc,%,$(realpath $(NVCC))) /usr/local/cuda))))
CUDA_INCLUDE := $(filter-out /usr/include,$(wildcard $(if $(CUDA_ROOT), \
	$(CUDA_ROOT)/include $(CUDA_ROOT)/extras/CUPTI/include, \
	$(shell python3 -c '$(PIP_HEADERS)' 2>/dev/null))))
endif
CUDA_FLAGS := $(addprefix -isystem ,$(CUDA_INCLUDE))

# The path of a header, if it and all that it includes are there.
cuda_header = $(filter %/$(1),$(shell $(CC) $(CUDA_FLAGS) -M -include $(1) -x c /dev/null 2>/dev/null))
CONTAINER_OBJECTS := $(call objects,capture/base/intern.c capture/base/map.c capture/base/vec.c)
CUDA_TESTS := $(BUILD)/tests/cuda

# Each adapter that is left out adds its name.
LEFT_OUT :=
.PHONY: say-left-out
all: say-left-out
say-left-out:
	@$(if $(LEFT_OUT),echo "Building without $(subst $() , and ,$(strip $(LEFT_OUT))): the headers of CUDA 12 or 13 were not" \
		"found. Set CUDA_HOME or run: pip install nvidia-cuda-cupti nvidia-cuda-runtime nvidia-cuda-crt nvidia-nvtx" >&2)

# What is made from these sources: objects, and clang-tidy's marks.
made_from = $(call objects,$(1)) $(patsubst %,$(BUILD)/tidy/%.ok,$(wildcard $(1)))
endif
