# The campaigns of docs/promises.md. Included by tests.mk.
.PHONY: fuzz fuzzer

# The command as a function, for programs that run it many thousands of times.
IN_PROCESS := $(filter-out %/cli/main.o,$(TOOL_OBJECTS)) $(BUILD)/obj/tests/faults/main.o \
	$(BUILD)/obj/tests/faults/command.o $(TOOLKIT).a $(CAPTURE).a
$(BUILD)/obj/tests/faults/main.o: cli/main.c Makefile
	@mkdir -p $(@D)
	$(CC) $(INCLUDES_cli) $(COMPILE) -Dmain=command_main -Wno-missing-prototypes -MMD -MP -c $< -o $@

$(BUILD)/fuzzer: $(BUILD)/obj/tests/fuzz/fuzz.o $(IN_PROCESS)
	$(CC) $(LINK) -fsanitize=fuzzer $^ $(TOOLKIT_LIBS) -o $@

FUZZ_SECONDS ?= 600
fuzzer:
	$(MAKE) $(BUILD)/fuzz/fuzzer BUILD=$(BUILD)/fuzz CC=clang SANITIZE=fuzzer-no-link,address,undefined CFLAGS='-O1 -g1'
fuzz: fuzzer $(TOOL)
	TRACETOOL_BUILD=$(BUILD) PYTHONPATH=tests/cli $(SAME_ADDRESSES) \
		$(PYTHON) tests/fuzz/run.py $(BUILD)/fuzz/fuzzer $(FUZZ_SECONDS) $(FUZZ_PARSERS)
