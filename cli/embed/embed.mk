# The commands that read traces, as a library inside the Python package. It has no part of the capture, which the
# process may be running.
READING_OBJECTS := $(call objects,$(filter-out $(addprefix cli/,main.c commands.c help.c adapters.c cluster.c job.c strays.c record.c \
	cmd_record.c cmd_doctor.c cmd_control.c cmd_top.c keeper_sink.c task.c cmd_generate.c manual.c completion.c),$(wildcard cli/*.c)) cli/embed/*.c)

ifneq ($(PYTHON_INCLUDE),)
all: $(PACKAGE)/_commands.so
endif

$(BUILD)/obj/cli/embed/commands.o: cli/commands.c Makefile
	@mkdir -p $(@D)
	$(CC) $(INCLUDES_cli) $(COMPILE) -DTT_ONLY_READING -MMD -MP -c $< -o $@

$(PACKAGE)/_commands.so: $(READING_OBJECTS) $(BUILD)/obj/cli/embed/commands.o $(TOOLKIT).a
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared -Wl,-z,nodelete -Wl,--exclude-libs,ALL $^ $(TOOLKIT_LIBS) -o $@
