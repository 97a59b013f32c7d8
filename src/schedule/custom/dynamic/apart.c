// A long parallel block as a function of its own, for a CPU. A C compiler's time grows faster than
// the length of a function, and a profiler can then tell the blocks apart.
//
// The function declares the buffers that it reaches, takes the uniform values from before it as
// parameters, and gives its reductions back through pointers.
#include "schedule/custom/dynamic/printer.h"

enum { LEAST_STEPS = 32 };

typedef balun_tape_printer printer;

bool balun_is_better_apart(const printer *p, balun_ref block) {
  return p->has_vectors && p->steps[block].end - block >= LEAST_STEPS;
}

// For each step up to the block's end, whether the block makes it or takes it.
static const bool *find_used(const printer *p, balun_ref block) {
  int end = p->steps[block].end;
  bool *is_used = BALUN_NEW(p->k->arena, bool, end);
  for (int at = block; at < end; at++) {
    const balun_tape_step *step = &p->steps[at];
    is_used[at] = true;
    for (int i = 0; i < step->n_in; i++)
      is_used[step->in[i]] = true;
    if (step->kind == BALUN_TAPE_LOAD_RING || step->kind == BALUN_TAPE_STORE_RING)
      is_used[p->steps[step->in[0]].in[0]] = true;
  }
  return is_used;
}

static bool is_variable(const printer *p, balun_ref at) {
  balun_tape_kind kind = p->steps[at].kind;
  return !p->of[at].buffer && kind != BALUN_TAPE_LITERAL && kind != BALUN_TAPE_GRID;
}

void balun_print_apart(printer *p, balun_ref block, void (*print)(printer *p, balun_ref block)) {
  const bool *is_used = find_used(p, block);
  int end = p->steps[block].end;
  balun_text parameters = {.arena = p->k->arena}, arguments = parameters;
  balun_print(&parameters, "block%d, index i1", block);
  balun_print(&arguments, "block%d, i1", block);

  for (int at = 0; at < end; at++) {
    const char *type = balun_type_names[p->steps[at].dtype];
    if (at < block && is_used[at] && is_variable(p, at)) {
      balun_print(&parameters, ", const %s_t v%d", type, at);
      balun_print(&arguments, ", v%d", at);
    } else if (at > block && p->steps[at].kind == BALUN_TAPE_REDUCE) {
      BALUN_LINE(p, "%s_t v%d;", type, at);
      balun_print(&parameters, ", %s_t *total%d", type, at);
      balun_print(&arguments, ", &v%d", at);
    }
  }
  BALUN_LINE(p, "call(%s);", arguments.data);

  printer inner = *p;
  inner.text = p->functions;
  inner.indent = 1;
  balun_print(&inner.text, "APART(%s) {\n", parameters.data);
  for (int at = 0; at < end; at++)
    if (is_used[at] && p->of[at].buffer)
      balun_print_buffer(&inner, at);
  print(&inner, block);

  for (int at = block; at < end; at++)
    if (p->steps[at].kind == BALUN_TAPE_REDUCE)
      BALUN_LINE(&inner, "*total%d = v%d;", at, at);
  balun_print(&inner.text, "}\n\n");
  p->functions = inner.text;
}
