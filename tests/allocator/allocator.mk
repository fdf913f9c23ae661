# `make allocator-check`: the statistics and `whatif` against PyTorch's real CUDA allocator. It needs no GPU, but CUDA's
# headers and a wheel of 500 MB or more for each release, so CI leaves it out. Included by torch.mk.
ALLOCATOR_RELEASES ?= 2.14.1 2.16.0
# Or name wheels of your own, or folders that they were unpacked in, with spaces between them.
# TRACETOOL_SEEDS says how many scripts to play, and TRACETOOL_SAMPLES=tests/data/allocator writes those anew.
TORCH_WHEELS ?= $(ALLOCATOR_RELEASES:%=$(BUILD)/allocator/torch-%.whl)

$(BUILD)/allocator/torch-%.whl:
	$(PYTHON) -m pip download -q --no-deps --only-binary :all: -d $@.part torch==$*
	mv $@.part/*.whl $@ && rmdir $@.part

.PHONY: allocator-check
allocator-check: all $(TORCH_WHEELS)
	TRACETOOL_BUILD=$(BUILD) TRACETOOL_TORCH_WHEELS=$(subst $() ,:,$(strip $(TORCH_WHEELS))) \
		TRACETOOL_CUDA_FLAGS='$(CUDA_FLAGS)' $(PYTHON) -m pytest -q -s tests/allocator/check_allocator.py $(PYTEST_FLAGS)
