// Running a module of the `balun` package that belongs with this program. A wheel puts the program
// beside its environment's interpreter. A checkout has it in build/, with the package in
// build/python and the environment in .venv.
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/process.h"
#include "nr/nr.h"

typedef struct path {
  char text[PATH_MAX];
} path;

static void put_first_on_path(const char *folder) {
  const char *rest = getenv("PYTHONPATH");
  char *joined;
  if (asprintf(&joined, "%s%s%s", folder, rest && *rest ? ":" : "", rest ? rest : "") < 0)
    return;
  setenv("PYTHONPATH", joined, 1);
  free(joined);
}

static path find_interpreter(void) {
  path found;
  bool in_checkout = balun_cli_find_nearby("python/balun", found.text);
  if (in_checkout)
    put_first_on_path(dirname(found.text));

  const char *chosen = getenv("BALUN_PYTHON");
  if (chosen && *chosen)
    snprintf(found.text, sizeof found.text, "%s", chosen);
  else if (!balun_cli_find_nearby(in_checkout ? "../.venv/bin/python3" : "python3", found.text))
    found = (path){"python3"};
  return found;
}

static int count_words(const char *const *words) {
  int count = 0;
  while (words[count])
    count++;
  return count;
}

enum { LEADING_WORDS = 3 };

// -P keeps the current folder off the module path.
static void spell_out(const path *python, const char *const *words, const char **argv) {
  argv[0] = python->text;
  argv[1] = "-P";
  argv[2] = "-m";
  for (int i = 0; i <= count_words(words); i++)
    argv[LEADING_WORDS + i] = words[i];
}

static balun_status cannot_start(const path *python, int cause, balun_error *err) {
  return balun_cli_fail(err, BALUN_UNAVAILABLE,
                        "cannot run %s: %s. This needs a Python with balun and JAX, which "
                        "BALUN_PYTHON can name",
                        python->text, strerror(cause));
}

balun_status balun_cli_become_python(const char *const *words, balun_error *err) {
  path python = find_interpreter();
  const char *argv[LEADING_WORDS + count_words(words) + 1];
  spell_out(&python, words, argv);
  execvp(python.text, (char **)argv);
  return cannot_start(&python, errno, err);
}

// Gives an error number.
static int spawn(const char **argv, int output, pid_t *child) {
  posix_spawn_file_actions_t actions;
  int cause = posix_spawn_file_actions_init(&actions);
  if (cause)
    return cause;
  cause = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (!cause)
    cause = posix_spawnp(child, argv[0], &actions, NULL, (char **)argv, environ);
  posix_spawn_file_actions_destroy(&actions);
  return cause;
}

static balun_status capture_output(const char *const *words, balun_cli_contents *out,
                                   balun_error *err) {
  path python = find_interpreter();
  const char *argv[LEADING_WORDS + count_words(words) + 1];
  spell_out(&python, words, argv);

  int ends[2];
  pid_t child = 0;
  if (pipe2(ends, O_CLOEXEC) != 0)
    return cannot_start(&python, errno, err);
  int cause = spawn(argv, ends[1], &child);
  close(ends[1]);

  char source[32];
  snprintf(source, sizeof source, "/proc/self/fd/%d", ends[0]);
  balun_status status = cause ? cannot_start(&python, cause, err)
                              : balun_cli_read_text(source, BALUN_MOST_PROGRAM_BYTES, out, err);
  out->path = words[0];
  close(ends[0]);

  int ending = 0;
  if (!cause && (waitpid(child, &ending, 0) < 0 || ending != 0))
    return balun_cli_fail(err, BALUN_FAILED, "%s -m %s failed", python.text, words[0]);
  return status;
}

// ---- Built-in programs

balun_status balun_cli_trace(const balun_cli_built_in *program, balun_cli_contents *out,
                             balun_error *err) {
  *out = (balun_cli_contents){0};
  json_t *arguments = json_array();
  if (program->text)
    json_array_append_new(arguments, balun_cli_json_text(program->text));
  for (int i = 0; i < program->n_numbers; i++) {
    double x = program->numbers[i];
    json_array_append_new(arguments,
                          x == (json_int_t)x ? json_integer((json_int_t)x) : json_real(x));
  }

  bool is_whole = (int)json_array_size(arguments) == (program->text != NULL) + program->n_numbers;
  char *list = is_whole ? json_dumps(arguments, 0) : NULL;
  json_decref(arguments);
  if (!list)
    return balun_cli_no_memory(err);

  const char *words[] = {"balun.nr._print_module", program->kind, list, NULL};
  balun_status status = capture_output(words, out, err);
  free(list);
  return status;
}

balun_status balun_cli_trace_graph(const balun_cli_built_in *program, const char *name,
                                   balun_graph **out, balun_error *err) {
  balun_cli_contents text;
  balun_status status = balun_cli_trace(program, &text, err);
  if (status == BALUN_OK)
    status = balun_stablehlo_read(text.data, text.size_bytes, name, out, err);
  free(text.data);
  return status;
}
