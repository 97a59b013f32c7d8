// From a kernel's source to the bytes of a shared object, by the system's C compiler. It is started
// with no shell, and its files live in a private temporary folder.
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/settings.h"
#include "device/cpu/cpu.h"
#include "device/flags.h"

enum { LOG_BYTES = 800 }; // what a message has room for

typedef struct workspace {
  char folder[PATH_MAX - 16], source[PATH_MAX], object[PATH_MAX], log[PATH_MAX];
} workspace;

static balun_status make_workspace(workspace *w, balun_error *err) {
  const char *temp_dir = balun_read_settings().temp_dir;
  snprintf(w->folder, sizeof w->folder, "%s/balun-XXXXXX", temp_dir);
  if (!mkdtemp(w->folder))
    return balun_fail(err, BALUN_IO, "cannot make a temporary folder in %s (TMPDIR): %s", temp_dir,
                      strerror(errno));

  snprintf(w->source, sizeof w->source, "%s/kernel.c", w->folder);
  snprintf(w->object, sizeof w->object, "%s/kernel.so", w->folder);
  snprintf(w->log, sizeof w->log, "%s/log", w->folder);
  return BALUN_OK;
}

static void remove_workspace(const workspace *w) {
  unlink(w->source);
  unlink(w->object);
  unlink(w->log);
  rmdir(w->folder);
}

// Returns 0 or an errno.
static int start_compiler(const char *cc, const balun_target *target, const workspace *w,
                          pid_t *child) {
  char march[64];
  snprintf(march, sizeof march, "-march=%s", target->name);
  const char *const rest[] = {march, "-shared", "-o", w->object, "-x", "c", "-", "-lm", NULL};

  const char *words[1 + BALUN_COUNT(balun_cpu_flags) + BALUN_COUNT(rest)] = {cc};
  memcpy(words + 1, balun_cpu_flags, sizeof balun_cpu_flags);
  memcpy(words + 1 + BALUN_COUNT(balun_cpu_flags), rest, sizeof rest);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, w->source, O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, w->log, O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);

  int cause = posix_spawnp(child, cc, &files, NULL, (char *const *)words, environ);
  posix_spawn_file_actions_destroy(&files);
  return cause;
}

static balun_status report_failure(const char *cc, const balun_target *target,
                                   const balun_launch *launch, const workspace *w, int ending,
                                   balun_error *err) {
  balun_blob log = {0};
  balun_file_read(AT_FDCWD, w->log, LOG_BYTES, &log, NULL);
  const char *reason = log.size_bytes        ? log.data
                       : WIFSIGNALED(ending) ? strsignal(WTERMSIG(ending))
                                             : "it gave no reason";

  balun_fail(err, BALUN_FAILED, "the C compiler '%s' could not build kernel %s for %s:\n%s", cc,
             launch->name, target->name, reason);
  free(log.data);
  return BALUN_FAILED;
}

static balun_status compile_in(const workspace *w, const balun_target *target,
                               const balun_launch *launch, balun_blob *code, balun_error *err) {
  BALUN_TRY(balun_file_write(AT_FDCWD, w->source, launch->source, strlen(launch->source),
                             BALUN_FILE_DISPOSABLE, err));

  const char *cc = balun_read_settings().cc;
  pid_t child;
  int cause = start_compiler(cc, target, w, &child);
  if (cause)
    return balun_fail(err, BALUN_UNAVAILABLE,
                      "cannot run the C compiler '%s': %s. Compiling for the CPU needs one: "
                      "install gcc or clang, or name it in BALUN_CC",
                      cc, strerror(cause));

  // A host that reaps its own children leaves us no exit status, and then the object file decides.
  int ending = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &ending, 0));
  if (ending != 0 || access(w->object, F_OK) != 0)
    return report_failure(cc, target, launch, w, ending, err);
  return balun_file_read(AT_FDCWD, w->object, SIZE_MAX, code, err);
}

balun_status balun_cpu_compile(const balun_target *target, const balun_launch *launch,
                               balun_blob *code, balun_error *err) {
  workspace w;
  BALUN_TRY(make_workspace(&w, err));
  balun_status status = compile_in(&w, target, launch, code, err);
  remove_workspace(&w);
  return status;
}

void balun_cpu_print_compiler(balun_text *text) {
  balun_print(text, "%s", balun_read_settings().cc);
  for (int i = 0; i < BALUN_COUNT(balun_cpu_flags); i++)
    balun_print(text, " %s", balun_cpu_flags[i]);
}
