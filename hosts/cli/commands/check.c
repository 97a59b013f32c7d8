// `balun check`: runs StableHLO's self-checking test files as compiled code, and counts verdicts.
//
// Worker processes take files from a board in shared memory, so code that crashes fails only its
// own file. A worker also retires after a failure, since a GPU stays unusable after a fault.
#include <errno.h>
#include <fts.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "commands/commands.h"

typedef struct paths {
  int count;
  char **items;
} paths;

typedef struct outcome {
  pid_t worker; // that is busy with the file, or 0
  int passed, strictly, skipped, failed;
  balun_error first_failure;
} outcome;

typedef struct board {
  atomic_int next_file;
  atomic_bool is_abandoned;
  balun_error why_abandoned;
  outcome outcomes[];
} board;

// ---- Finding files

static int by_name(const FTSENT **a, const FTSENT **b) {
  return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool is_test_file(const FTSENT *entry) {
  const char *suffix = strrchr(entry->fts_name, '.');
  return entry->fts_info != FTS_D && entry->fts_info != FTS_DP &&
         (entry->fts_level == FTS_ROOTLEVEL || (suffix && strcasecmp(suffix, ".mlir") == 0));
}

static balun_status add_path(paths *files, const char *path, balun_error *err) {
  char **items = reallocarray(files->items, (size_t)files->count + 1, sizeof *items);
  if (items)
    files->items = items;
  if (!items || !(items[files->count] = strdup(path)))
    return balun_cli_no_memory(err);
  files->count++;
  return BALUN_OK;
}

// Adds the file itself, or each .mlir file below a folder.
static balun_status find_files(char *root, paths *files, balun_error *err) {
  FTS *tree = fts_open((char *[]){root, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
  if (!tree)
    return balun_cli_fail_on(root, err);

  balun_status status = BALUN_OK;
  for (const FTSENT *entry; status == BALUN_OK && (entry = fts_read(tree));) {
    if (entry->fts_info == FTS_NS || entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
      status = balun_cli_fail(err, BALUN_IO, "%s: %s", entry->fts_path, strerror(entry->fts_errno));
    else if (is_test_file(entry))
      status = add_path(files, entry->fts_path, err);
  }
  fts_close(tree);
  return status;
}

// ---- Workers

typedef struct scribe {
  const balun_options *options;
  outcome *outcome;
} scribe;

static void record(balun_verdict verdict, const char *why, void *user) {
  const scribe *s = user;
  outcome *o = s->outcome;
  bool passed =
      verdict == BALUN_VERDICT_STRICT || (verdict == BALUN_VERDICT_CLOSE && !s->options->strict);
  o->strictly += verdict == BALUN_VERDICT_STRICT;
  if (passed) {
    o->passed++;
    return;
  }

  if (verdict == BALUN_VERDICT_SKIPPED)
    o->skipped++;
  else if (!o->failed++)
    balun_cli_fail(&o->first_failure, BALUN_FAILED, "%s", why);
  if (!s->options->json) {
    printf("%s %s\n", verdict == BALUN_VERDICT_SKIPPED ? "SKIP" : "FAIL", why);
    fflush(stdout);
  }
}

static void check_file(const char *path, balun_device *device, scribe *s) {
  balun_error err;
  balun_cli_contents file;
  if (balun_cli_read_text(path, BALUN_MOST_PROGRAM_BYTES, &file, &err) == BALUN_OK)
    balun_stablehlo_check(file.data, file.size_bytes, path, device, record, s);
  else
    record(BALUN_VERDICT_FAILED, err.message, s);
  free(file.data);
}

static void abandon(board *b, const balun_error *why) {
  if (!atomic_exchange(&b->is_abandoned, true))
    b->why_abandoned = *why;
}

static void work(const balun_options *options, const paths *files, board *b) {
  balun_error err;
  balun_device *device;
  if (balun_device_open(options->device, &device, &err) != BALUN_OK) {
    abandon(b, &err);
    return;
  }

  for (int i; (i = atomic_fetch_add(&b->next_file, 1)) < files->count;) {
    outcome *o = &b->outcomes[i];
    o->worker = getpid();
    check_file(files->items[i], device, &(scribe){options, o});
    o->worker = 0;
    if (o->failed)
      return;
  }
}

static void await_worker(const balun_options *options, const paths *files, board *b) {
  int status = 0;
  pid_t worker = wait(&status);
  if (status == 0)
    return;

  balun_error why;
  const char *cause = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "its process gave up";
  for (int i = 0; i < files->count; i++)
    if (b->outcomes[i].worker == worker) {
      b->outcomes[i].worker = 0;
      balun_cli_fail(&why, BALUN_FAILED, "%s: %s", files->items[i], cause);
      record(BALUN_VERDICT_FAILED, why.message, &(scribe){options, &b->outcomes[i]});
      return;
    }
  balun_cli_fail(&why, BALUN_FAILED, "a worker ended between files: %s", cause);
  abandon(b, &why);
}

static void run_workers(const balun_options *options, const paths *files, board *b) {
  for (int running = 0;;) {
    if (running < options->jobs && b->next_file < files->count && !b->is_abandoned) {
      pid_t worker = fork();
      if (worker == 0) {
        work(options, files, b);
        _exit(EXIT_SUCCESS);
      }
      if (worker > 0)
        running++;
      else
        abandon(b, &(balun_error){BALUN_FAILED, "cannot start another process"});
    } else if (running--) {
      await_worker(options, files, b);
    } else {
      return;
    }
  }
}

// ---- The report

static balun_status report(const balun_options *options, const paths *files, const board *b,
                           balun_error *err) {
  outcome total = {0};
  json_t *failures = json_array();
  for (int i = 0; i < files->count; i++) {
    const outcome *o = &b->outcomes[i];
    total.passed += o->passed;
    total.strictly += o->strictly;
    total.skipped += o->skipped;
    total.failed += o->failed;
    if (o->failed)
      json_array_append_new(failures,
                            json_pack("{s:o, s:o}", "file", balun_cli_json_text(files->items[i]),
                                      "message", balun_cli_json_text(o->first_failure.message)));
  }

  if (options->json) {
    BALUN_TRY(balun_cli_print_json(json_pack("{s:i, s:i, s:i, s:i, s:o}", "passed", total.passed,
                                             "failed", total.failed, "strictly", total.strictly,
                                             "skipped", total.skipped, "failures", failures),
                                   err));
  } else {
    json_decref(failures);
    printf("%d within the files' own tolerance, %d skipped\n", total.strictly, total.skipped);
    printf("%d passed, %d failed\n", total.passed, total.failed);
  }
  if (total.failed)
    return balun_cli_fail(err, BALUN_FAILED, "%s", ""); // the report has said it
  return total.passed ? BALUN_OK : balun_cli_fail(err, BALUN_FAILED, "found nothing to check");
}

static balun_status check_files(const balun_options *options, const paths *files,
                                balun_error *err) {
  size_t size_bytes = sizeof(board) + (size_t)files->count * sizeof(outcome);
  board *b = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (b == MAP_FAILED)
    return balun_cli_no_memory(err);

  run_workers(options, files, b);
  *err = b->why_abandoned;
  balun_status status = b->is_abandoned ? err->status : report(options, files, b, err);
  munmap(b, size_bytes);
  return status;
}

balun_status balun_check_command(const balun_options *options, balun_engine *engine,
                                 balun_error *err) {
  (void)engine;
  paths files = {0};
  balun_status status = BALUN_OK;
  for (int i = 0; status == BALUN_OK && i < options->n_inputs; i++)
    status = find_files(options->inputs[i], &files, err);
  if (status == BALUN_OK)
    status = check_files(options, &files, err);

  for (int i = 0; i < files.count; i++)
    free(files.items[i]);
  free(files.items);
  return status;
}
