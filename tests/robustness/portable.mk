# The tests of the portable wheel, and the systems that they install it in. Included by tests.mk.
.PHONY: test-wheel
SYSTEMS := $(abspath $(BUILD)/wheel/systems)

# conda's Python keeps its libraries to itself, so it can go in a system without adding any.
$(SYSTEMS)/python/ready:
	rm -rf $(@D)
	micromamba create -q -y -p $(@D) --override-channels -c conda-forge python=3.10 pip uv
	@touch $@

# Even the smallest Debian has some of our libraries, for dpkg.
$(SYSTEMS)/debian/ready:
	@test "$$(id -u)" = 0 && command -v debootstrap >/dev/null || \
		{ echo "make test-wheel needs root, and debootstrap: run '.ci/install wheel'." >&2; false; }
	rm -rf $(@D) && mkdir -p $(@D)
	unshare --mount debootstrap --variant=minbase bookworm $(@D) > $(SYSTEMS)/debootstrap.log
	rm $(foreach name,z zstd bz2 lzma xxhash,$(@D)/usr/lib/*/lib$(name).so*)
	@touch $@

# The glibc that the wheel is compiled against, and nothing else.
$(SYSTEMS)/glibc-2.28/ready: $(WHEEL_TOOLS)/ready
	rm -rf $(@D) && mkdir -p $(@D)
	cp -a $(WHEEL_TOOLS)/*/sysroot/. $(@D)
	@touch $@

test-wheel: $(TOOL) $(SAMPLE) $(addprefix $(SYSTEMS)/,debian/ready glibc-2.28/ready python/ready) wheel $(TORCH_READY)
	TRACETOOL_BUILD=$(BUILD) TRACETOOL_TORCH=$(TRACETOOL_TORCH) $(PYTHON) -m pytest -q tests/robustness/portable.py $(PYTEST_FLAGS)
