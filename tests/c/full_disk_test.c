// All that saves or caches, with the disk full or the process killed at each step in turn. The
// linker sends the library's steps here, for the names that CMakeLists.txt lists.
#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "balun/balun.h"
#include "base/numbers.h"
#include "device/tool.h"
#include "support/runtime.h"
#include "support/scratch_folder.h"

// ---- Steps

static enum { NOTHING, FULL_DISK, DEATH } mishap;
static int n_steps, doomed_step;

static bool is_full(void) {
  if (mishap == NOTHING || n_steps++ < doomed_step)
    return false;
  if (mishap == DEATH)
    raise(SIGKILL);
  errno = ENOSPC;
  return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names
#define WRAPPER(type, name, ...)   \
  type __real_##name(__VA_ARGS__); \
  type __wrap_##name(__VA_ARGS__)

WRAPPER(int, openat, int folder, const char *path, int flags, mode_t mode) {
  return flags & O_CREAT && is_full() ? -1 : __real_openat(folder, path, flags, mode);
}

WRAPPER(int, mkdirat, int folder, const char *path, mode_t mode) {
  return is_full() ? -1 : __real_mkdirat(folder, path, mode);
}

// What goes wrong does so half way. Files in memory have no name, and no disk.
WRAPPER(ssize_t, write, int file, const void *data, size_t size_bytes) {
  struct stat status;
  if (fstat(file, &status) != 0 || !status.st_nlink || !S_ISREG(status.st_mode))
    return __real_write(file, data, size_bytes);
  if (!status.st_size)
    return __real_write(file, data, (size_bytes + 1) / 2);
  return is_full() ? -1 : __real_write(file, data, size_bytes);
}

// No test loses power, so this saves the time.
WRAPPER(int, fsync, int file) {
  (void)file;
  return is_full() ? -1 : 0;
}

WRAPPER(int, renameat, int from_folder, const char *from, int to_folder, const char *to) {
  return is_full() ? -1 : __real_renameat(from_folder, from, to_folder, to);
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)

// ---- What saves

static balun_engine *engine;
static balun_pipeline *pipeline;
static balun_stream *stream;

static balun_status save_engine(const char *path) {
  return balun_engine_save(engine, path, "a note", ERR);
}

static balun_status save_pipeline(const char *path) {
  return balun_pipeline_save(pipeline, path, ERR);
}

static balun_status save_stream(const char *path) {
  return balun_stream_save(stream, path, ERR);
}

static balun_status save_trace(const char *path) {
  return balun_profile_save_trace(&(balun_profile){.trace = "{\"traceEvents\": []}"}, path, ERR);
}

static balun_status write_lines(FILE *file, void *user, balun_error *err) {
  (void)user, (void)err;
  for (int i = 0; i < 5000; i++)
    fprintf(file, "%d\n", i);
  rewind(file);
  fputs("first", file);
  return BALUN_OK;
}

static balun_status save_text(const char *path) {
  return balun_file_replace(path, write_lines, NULL, ERR);
}

static balun_status export(const char *path) {
  return balun_engine_export(engine, path, ERR);
}

typedef balun_status saver(const char *path);

// Returns whether the mishap came to pass.
static bool save_unluckily(saver *save, const char *path, int what, int step) {
  n_steps = 0;
  doomed_step = step;
  if (what == FULL_DISK) {
    mishap = FULL_DISK;
    balun_status status = save(path);
    mishap = NOTHING;
    if (status != BALUN_OK)
      assert_fails(status, BALUN_IO, strerror(ENOSPC));
    return n_steps > step;
  }

  pid_t child = fork();
  if (child == 0) {
    mishap = DEATH;
    _exit(save(path));
  }
  int ending = -1;
  waitpid(child, &ending, 0);
  assert_true(ending == 0 || ending == SIGKILL);
  return ending == SIGKILL;
}

static int count_files(const balun_test_path *folder) {
  glob_t found = {0};
  glob(balun_test_join(folder, "*").text, 0, NULL, &found);
  int count = (int)found.gl_pathc;
  globfree(&found);
  return count;
}

static balun_blob read_file(const char *path) {
  balun_blob contents = {0};
  assert_ok(balun_file_read(AT_FDCWD, path, SIZE_MAX, &contents, ERR));
  return contents;
}

static void assert_holds(const char *path, balun_blob wanted) {
  balun_blob got = read_file(path);
  assert_int_equal(got.size_bytes, wanted.size_bytes);
  assert_memory_equal(got.data, wanted.data, got.size_bytes);
  free(got.data);
}

// ---- Tests

static void check_saving(saver *save, int what) {
  balun_test_path folder = balun_test_folder(), path = balun_test_join(&folder, "saved");
  assert_ok(save(path.text));
  balun_blob whole = read_file(path.text), old = {"old", 3};
  assert_ok(balun_file_write(AT_FDCWD, path.text, old.data, old.size_bytes, BALUN_FILE_KEPT, ERR));

  int step = 0;
  for (; save_unluckily(save, path.text, what, step); step++) {
    assert_holds(path.text, old);
    assert_in_range(count_files(&folder), 1, what == DEATH ? 2 : 1);
  }
  assert_true(step >= 4);
  assert_holds(path.text, whole);
  assert_int_equal(count_files(&folder), 1);
  free(whole.data);
}

static void the_old_file_stays_whole(void **state) {
  (void)state;
  saver *const savers[] = {save_engine, save_pipeline, save_stream, save_trace, save_text};
  for (int i = 0; i < BALUN_COUNT(savers); i++) {
    check_saving(savers[i], FULL_DISK);
    check_saving(savers[i], DEATH);
  }
}

static void a_project_appears_whole_or_not_at_all(void **state) {
  (void)state;
  for (int what = FULL_DISK; what <= DEATH; what++) {
    balun_test_path folder = balun_test_folder(), path = balun_test_join(&folder, "project");
    for (int step = 0; save_unluckily(export, path.text, what, step); step++) {
      assert_int_not_equal(access(path.text, F_OK), 0);
      assert_in_range(count_files(&folder), 0, what == DEATH);
    }
    assert_int_equal(count_files(&folder), 1);
    assert_int_equal(count_files(&path), 6);
  }
}

static balun_status put_in_cache(const char *key) {
  balun_cache_put(key, "some result", sizeof "some result");
  return BALUN_OK;
}

static void the_cache_has_a_whole_entry_or_none(void **state) {
  (void)state;
  for (int what = FULL_DISK; what <= DEATH; what++) {
    balun_test_path cache = balun_test_folder();
    setenv("BALUN_CACHE_DIR", cache.text, 1);
    void *found;
    size_t size_bytes;
    for (int step = 0; save_unluckily(put_in_cache, "key", what, step); step++)
      assert_false(balun_cache_get("key", &found, &size_bytes));

    assert_int_equal(count_files(&cache), 1);
    assert_true(balun_cache_get("key", &found, &size_bytes));
    assert_string_equal(found, "some result");
    free(found);
  }
}

static void a_limit_on_the_size_of_files_is_an_error(void **state) {
  (void)state;
  balun_test_path folder = balun_test_folder();
  pid_t child = fork();
  if (child == 0) {
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100});
    balun_status status = save_engine(balun_test_join(&folder, "saved").text);
    _exit(status != BALUN_IO || !strstr(ERR->message, strerror(EFBIG)));
  }
  int ending = -1;
  waitpid(child, &ending, 0);
  assert_int_equal(ending, 0);
  assert_int_equal(count_files(&folder), 0);
}

