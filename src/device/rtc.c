#include "device/rtc.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/library.h"

bool balun_rtc_find(void *library, const char *prefix, const char *code_word, balun_rtc *rtc) {
  const struct {
    void *slot;
    const char *verb, *noun, *ending;
  } functions[] = {
      {&rtc->version, "Version", "", ""},
      {&rtc->create, "Create", "Program", ""},
      {&rtc->destroy, "Destroy", "Program", ""},
      {&rtc->compile, "Compile", "Program", ""},
      {&rtc->get_log_size, "Get", "ProgramLog", "Size"},
      {&rtc->get_log, "Get", "ProgramLog", ""},
      {&rtc->get_code_size, "Get", code_word, "Size"},
      {&rtc->get_code, "Get", code_word, ""},
  };

  const char *missing = NULL;
  char name[64];
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    snprintf(name, sizeof name, "%s%s%s%s", prefix, functions[i].verb, functions[i].noun,
             functions[i].ending);
    balun_find_function(library, name, functions[i].slot, &missing);
  }
  return !missing;
}

// Copies out the log or the code, with a zero byte after it. The data is NULL if there is none.
static balun_blob fetch(void *program, int (*get_size)(void *, size_t *),
                        int (*get)(void *, char *)) {
  size_t size_bytes = 0;
  if (get_size(program, &size_bytes) != 0 || size_bytes == 0)
    return (balun_blob){0};

  char *data = calloc(size_bytes + 1, 1);
  if (data && get(program, data) == 0)
    return (balun_blob){data, size_bytes};
  free(data);
  return (balun_blob){0};
}

static balun_status compile(const balun_rtc *rtc, const char *const *options, const char *target,
                            const balun_source *source, void **code, size_t *code_bytes,
                            balun_error *err) {
  void *program;
  if (rtc->create(&program, source->text, source->name, 0, NULL, NULL) != 0)
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory in %s", rtc->title);

  int n_options = 0;
  while (options[n_options])
    n_options++;

  balun_blob built = {0};
  if (rtc->compile(program, n_options, options) == 0)
    built = fetch(program, rtc->get_code_size, rtc->get_code);
  if (!built.data) {
    balun_blob log = fetch(program, rtc->get_log_size, rtc->get_log);
    balun_fail(err, BALUN_FAILED, "%s could not build kernel %s for %s:\n%s", rtc->title,
               source->name, target, log.data ? log.data : "it gave no reason");
    free(log.data);
  }
  rtc->destroy(&program);

  *code = built.data;
  *code_bytes = built.size_bytes;
  return built.data ? BALUN_OK : BALUN_FAILED;
}

// The compiler has locks of its own.
balun_status balun_rtc_compile(const balun_rtc *rtc, const char *const *options, const char *target,
                               const balun_source *source, void **code, size_t *code_bytes,
                               balun_error *err) {
  balun_hold_forks();
  balun_status status = compile(rtc, options, target, source, code, code_bytes, err);
  balun_allow_forks();
  return status;
}
