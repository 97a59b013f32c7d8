// Checking and unrolling a program's repeats. Each launch first learns which repeats are around it,
// which shows up any that cross or are out of order. The back ends see only the unrolled sequence.
#include "engine/unroll.h"

// The repeats around a launch, the outermost first.
typedef struct nest {
  int depth;
  const balun_repeat *around[BALUN_MAX_REPEAT_DEPTH];
} nest;

typedef struct unroller {
  balun_arena *arena;
  nest *nests; // of each launch
  int n_repeated;
  balun_dispatch_list dispatches;
} unroller;

static const balun_repeat *innermost(const nest *n) {
  return n->depth ? n->around[n->depth - 1] : NULL;
}

static void require(const unroller *u, bool condition, int number, const char *otherwise) {
  if (!condition)
    balun_throw(u->arena, BALUN_INVALID, "repeat %d of the program %s", number, otherwise);
}

static void enclose(unroller *u, const balun_program *program, int number) {
  const balun_repeat *repeat = &program->repeats[number];
  require(u, repeat->first < repeat->end && repeat->steps > 0, number, "is empty");
  require(u, repeat->first >= 0 && repeat->end <= program->n_launches, number,
          "refers to a kernel that is not there");

  const balun_repeat *outer = innermost(&u->nests[repeat->first]);
  for (nest *n = u->nests + repeat->first; n < u->nests + repeat->end; n++) {
    require(u, innermost(n) == outer, number, "is neither inside nor apart from an earlier one");
    require(u, n->depth < BALUN_MAX_REPEAT_DEPTH, number, "is nested too deeply");
    n->around[n->depth++] = repeat;
  }
}

static void add_dispatch(unroller *u, balun_dispatch dispatch) {
  if (dispatch.depth > 0 && ++u->n_repeated > BALUN_MAX_REPEATED_LAUNCHES)
    balun_throw(u->arena, BALUN_INVALID, "the program repeats more than %d launches",
                BALUN_MAX_REPEATED_LAUNCHES);
  BALUN_PUSH(u->arena, u->dispatches, dispatch);
}

// One pass from launch `at.launch` to `end` - 1, at the steps that `at` has.
static void unroll(unroller *u, balun_dispatch at, int end) {
  while (at.launch < end) {
    const nest *n = &u->nests[at.launch];
    if (n->depth == at.depth) {
      add_dispatch(u, at);
      at.launch++;
      continue;
    }

    const balun_repeat *repeat = n->around[at.depth];
    balun_dispatch inside = at;
    inside.depth++;
    for (int step = 0; step < repeat->steps; step++) {
      inside.steps[at.depth] = step;
      unroll(u, inside, repeat->end);
    }
    at.launch = repeat->end;
  }
}

balun_dispatch_list balun_unroll_repeats(balun_arena *arena, const balun_program *program) {
  unroller u = {.arena = arena, .nests = BALUN_NEW(arena, nest, program->n_launches)};
  for (int i = 0; i < program->n_repeats; i++)
    enclose(&u, program, i);

  unroll(&u, (balun_dispatch){0}, program->n_launches);
  return u.dispatches;
}
