# The linters. Included by the Makefile.
.PHONY: lint lint-layers lint-format lint-warnings lint-tidy lint-python

C_SOURCES := $(shell find capture lib cli python samples tests -name '*.c')
C_HEADERS := $(shell find capture lib cli samples tests -name '*.h')

lint: lint-layers lint-format lint-python lint-adapter lint-warnings lint-tidy

lint-layers: all
	$(PYTHON) tests/lint/layers.py $(BUILD)/obj

lint-format:
	clang-format --dry-run -Werror $(C_SOURCES) $(C_HEADERS) $(CXX_SOURCES)

# CI gives the ordinary build these settings, which spares it one.
lint-warnings: all
	$(if $(and $(filter gcc,$(CC)),$(filter -Werror,$(CFLAGS))),,$(MAKE) all BUILD=$(BUILD)/gcc CC=gcc CFLAGS='-O2 -Werror')
	$(MAKE) all BUILD=$(BUILD)/clang CC=clang CFLAGS='-O0 -Werror'

# One file at a time: given several, clang-tidy 14 reports va_lists as uninitialised.
# ANALYZER_NODES is how far the analyzer explores each function; this is its own default.
ANALYZER_NODES ?= 225000
lint-tidy: $(C_SOURCES:%=$(BUILD)/tidy/%.ok)
$(BUILD)/tidy/%.ok: % $(C_HEADERS) .clang-tidy
	@clang-tidy --quiet $< -- $(call includes,$<) -std=c11 $(DEFINES) \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES) 2>/dev/null
	@mkdir -p $(@D) && touch $@

lint-python: $(BUILD)/venv-lint/ready
	$(<D)/bin/ruff check .
	$(<D)/bin/ruff format --check .
	$(<D)/bin/mypy --strict samples python
