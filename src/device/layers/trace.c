// Switching the layers on, and the one that traces calls.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/once.h"
#include "base/settings.h"
#include "device/layers/layers.h"

bool balun_tracing, balun_validating;

static int64_t start_ns;

static bool is_word(const char *text, size_t length, const char *word) {
  return length == strlen(word) && strncasecmp(text, word, length) == 0;
}

static balun_status read_layers(balun_error *err) {
  const char *text = balun_read_settings().layers, *separators = ",;: ";
  while (text && *(text += strspn(text, separators))) {
    size_t length = strcspn(text, separators);
    if (is_word(text, length, "trace"))
      balun_tracing = true;
    else if (is_word(text, length, "validate"))
      balun_validating = true;
    else
      return balun_fail(err, BALUN_INVALID,
                        "BALUN_LAYERS has '%.*s': expected validate, trace or both", (int)length,
                        text);
    text += length;
  }

  start_ns = balun_now_ns();
  if (balun_validating)
    atexit(balun_report_leaks);
  return BALUN_OK;
}

balun_status balun_start_layers(balun_error *err) {
  static balun_once once = {.start = read_layers};
  return balun_call_once(&once, err);
}

static void start_line(void) {
  flockfile(stderr);
  fprintf(stderr, "balun trace %12.1f us  thread %d  ", balun_us_since(start_ns), gettid());
}

static void end_line(void) {
  fputc('\n', stderr);
  funlockfile(stderr);
}

void balun_print_trace(const char *format, ...) {
  va_list args;
  va_start(args, format);
  start_line();
  vfprintf(stderr, format, args);
  end_line();
  va_end(args);
}

void balun_trace_call(const char *verb, const void *on, const balun_kernel_call *call) {
  start_line();
  fprintf(stderr, "%s %p: executable %p, %" PRId64 " groups of %d lanes, %zu local bytes", verb, on,
          (void *)call->executable, call->groups, call->lanes, call->local_bytes);
  for (int i = 0; i < call->n_pointers; i++)
    fprintf(stderr, ", %p", call->pointers[i]);
  for (int i = 0; i < call->n_scalars; i++)
    fprintf(stderr, ", %" PRId32, call->scalars[i]);
  end_line();
}
