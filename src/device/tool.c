#include "device/tool.h"

#include <assert.h>
#include <errno.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/interim.h"
#include "base/numbers.h"
#include "base/settings.h"

enum {
  LOG_BYTES = 800, // what a message has room for
  MOST_WORDS = 32,
  LOW_SPACE_BYTES = 64 << 20,
};

// The tool's input and its messages are files in memory, which a full disk cannot cut short.
typedef struct run {
  const balun_tool *tool;
  const char *job;
  int input, log;
  off_t log_start; // of this try's messages
  balun_interim folder;
  char output[PATH_MAX + 32];
} run;

// ---- Starting

// From malloc: ours, with `setting` in place of any TMPDIR.
static char **environment_with(char *setting) {
  size_t count = 0;
  while (environ && environ[count])
    count++;

  char **all = calloc(count + 2, sizeof *all), **end = all;
  for (size_t i = 0; all && i < count; i++)
    if (strncmp(environ[i], "TMPDIR=", strlen("TMPDIR=")) != 0)
      *end++ = environ[i];
  if (all)
    *end = setting;
  return all;
}

// Returns 0 or an errno.
static int start(const run *r, pid_t *child) {
  const char *words[MOST_WORDS] = {0};
  int count = 0;
  for (; r->tool->words[count]; count++)
    words[count] = r->tool->words[count];
  assert(count + 3 <= MOST_WORDS);
  words[count] = "-o";
  words[count + 1] = r->output;

  // Its own temporary files go where they will be removed.
  char setting[PATH_MAX + 8];
  snprintf(setting, sizeof setting, "TMPDIR=%s", r->folder.path);
  char **environment = environment_with(setting);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  int cause = ENOMEM;
  if (environment && !posix_spawn_file_actions_adddup2(&files, r->input, STDIN_FILENO) &&
      !posix_spawn_file_actions_adddup2(&files, r->log, STDOUT_FILENO) &&
      !posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO))
    cause = posix_spawnp(child, words[0], &files, NULL, (char *const *)words, environment);

  posix_spawn_file_actions_destroy(&files);
  free((void *)environment);
  return cause;
}

// ---- One try

static bool is_short_of_room(const run *r, const char *log) {
  struct statvfs disk;
  return strstr(log, strerror(ENOSPC)) || strstr(log, strerror(EDQUOT)) ||
         (fstatvfs(r->folder.file, &disk) == 0 && disk.f_bavail * disk.f_frsize < LOW_SPACE_BYTES);
}

static balun_status report_failure(const run *r, int ending, bool *blames_folder,
                                   balun_error *err) {
  char log[LOG_BYTES + 1] = {0};
  const char *reason = pread(r->log, log, LOG_BYTES, r->log_start) > 0 ? log
                       : WIFSIGNALED(ending)                           ? strsignal(WTERMSIG(ending))
                                                                       : "it gave no reason";
  *blames_folder = is_short_of_room(r, log);
  return balun_fail(err, BALUN_FAILED, "%s '%s' could not build %s:\n%s", r->tool->title,
                    r->tool->words[0], r->job, reason);
}

static balun_status run_to_end(const run *r, balun_blob *output, bool *blames_folder,
                               balun_error *err) {
  pid_t child;
  int cause = start(r, &child);
  if (cause == ENOMEM || cause == EAGAIN)
    return balun_fail(err, BALUN_NO_MEMORY, "cannot start %s: %s", r->tool->title, strerror(cause));

  // A host that reaps its own children leaves us no exit status, and then the output decides.
  int ending = 0;
  if (!cause)
    TEMP_FAILURE_RETRY(waitpid(child, &ending, 0));

  // Under an emulator, posix_spawn tells of a missing program only through this silent exit.
  if (ending == W_EXITCODE(127, 0) && lseek(r->log, 0, SEEK_END) == r->log_start)
    cause = ENOENT;
  if (cause)
    return balun_fail(err, BALUN_UNAVAILABLE, "cannot run %s '%s': %s. %s", r->tool->title,
                      r->tool->words[0], strerror(cause), r->tool->advice);

  if (ending != 0 || access(r->output, F_OK) != 0)
    return report_failure(r, ending, blames_folder, err);
  return balun_file_read(AT_FDCWD, r->output, SIZE_MAX, output, err);
}

static balun_status run_in(run *r, const char *temp_dir, balun_blob *output, bool *blames_folder,
                           balun_error *err) {
  char stem[PATH_MAX];
  snprintf(stem, sizeof stem, "%s/compiler-%u", temp_dir, (unsigned)geteuid());
  int cause = balun_interim_create(AT_FDCWD, stem, S_IFDIR | 0700, &r->folder);
  if (!cause &&
      !balun_interim_is_own(&r->folder)) { // others know the name, and we run what is there
    balun_interim_remove(&r->folder);
    cause = EPERM;
  }
  *blames_folder = cause != 0;
  if (cause)
    return balun_fail(err, BALUN_IO, "cannot make a temporary folder in %s (TMPDIR): %s", temp_dir,
                      strerror(cause));

  // The tool of a process that was killed may still write to a folder of this name.
  snprintf(r->output, sizeof r->output, "%s/%x-%llx", r->folder.path, (unsigned)getpid(),
           (unsigned long long)balun_now_ns());
  lseek(r->input, 0, SEEK_SET);
  r->log_start = lseek(r->log, 0, SEEK_END);
  balun_status status = run_to_end(r, output, blames_folder, err);
  balun_interim_remove(&r->folder);
  return status;
}

// If no folder serves, the fault is told of the first.
static balun_status run_anywhere(run *r, balun_blob *output, balun_error *err) {
  const char *const temp_dirs[] = {balun_read_settings().temp_dir, "/dev/shm", "/var/tmp", "/tmp"};
  balun_error first, later;
  bool blames_folder = true;
  balun_status status = BALUN_FAILED;
  for (int i = 0; status != BALUN_OK && blames_folder && i < BALUN_COUNT(temp_dirs); i++) {
    status = run_in(r, temp_dirs[i], output, &blames_folder, i ? &later : &first);
    if (status != BALUN_OK && i && !blames_folder)
      first = later;
  }
  return status == BALUN_OK ? BALUN_OK : balun_fail(err, first.status, "%s", first.message);
}

balun_status balun_run_tool(const balun_tool *tool, const char *job, balun_blob input,
                            balun_blob *output, balun_error *err) {
  run r = {tool, job, .input = memfd_create("balun-source", MFD_CLOEXEC), .log = -1};
  if (r.input >= 0 && balun_write_all(r.input, input.data, input.size_bytes) == 0)
    r.log = memfd_create("balun-log", MFD_CLOEXEC);

  balun_status status = r.log >= 0 ? run_anywhere(&r, output, err)
                                   : balun_fail(err, BALUN_NO_MEMORY, "cannot hand %s to %s: %s",
                                                job, tool->title, strerror(errno));
  if (r.input >= 0)
    close(r.input);
  if (r.log >= 0)
    close(r.log);
  return status;
}
