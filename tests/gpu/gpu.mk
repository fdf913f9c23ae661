# `make gpu-check`. Given a wheel, it builds nothing, so the machine needs no network and no -dev packages.
.PHONY: gpu-check cuda-mocks
# It has PyTorch and pytest.
TORCH_PYTHON ?= python3
BUILT_WHEELS = $(BUILD)/wheel/tracetool-*.whl
OUT ?= $(BUILD)/gpu-check
HAS_DRIVER = $(wildcard /dev/nvidiactl /dev/dxg)

gpu-check:
	$(if $(WHEEL_FILE)$(wildcard $(BUILT_WHEELS)),,$(MAKE) wheel)
	$(if $(HAS_DRIVER),,-$(MAKE) cuda-mocks)
	$(TORCH_PYTHON) tests/gpu/check.py $(or $(WHEEL_FILE),$(BUILT_WHEELS)) --out $(OUT) --mocks $(CUDA_TESTS)/mock $(PYTEST_FLAGS)
