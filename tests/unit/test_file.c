#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/file.h"

static tt_error err;
static bool no_unnamed_files;

/* Takes the place of the C library's, to imitate a file system that lacks O_TMPFILE. */
int open(const char *path, int flags, ...) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
    bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
    if (unnamed && no_unnamed_files) {
        errno = EOPNOTSUPP;
        return -1;
    }
    va_list args;
    va_start(args, flags);
    unsigned mode = unnamed || flags & O_CREAT ? va_arg(args, unsigned) : 0; // NOLINT(clang-analyzer-valist.*)
    va_end(args);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

static int enter_folder(void **state)
{
    *state = strdup("/tmp/test_file-XXXXXX");
    no_unnamed_files = false;
    umask(022);
    return !mkdtemp(*state) || chdir(*state) || setenv("TMPDIR", *state, 1);
}

static int enter_folder_like_nfs(void **state)
{
    int failed = enter_folder(state);
    no_unnamed_files = true;
    return failed;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

static int leave_folder(void **state)
{
    int failed = chdir("/") || nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return failed;
}

static int files_here(void)
{
    DIR *folder = opendir(".");
    int count = -2;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static const char *content(const char *path)
{
    static char text[64];
    size_t got;
    int fd = open(path, O_RDONLY);
    assert_int_equal(tt_read_at(fd, path, 0, text, sizeof text - 1, &got, &err), TT_OK);
    close(fd);
    text[got] = '\0';
    return text;
}

static mode_t mode_of(const char *path)
{
    struct stat info;
    assert_int_equal(lstat(path, &info), 0);
    return info.st_mode;
}

static tt_outfile begin(const char *path, const char *text)
{
    tt_outfile file;
    assert_int_equal(tt_outfile_open(&file, path, &err), TT_OK);
    assert_int_equal(tt_write_all(file.fd, file.name, text, strlen(text), &err), TT_OK);
    return file;
}

static void save(const char *path, const char *text)
{
    tt_outfile file = begin(path, text);
    assert_int_equal(tt_outfile_close(&file, TT_OK, &err), TT_OK);
}

static void a_file_appears_only_once_it_is_complete(void **state)
{
    (void)state;
    tt_outfile first = begin("out", "one"), second = begin("out", "two");
    assert_int_equal(access("out", F_OK), -1);
    assert_int_equal(files_here(), no_unnamed_files ? 2 : 0);
    assert_int_equal(tt_outfile_close(&first, TT_OK, &err), TT_OK);
    assert_string_equal(content("out"), "one");
    assert_int_equal(tt_outfile_close(&second, TT_OK, &err), TT_OK);
    assert_string_equal(content("out"), "two");
    assert_int_equal(files_here(), 1);
}

static void a_failure_keeps_the_old_file(void **state)
{
    (void)state;
    save("out", "old");
    tt_outfile file = begin("out", "new");
    assert_int_equal(tt_outfile_close(&file, TT_BAD_INPUT, &err), TT_BAD_INPUT);
    assert_string_equal(content("out"), "old");
    assert_int_equal(files_here(), 1);
}

static void a_killed_writer_leaves_nothing(void **state)
{
    (void)state;
    if (fork() == 0) {
        begin("out", "half");
        raise(SIGKILL);
    }
    int status;
    wait(&status);
    assert_true(WIFSIGNALED(status));
    assert_int_equal(files_here(), 0);
}

static void a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(void **state)
{
    (void)state;
    umask(027);
    save("out", "");
    assert_int_equal(mode_of("out"), S_IFREG | 0640);
    chmod("out", 0600);
    save("out", "");
    assert_int_equal(mode_of("out"), S_IFREG | 0600);
}

static void links_are_followed_and_stay_links(void **state)
{
    (void)state;
    assert_false(mkdir("sub", 0700) || symlink("sub/hop", "out") || symlink("real", "sub/hop"));
    save("out", "created");
    assert_string_equal(content("sub/real"), "created");
    save("out", "replaced");
    assert_string_equal(content("sub/real"), "replaced");
    assert_true(S_ISLNK(mode_of("out")) && S_ISLNK(mode_of("sub/hop")));
}

static void a_pipe_is_written_in_place(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    save("pipe", "hello");
    char text[8] = "";
    assert_int_equal(read(reader, text, sizeof text), 5);
    assert_string_equal(text, "hello");
    close(reader);
}

static void a_named_descriptor_keeps_its_position(void **state)
{
    (void)state;
    int fd = open("out", O_WRONLY | O_CREAT, 0600);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", fd);
    assert_int_equal(write(fd, "a", 1), 1);
    save(path, "b");
    assert_int_equal(write(fd, "c", 1), 1);
    assert_string_equal(content("out"), "abc");
    close(fd);
}

static void errors_name_the_file_the_cause_and_the_cure(void **state)
{
    (void)state;
    assert_false(mkdir("sub", 0700) || symlink("loop", "loop"));
    static const char *const cases[][2] = {
        {"none/out", "cannot create none/out: No such file or directory; create its folder first"},
        {"sub", "cannot create sub: Is a directory; name a file inside it"},
        {"loop", "cannot create loop: Too many levels of symbolic links"},
    };
    tt_outfile file;
    for (size_t i = 0; i < TT_COUNT(cases); i++) {
        assert_int_equal(tt_outfile_open(&file, cases[i][0], &err), TT_SYSTEM);
        assert_string_equal(err.message, cases[i][1]);
    }
    int full = open("/dev/full", O_WRONLY);
    assert_int_equal(tt_write_all(full, "out", "x", 1, &err), TT_SYSTEM);
    assert_string_equal(err.message, "cannot write out: No space left on device; make room, or write to another disk");
    close(full);
}

static void a_write_waits_for_a_slow_reader_and_notices_one_that_has_gone(void **state)
{
    (void)state;
    static char bytes[1 << 20];
    int ends[2];
    assert_false(pipe(ends) || fcntl(ends[1], F_SETFL, O_NONBLOCK));
    if (fork() == 0) {
        close(ends[1]);
        size_t total = 0;
        for (ssize_t got = 1; got > 0 && total < sizeof bytes; total += (size_t)got)
            got = read(ends[0], bytes, 512);
        _exit(total != sizeof bytes);
    }
    close(ends[0]);
    assert_int_equal(tt_write_all(ends[1], "out", bytes, sizeof bytes, &err), TT_OK);
    int status;
    wait(&status);
    assert_int_equal(status, 0);
    signal(SIGPIPE, SIG_IGN);
    assert_int_equal(tt_write_all(ends[1], "out", "x", 1, &err), TT_CLOSED_PIPE);
    close(ends[1]);
}

static void a_temporary_file_is_private_and_has_no_name(void **state)
{
    (void)state;
    int fd;
    struct stat info;
    assert_int_equal(tt_temp_open(&fd, &err), TT_OK);
    assert_int_equal(fstat(fd, &info), 0);
    assert_int_equal(info.st_mode, S_IFREG | 0600);
    assert_int_equal(files_here(), 0);

    char text[8] = "";
    size_t got;
    assert_int_equal(tt_write_all(fd, TT_TEMP_NAME, "abcdef", 6, &err), TT_OK);
    assert_int_equal(tt_read_at(fd, TT_TEMP_NAME, 4, text, sizeof text, &got, &err), TT_OK);
    assert_int_equal(got, 2);
    assert_string_equal(text, "ef");
    close(fd);

    setenv("TMPDIR", "none", 1);
    assert_int_equal(tt_temp_open(&fd, &err), TT_SYSTEM);
    assert_non_null(strstr(err.message, "in none: No such file or directory; set TMPDIR"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)
#define TEST_LIKE_NFS(name) cmocka_unit_test_setup_teardown(name, enter_folder_like_nfs, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_file_appears_only_once_it_is_complete),
        TEST_LIKE_NFS(a_file_appears_only_once_it_is_complete),
        TEST(a_failure_keeps_the_old_file),
        TEST_LIKE_NFS(a_failure_keeps_the_old_file),
        TEST(a_killed_writer_leaves_nothing),
        TEST(a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode),
        TEST_LIKE_NFS(a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode),
        TEST(links_are_followed_and_stay_links),
        TEST(a_pipe_is_written_in_place),
        TEST(a_named_descriptor_keeps_its_position),
        TEST(errors_name_the_file_the_cause_and_the_cure),
        TEST(a_write_waits_for_a_slow_reader_and_notices_one_that_has_gone),
        TEST(a_temporary_file_is_private_and_has_no_name),
        TEST_LIKE_NFS(a_temporary_file_is_private_and_has_no_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