// The script's output is the file "$1".
static balun_status run_script(const char *script) {
  balun_tool tool = {"the shell", "", (const char *[]){"sh", "-c", script, NULL}};
  balun_blob output;
  BALUN_TRY(balun_run_tool(&tool, "it", (balun_blob){"input", 5}, &output, ERR));
  assert_string_equal(output.data, "input");
  free(output.data);
  return BALUN_OK;
}

static void a_compiler_finds_room_and_leaves_nothing(void **state) {
  (void)state;
  balun_test_path temp = balun_test_folder();
  setenv("TMPDIR", temp.text, 1);
  setenv("FULL", temp.text, 1);
  assert_ok(run_script("case $1 in $FULL/*) echo No space left on device; exit 1; esac; cat >$1"));
  assert_fails(run_script("echo a mistake; exit 1"), BALUN_FAILED, "a mistake");
  assert_fails(run_script("echo No space left on device"), BALUN_FAILED, "No space");

  assert_true(save_unluckily(run_script, "touch $TMPDIR/own; kill -9 $PPID", DEATH, INT32_MAX));
  assert_int_equal(count_files(&temp), 1);
  assert_ok(run_script("cat >$1"));
  assert_int_equal(count_files(&temp), 0);

  setenv("TMPDIR", balun_test_join(&temp, "missing").text, 1);
  assert_ok(run_script("cat >$1"));
}

int main(void) {
  balun_device *cpu = balun_test_open("cpu");
  engine = balun_test_parabola_engine(cpu);
  assert_ok(balun_stream_create(engine, NULL, &stream, ERR));
  assert_ok(balun_pipeline_create(cpu, &pipeline, ERR));
  assert_ok(balun_pipeline_add_engine(pipeline, "parabola", engine, ERR));

  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_old_file_stays_whole),
      cmocka_unit_test(a_project_appears_whole_or_not_at_all),
      cmocka_unit_test(the_cache_has_a_whole_entry_or_none),
      cmocka_unit_test(a_limit_on_the_size_of_files_is_an_error),
      cmocka_unit_test(a_compiler_finds_room_and_leaves_nothing),
  };
  int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
  balun_pipeline_destroy(pipeline);
  balun_stream_destroy(stream);
  balun_engine_destroy(engine);
  return n_failed;
}
