# The NVTX adapter, and the programs that test it.
include capture/adapters/cuda.mk
NVTX_SOURCES := capture/adapters/nvtx/*.c tests/jobs/cuda/nvtx_*.c

ifeq ($(call cuda_header,nvtx3/nvToolsExt.h),)
LEFT_OUT += NVTX
$(patsubst %,$(BUILD)/tidy/%.ok,$(wildcard $(NVTX_SOURCES))): ;
else
all: $(ADAPTERS)/libtracetool-nvtx.so
programs: $(CUDA_TESTS)/nvtx_program
$(call made_from,$(NVTX_SOURCES)): DEFINES += $(CUDA_FLAGS)

$(ADAPTERS)/libtracetool-nvtx.so: $(call objects,capture/adapters/nvtx/*.c) $(CONTAINER_OBJECTS) $(CAPTURE).so
	@mkdir -p $(@D)
	$(CC) $(LINK_ADAPTER) $(filter %.o,$^) -ltracetool-capture -o $@

$(CUDA_TESTS)/libnvtx_plugin.so: $(BUILD)/obj/tests/jobs/cuda/nvtx_plugin.o
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared -Wl,-soname,$(@F) $^ -ldl -o $@

$(CUDA_TESTS)/nvtx_program: $(BUILD)/obj/tests/jobs/cuda/nvtx_program.o $(CUDA_TESTS)/libnvtx_plugin.so
	$(CC) $(LINK) -Wl,-rpath,'$$ORIGIN' $^ -ldl -o $@
endif
