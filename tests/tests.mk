# Tests, linters and benchmarks. Included by the Makefile.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
# Programs that the command-line tests and the benchmarks run.
TEST_PROGRAMS := $(patsubst tests/programs/%.c,$(BUILD)/tests/programs/%,$(wildcard tests/programs/*.c))

$(BUILD)/tests/programs/%: $(BUILD)/obj/tests/programs/%.o $(CAPTURE).a
	@mkdir -p $(@D)
	$(CC) $(LINK) $^ $(CAPTURE_LIBS) -lm -o $@

$(BUILD)/tests/test_%: $(BUILD)/obj/tests/unit/test_%.o $(TOOLKIT).a
	@mkdir -p $(@D)
	$(CC) $(LINK) $^ $(TOOLKIT_LIBS) -lcmocka -lcsv -o $@
