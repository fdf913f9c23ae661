# The adapter of `tracetool record --malloc`, and the programs that test it.
MALLOC_ADAPTER := $(ADAPTERS)/libtracetool-malloc.so
MALLOC_SOURCES := $(wildcard capture/adapters/malloc/*.c)
# Bound at load, since binding later can allocate. A private unwinder shares no lock with the program's exceptions.
MALLOC_LIBS := -ltracetool-capture -ldl -Wl,-z,now -static-libgcc

all: $(MALLOC_ADAPTER)

$(MALLOC_ADAPTER): $(call objects,$(MALLOC_SOURCES)) $(CAPTURE).so
	@mkdir -p $(@D)
	$(CC) $(LINK_ADAPTER) $(filter %.o,$^) $(MALLOC_LIBS) -o $@

HEAP := $(BUILD)/tests/heap
# The tests know these programs' frames and lines, so they take neither CFLAGS nor a sanitizer.
HEAP_FLAGS := -D_GNU_SOURCE -Wall -Wextra -O2 -g -fno-builtin -pthread -Wl,--build-id
HEAP_PROGRAMS := $(addprefix $(HEAP)/,cases churn objects objects-O0 plugin1.so plugin2.so allocator.so forge portable.so)

programs: $(HEAP_PROGRAMS)
bench: $(HEAP)/churn

$(HEAP)/%: tests/jobs/heap/%.c
	@mkdir -p $(@D)
	$(CC) -std=c11 $(HEAP_FLAGS) $< -ldl -o $@

$(HEAP)/objects $(HEAP)/objects-O0: tests/jobs/heap/objects.cpp
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(HEAP_FLAGS) $(findstring -O0,$(@F)) $< -o $@

$(HEAP)/plugin%.so: tests/jobs/heap/plugin.c
	@mkdir -p $(@D)
	$(CC) -std=c11 $(HEAP_FLAGS) -DVERSION=$* -shared -fPIC $< -o $@

$(HEAP)/allocator.so: tests/jobs/heap/allocator.c
	@mkdir -p $(@D)
	$(CC) -std=c11 $(HEAP_FLAGS) -shared -fPIC $< -o $@

$(HEAP)/forge: $(BUILD)/obj/tests/jobs/heap/forge.o $(CAPTURE).a
	@mkdir -p $(@D)
	$(CC) $(LINK) $^ $(CAPTURE_LIBS) -o $@

# The adapter as other processors and older C libraries have it.
$(HEAP)/portable.so: $(MALLOC_SOURCES) $(wildcard capture/adapters/malloc/*.h) $(CAPTURE).so
	@mkdir -p $(@D)
	$(CC) $(INCLUDES_capture) $(COMPILE) -DTT_PORTABLE $(LINK_ADAPTER) -Wl,-rpath,'$$ORIGIN/../../lib' \
		$(MALLOC_SOURCES) $(MALLOC_LIBS) -o $@
