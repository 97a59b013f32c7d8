// Turns a tape into text and back. Each step that is read is checked as if a builder had added it.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/tape.h"

void balun_tape_print(balun_text *text, const balun_tape *t) {
  BALUN_EACH (step, t->steps) {
    balun_print(text, "%s %s %" PRId64, balun_tape_step_name(step), balun_dtype_name(step->dtype),
                step->number);
    for (int i = 0; i < step->n_in; i++)
      balun_print(text, " %d", step->in[i]);
    balun_print(text, "\n");
  }
}

static bool accept_word(const char **at, const char *word) {
  if (**at != *word) // most are not, and a decoder's tape has thousands of steps
    return false;
  size_t length = strlen(word);
  bool found = strncmp(*at, word, length) == 0 && (*at)[length] == ' ';
  *at += found ? length + 1 : 0;
  return found;
}

static bool accept_number(const char **at, int64_t *number) {
  char *end;
  *number = strtoll(*at, &end, 10);
  bool found = end != *at;
  *at = end;
  return found;
}

static bool accept_step(const char **at, balun_tape_step *step) {
  while (step->kind < BALUN_TAPE_COMPUTE && !accept_word(at, balun_tape_step_name(step)))
    step->kind++;
  while (step->kind == BALUN_TAPE_COMPUTE && !accept_word(at, balun_ops[step->op].name))
    if (!balun_op_is_elementwise(++step->op))
      return false;
  while (!accept_word(at, balun_dtype_name(step->dtype)))
    if (++step->dtype == BALUN_DTYPE_COUNT)
      return false;

  bool found = accept_number(at, &step->number);
  for (int64_t ref; found && **at == ' ' && step->n_in < BALUN_COUNT(step->in);) {
    found = accept_number(at, &ref) && ref >= 0 && ref < BALUN_MAX_TAPE_STEPS;
    step->in[step->n_in++] = (balun_ref)ref;
  }
  return found && *(*at)++ == '\n';
}

balun_tape balun_tape_parse(balun_arena *arena, const char *name, const char *text) {
  balun_tape t = balun_tape_start(arena, name);
  while (*text) {
    balun_tape_step step = {0};
    if (!accept_step(&text, &step))
      balun_throw(arena, BALUN_INVALID, "%s: step %d of its kernel cannot be read", name,
                  t.steps.count);
    balun_tape_add(&t, step);
  }
  return t;
}
