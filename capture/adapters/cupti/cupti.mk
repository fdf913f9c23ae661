# The CUPTI adapter, and the programs that test it.
include capture/adapters/cuda.mk
CUPTI_SOURCES := capture/adapters/cupti/*.c tests/jobs/cuda/mock_*.c
CUPTI_HEADER := $(call cuda_header,cupti_activity.h)
# Those before CUDA 12 lack the records that the adapter reads.
CUPTI_HEADER := $(if $(CUPTI_HEADER),$(shell grep -l -e Kernel9 -e activity_deprecated $(CUPTI_HEADER)))

ifeq ($(CUPTI_HEADER),)
LEFT_OUT += CUPTI
$(patsubst %,$(BUILD)/tidy/%.ok,$(wildcard $(CUPTI_SOURCES))): ;
else
all: $(ADAPTERS)/libtracetool-cupti.so
$(call made_from,$(CUPTI_SOURCES)): DEFINES += $(CUDA_FLAGS)

$(ADAPTERS)/libtracetool-cupti.so: $(call objects,capture/adapters/cupti/*.c) $(CONTAINER_OBJECTS) $(CAPTURE).so
	@mkdir -p $(@D)
	$(CC) $(LINK_ADAPTER) $(filter %.o,$^) -ltracetool-capture -ldl -o $@

# The mock leaves iterating and naming to the real library, so its records are the newest that the headers have.
REAL_CUPTI := $(firstword $(wildcard $(addprefix $(dir $(CUPTI_HEADER))../,lib64/libcupti.so.* lib/libcupti.so.* \
	lib/*-linux-gnu/libcupti.so.*)))
newest_record = -DNEWEST_$(1)=$(shell sed -n 's/^} \(CUpti_Activity$(1)[0-9]*\);/\1/p' $(CUPTI_HEADER) | sort -V | tail -1)
$(call made_from,tests/jobs/cuda/mock_*.c): DEFINES += -DREAL_CUPTI='"$(REAL_CUPTI)"' \
	$(foreach record,Kernel Memcpy MemcpyPtoP Memset Synchronization Context GraphTrace,$(call newest_record,$(record)))
cuda-mocks: $(CUDA_TESTS)/mock/libcupti.so.13 $(CUDA_TESTS)/mock/libcudart.so
programs: $(CUDA_TESTS)/mock_program $(CUDA_TESTS)/mock_program.so cuda-mocks

$(CUDA_TESTS)/mock/libcuda.so.1: $(BUILD)/obj/tests/jobs/cuda/mock_driver.o
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared -Wl,-soname,$(@F) $^ -ldl -o $@

$(CUDA_TESTS)/mock/libcupti.so.13: $(BUILD)/obj/tests/jobs/cuda/mock_cupti.o $(CUDA_TESTS)/mock/libcuda.so.1
	$(CC) $(LINK) -shared -Wl,-soname,$(@F) $^ -ldl -o $@

$(CUDA_TESTS)/mock_program $(CUDA_TESTS)/mock_program.so: $(BUILD)/obj/tests/jobs/cuda/mock_program.o \
		$(CUDA_TESTS)/mock/libcuda.so.1 $(CAPTURE).so
	$(CC) $(LINK) $(if $(suffix $(@F)),-shared) -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/mock:$$ORIGIN/../../lib' $^ -ldl -o $@

$(CUDA_TESTS)/mock/libcudart.so: $(BUILD)/obj/tests/jobs/cuda/mock_runtime.o $(CUDA_TESTS)/mock/libcuda.so.1
	$(CC) $(LINK) -shared $^ -o $@
endif
