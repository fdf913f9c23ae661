# The Python package, with its native module and the sources that it builds against the user's PyTorch.
PACKAGE := $(ADAPTERS)/python/tracetool
# Any Python from 3.10 on will do, and the result serves them all.
PYTHON_INCLUDE ?= $(firstword $(foreach python,/usr/bin/python3 python3,$(patsubst %/Python.h,%,$(wildcard \
	$(shell $(python) -c 'import sys, sysconfig; sys.hexversion >= 0x30a0000 and print(sysconfig.get_path("include"))' \
		2>/dev/null)/Python.h))))
PYTHON_INCLUDE := $(PYTHON_INCLUDE)

PACKAGE_FILES := $(patsubst python/%,$(ADAPTERS)/python/%,$(wildcard python/*.py python/tracetool/*.py* python/tracetool/py.typed))
ADAPTER_SOURCES := $(patsubst capture/adapters/torch/%,$(PACKAGE)/adapter/%,$(wildcard capture/adapters/torch/*)) \
	$(patsubst capture/include/%,$(PACKAGE)/adapter/%,$(wildcard capture/include/tracetool/*.h))

ifneq ($(PYTHON_INCLUDE),)
INCLUDES_capture += -isystem $(PYTHON_INCLUDE)
all: $(PACKAGE)/_native.abi3.so $(PACKAGE_FILES) $(ADAPTER_SOURCES)
else
$(warning Python.h was not found, so Python programs cannot be recorded; install python3-dev, or set PYTHON_INCLUDE)
endif

# The same as the capture library's, for a few bytes more.
$(BUILD)/obj/capture/adapters/python/%.o: COMPILE += -ftls-model=initial-exec -fno-plt

$(PACKAGE)/_native.abi3.so: $(call objects,capture/adapters/python/*.c $(addprefix capture/base/,vec.c map.c secrets.c) \
		capture/ring/wakeup.c) | $(CAPTURE).so
	@mkdir -p $(@D)
	$(CC) $(LINK_ADAPTER) -Wl,-rpath,'$$ORIGIN/../../..' $^ -ltracetool-capture -ldl -o $@

$(ADAPTERS)/python/%: python/%
	@mkdir -p $(@D) && cp $< $@
$(PACKAGE)/__init__.py: python/tracetool/__init__.py Makefile
	@mkdir -p $(@D) && sed 's/@VERSION@/$(VERSION)/' $< > $@
$(PACKAGE)/adapter/%: capture/adapters/torch/%
	@mkdir -p $(@D) && cp $< $@
$(PACKAGE)/adapter/%: capture/include/%
	@mkdir -p $(@D) && cp $< $@
