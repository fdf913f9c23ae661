/* Commands and their flags are data, from which both the parser and the help work. */
#ifndef TT_CLI_COMMAND_H
#define TT_CLI_COMMAND_H

#include <tracetool/partial.h>

typedef enum {
    TT_FLAG_SWITCH,   /* bool */
    TT_FLAG_CONSTANT, /* An enum, set to `value`. */
    TT_FLAG_CHOICE,   /* An enum, set to `value` plus the place of the word in `choices`. */
    TT_FLAG_TEXT,     /* const char * */
    TT_FLAG_COUNT,    /* uint64_t */
    TT_FLAG_SIZE,     /* uint64_t, from a number with a unit. */
    TT_FLAG_PLACE,    /* size_t: how many inputs came before it, plus one. */
    TT_FLAG_GLOBS,    /* tt_globs, which each use adds to. */
    TT_FLAG_LIST,     /* The same, and commas separate. */
} tt_flag_kind;

/* Two flags that set the same field exclude each other. A list of flags ends with one that has no name. */
typedef struct {
    const char *name;
    tt_flag_kind kind;
    size_t offset;
    const char *help;
    const char *argument;       /* What the help calls it, unless there are choices. */
    const char *const *choices; /* Ends with NULL. */
    int value;
    char letter;
    bool may_be_zero; /* A size. */
    bool may_be_none; /* A size may be "none", which is UINT64_MAX. */
} tt_flag;

static inline bool tt_takes_value(const tt_flag *flag)
{
    return flag->kind != TT_FLAG_SWITCH && flag->kind != TT_FLAG_CONSTANT && flag->kind != TT_FLAG_PLACE;
}

/* After the field comes the help, and then any other members by name. */
#define TT_FLAG(flag, how, type, field, ...)                                                      \
    {                                                                                             \
        .name = flag, .kind = TT_FLAG_##how, .offset = offsetof(type, field), .help = __VA_ARGS__ \
    }
#define TT_CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
    const char *title;
    const tt_flag *flags;
} tt_flag_group;

typedef struct tt_request tt_request;

/* It has one of `table`, `table_with`, `compare`, `save`, `save_with` and `run`. */
typedef struct {
    const char *name;
    const char *about;    /* One line. */
    const char *operands; /* For the usage line, if they are not inputs. */
    const char *details;  /* Lines of up to 80 columns. */
    const char *examples;
    /* What its first operand can be, if that is one of a few words. Ends with NULL. */
    const char *const *kinds;
    const tt_flag *flags; /* Its own, which set a size-tagged struct of `opts_size` bytes. */
    size_t opts_size;
    bool call_sites;   /* It shows or keeps them, so they are worth resolving. */
    bool graph_file;   /* Its input may be one. */
    bool takes_all;    /* It has no flags that choose events. */
    bool salvage;      /* It works on a log's blocks, however damaged. */
    bool has_own_rows; /* A row with a `sess` depends on no other session, so files can give theirs apart. */
    /* Unless NULL, called once the format is settled, before any input is read. */
    tt_status (*adjust)(tt_request *request, tt_error *err);
    tt_status (*table)(tt_trace *trace, const tt_select *select, tt_table **out, tt_error *err);
    tt_status (*table_with)(tt_trace *trace, const tt_request *request, tt_table **out, tt_error *err);
    tt_partial_maker *share; /* Unless NULL, its files are read in parallel. The context is the request. */
    /* Each input is a trace of its own. */
    tt_status (*compare)(tt_trace *const *traces, const tt_request *request, tt_table **out, int *exit_status,
                         tt_error *err);
    /* In place of `table`, unless the flags ask for a table. */
    tt_status (*print)(tt_trace *trace, const tt_request *request, tt_error *err);
    tt_status (*save)(tt_trace *trace, const tt_select *select, const char *path, tt_error *err);
    /* For another kind of file, which may go to standard output; or beside `save`, for a log with flags. */
    tt_status (*save_with)(tt_trace *trace, const tt_request *request, tt_error *err);
    /* For one that reads no trace. It finds this process's signals and limits as they were given. */
    tt_status (*run)(const tt_request *request, int *exit_status, tt_error *err);
    bool takes_program; /* From its first operand on, the words are another program's. */
} tt_command;

static inline bool tt_writes_file(const tt_command *command)
{
    return command->save || command->save_with;
}

extern const tt_command tt_cmd_check, tt_cmd_comms, tt_cmd_control, tt_cmd_diff, tt_cmd_doctor, tt_cmd_events,
    tt_cmd_export, tt_cmd_failures, tt_cmd_generate, tt_cmd_gpu, tt_cmd_import, tt_cmd_info, tt_cmd_iters, tt_cmd_lines,
    tt_cmd_memmap, tt_cmd_memory, tt_cmd_outliers, tt_cmd_pivot, tt_cmd_plot, tt_cmd_ranks, tt_cmd_record,
    tt_cmd_recover, tt_cmd_report, tt_cmd_schedule, tt_cmd_sql, tt_cmd_steps, tt_cmd_summary, tt_cmd_thin, tt_cmd_tips,
    tt_cmd_top, tt_cmd_whatif;

/* In the order of the help. Ends with NULL. */
extern const tt_command *const tt_commands[];

enum { TT_FLAG_GROUPS = 5, TT_OWN_FLAGS = 0 };

/* One of the command's groups of flags. All but TT_OWN_FLAGS set a tt_request. */
tt_flag_group tt_flags_of(const tt_command *command, size_t group);

#endif
