# The benchmark. Included by tests.mk.
.PHONY: bench
PEERS := $(BUILD)/tests/bench
EVENT_COSTS := $(patsubst %,$(PEERS)/event_cost_%,counter tracetool fprintf lttng uftrace)

$(PEERS)/provider.o: tests/bench/event_cost.tp
	@mkdir -p $(@D)
	cd $(@D) && $(PYTHON) "$$(command -v lttng-gen-tp)" $(abspath $<) -o provider.h -o provider.c
	$(CC) -O2 -I$(@D) -c $(@D)/provider.c -o $@

$(PEERS)/event_cost_lttng: $(PEERS)/provider.o
$(PEERS)/event_cost_lttng: WAY = -I$(PEERS) -include provider.h $(PEERS)/provider.o -llttng-ust
$(PEERS)/event_cost_uftrace: WAY = -pg
$(EVENT_COSTS): $(PEERS)/event_cost_%: tests/bench/event_cost.c $(CAPTURE).a
	@mkdir -p $(@D)
	$(CC) $(INCLUDES_tests) $(DEFINES) -O2 -DWITH_$* $< $(WAY) $(CAPTURE).a $(CAPTURE_LIBS) -pthread -o $@

$(PEERS)/validate_json: tests/bench/validate_json.cpp
	@mkdir -p $(@D)
	$(CXX) -O2 $< -lsimdjson -o $@

# CORPUS is a folder of real PyTorch traces, if there is one. BENCH names some parts, to run only those.
CORPUS ?= $(wildcard ../shared/traces)
bench: all $(TEST_PROGRAMS) $(EVENT_COSTS) $(PEERS)/validate_json $(BUILD)/venv-bench/ready $(BUILD)/venv-hta/ready $(BUILD)/venv-xprof/ready $(TORCH_READY)
	TRACETOOL_BUILD=$(abspath $(BUILD)) TRACETOOL_CORPUS=$(abspath $(CORPUS)) TRACETOOL_TORCH=$(TRACETOOL_TORCH) \
		$(BUILD)/venv-bench/bin/python tests/bench/bench.py $(BENCH)
