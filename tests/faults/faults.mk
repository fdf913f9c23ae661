# The campaigns of docs/promises.md. Included by tests.mk.
.PHONY: fuzz run-fuzzer

# The command as a function, for programs that run it many thousands of times.
IN_PROCESS := $(filter-out %/cli/main.o,$(TOOL_OBJECTS)) $(BUILD)/obj/tests/faults/main.o \
	$(BUILD)/obj/tests/faults/command.o $(TOOLKIT).a $(CAPTURE).a
$(BUILD)/obj/tests/faults/main.o: cli/main.c Makefile
	@mkdir -p $(@D)
	$(CC) $(INCLUDES_cli) $(COMPILE) -Dmain=command_main -Wno-missing-prototypes -MMD -MP -c $< -o $@

programs: $(BUILD)/tests/no_memory
$(BUILD)/tests/no_memory: $(BUILD)/obj/tests/faults/no_memory.o $(IN_PROCESS)
	@mkdir -p $(@D)
	$(CC) $(LINK) $^ $(TOOLKIT_LIBS) -o $@

# The fuzzer is the sanitized command, with the parsers built again by clang so that they guide it.
FUZZ_CFLAGS ?= -O1
FUZZED := $(patsubst %.c,$(BUILD)/obj/fuzzed$(FUZZ_CFLAGS)/%.o,$(wildcard lib/read/*.c lib/check/*.c) \
	lib/core/utf8.c lib/core/calendar.c lib/schedule/file.c lib/schedule/dataflow.c)
$(FUZZED): $(BUILD)/obj/fuzzed$(FUZZ_CFLAGS)/%.o: %.c Makefile
	@mkdir -p $(@D)
	clang $(INCLUDES_lib) $(COMPILE) $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

FUZZER := $(BUILD)/fuzz/fuzzer$(FUZZ_CFLAGS)
$(FUZZER): $(BUILD)/obj/tests/fuzz/fuzz.o $(FUZZED) $(IN_PROCESS)
	@mkdir -p $(@D)
	clang $(LINK) -fsanitize=fuzzer $^ $(TOOLKIT_LIBS) -o $@

FUZZ_SECONDS ?= 600
fuzz:
	$(MAKE) run-fuzzer $(UNDER_ASAN)
run-fuzzer: $(FUZZER) $(TOOL)
	TRACETOOL_BUILD=$(BUILD) PYTHONPATH=tests/cli $(FIXED_ADDRESSES) \
		$(PYTHON) tests/fuzz/run.py $(FUZZER) $(FUZZ_SECONDS) $(FUZZ_PARSERS)
