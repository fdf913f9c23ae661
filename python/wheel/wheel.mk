# The portable wheel, and what hook.py asks of make for any wheel. Included by the Makefile.
.PHONY: wheel clean-wheel install-launcher need-adapters

$(BUILD)/bin/launcher: $(BUILD)/obj/python/wheel/launcher.o
	@mkdir -p $(@D)
	$(CC) $(LINK) $^ -o $@

install-launcher: $(BUILD)/bin/launcher
	install -D -t "$(ROOT)/bin" $<

need-adapters: say-left-out
	@$(if $(LEFT_OUT),echo "A wheel has to have them. To build one without them anyway set CUDA_INCLUDE to nothing." >&2; false)

WHEEL := $(abspath $(BUILD)/wheel)
WHEEL_TOOLS := $(WHEEL)/tools
MACHINE := $(shell uname -m)
CONDA_PLATFORM := linux-$(MACHINE:x86_64=64)
# conda-forge builds its libraries for an old glibc, and has that glibc's headers. Python 3.10 is the oldest served.
WHEEL_PACKAGES := gcc_impl_$(CONDA_PLATFORM)=14 sysroot_$(CONDA_PLATFORM)=2.28 binutils python=3.10 pip wheel auditwheel \
	'patchelf>=0.18' zlib isa-l zstd bzip2 jansson xxhash elfutils libsqlite libutf8proc
BUNDLE_PREFIX := tracetool_

# conda-forge has no libcsv, so that is the system's. It asks little of glibc, and auditwheel checks how much.
$(WHEEL_TOOLS)/ready: python/wheel/wheel.mk
	@command -v micromamba >/dev/null || { echo "make wheel needs micromamba, to fetch a compiler and libraries for" \
		"glibc 2.28: see https://mamba.readthedocs.io. 'pip wheel .' makes a wheel for this system alone." >&2; false; }
	@test -f "$$($(CC) -print-file-name=libcsv.so)" || { echo "make wheel needs libcsv:" \
		"'sudo apt-get install libcsv-dev', or 'sudo dnf install libcsv-devel'." >&2; false; }
	rm -rf $(WHEEL_TOOLS) $(WHEEL)/build
	micromamba create -q -y -p $(WHEEL_TOOLS) --override-channels -c conda-forge $(WHEEL_PACKAGES)
	cp "$$($(CC) -print-file-name=libcsv.so)" $(@D)/lib/libcsv.so.3 && ln -s libcsv.so.3 $(@D)/lib/libcsv.so
	cp $(filter %/csv.h,$(shell $(CC) -M -include csv.h -x c /dev/null 2>/dev/null)) $(@D)/include
	@touch $@

# Nothing of the caller's settings gets in. The libraries' headers come after glibc's, so that iconv is glibc's.
IN_WHEEL_TOOLS = env -u MAKEFLAGS -u MAKELEVEL -u PYTHONPATH -u PYTHON_INCLUDE -u CUDA_INCLUDE -u SANITIZE -u CPATH \
	-u C_INCLUDE_PATH -u LIBRARY_PATH PATH="$(WHEEL_TOOLS)/bin:$$PATH"
WHEEL_SETTINGS = BUILD=$(WHEEL)/build CC=$(MACHINE)-conda-linux-gnu-gcc AR=ar CFLAGS=-O2 \
	CPPFLAGS='-idirafter $(WHEEL_TOOLS)/include -DTT_BUNDLE_PREFIX=\"$(BUNDLE_PREFIX)\"' \
	LDFLAGS='-L$(WHEEL_TOOLS)/lib -static-libgcc'
WHEEL_WORK := $(WHEEL)/work
UNPACKED := $(WHEEL_WORK)/tracetool-$(VERSION)

# xxHash is compiled in from its header. With no library in reach, auditwheel can only check and tag, or fail.
wheel: $(WHEEL_TOOLS)/ready
	rm -rf $(WHEEL_WORK) $(WHEEL)/*.whl
	$(IN_WHEEL_TOOLS) $(WHEEL_SETTINGS) python -m pip wheel -q --no-deps -w $(WHEEL_WORK)/plain .
	$(IN_WHEEL_TOOLS) wheel unpack -d $(WHEEL_WORK) $(WHEEL_WORK)/plain/*.whl
	ls $(addprefix $(UNPACKED)/tracetool/lib/tracetool/libtracetool-,cupti.so nvtx.so malloc.so) > /dev/null
	$(IN_WHEEL_TOOLS) python python/wheel/bundle.py $(UNPACKED) $(BUNDLE_PREFIX) $(WHEEL_TOOLS)/lib > $(WHEEL_WORK)/bundled
	$(IN_WHEEL_TOOLS) python python/wheel/licences.py $(UNPACKED) $(WHEEL_TOOLS) $$(cat $(WHEEL_WORK)/bundled) \
		$(WHEEL_TOOLS)/include/xxhash.h
	$(IN_WHEEL_TOOLS) wheel pack -d $(WHEEL_WORK) $(UNPACKED)
	$(IN_WHEEL_TOOLS) auditwheel repair --plat manylinux_2_28_$(MACHINE) --only-plat -w $(WHEEL) $(WHEEL_WORK)/*.whl
	@ls $(WHEEL)/*.whl

clean-wheel:
	rm -rf $(WHEEL)
