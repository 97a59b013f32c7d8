// Scheduling and compiling candidates. These are two steps because most of the tuner's strategies
// give a program that it has seen, and finding that out costs far less than compiling it.
#include "engine/candidate.h"

#include <string.h>

#include "base/threads.h"
#include "engine/cuda_op.h"
#include "graph/portable/serialize.h"

static void append_digest(balun_text *text, const void *data, size_t size_bytes) {
  balun_digest digest = balun_digest_of(data, size_bytes);
  balun_append(text, &digest, sizeof digest);
}

// Explanations and estimates are left out: they change with a knob even where the code does not.
static void take_digest(balun_candidate *c) {
  balun_text text = {.arena = &c->copy->arena};
  append_digest(&text, c->program.constants, (size_t)c->program.constant_bytes);
  append_digest(&text, c->program.repeats, (size_t)c->program.n_repeats * sizeof(balun_repeat));

  for (int i = 0; i < c->program.n_launches; i++) {
    const balun_launch *launch = &c->program.launches[i];
    append_digest(&text, launch->source, strlen(launch->source));
    balun_print(&text, "%lld %d", (long long)launch->groups, launch->lanes);
    for (int k = 0; k < launch->n_arguments; k++)
      balun_print(&text, " %d:%lld", launch->arguments[k].kind, (long long)launch->arguments[k].at);
  }
  c->digest = balun_digest_of(text.data, text.length);
}

static balun_status finish_program(balun_candidate *c) {
  BALUN_CATCH(&c->copy->arena, balun_pass_on(&c->copy->arena, &c->fault));
  balun_translate_cuda_ops(&c->copy->arena, &c->device->target, &c->program);
  take_digest(c);
  return BALUN_OK;
}

static void *schedule(void *user) {
  balun_candidate *c = user;
  if (balun_graph_deserialize(c->graph.data, c->graph.size_bytes, &c->copy, &c->fault) ==
          BALUN_OK &&
      balun_schedule(c->copy, &c->device->target, &c->strategy, &c->program, &c->fault) == BALUN_OK)
    finish_program(c);
  return NULL;
}

static void drop_program(balun_candidate *c) {
  balun_graph_destroy(c->copy);
  c->copy = NULL;
}

static void *compile(void *user) {
  balun_candidate *c = user;
  if (c->fault.status == BALUN_OK)
    balun_engine_build(c->graph, &c->program, c->device, &c->engine, &c->fault);
  drop_program(c);
  return NULL;
}

typedef struct batch {
  balun_candidate **candidates;
  void *(*step)(void *candidate);
} batch;

// The scheduler recurses along chains of nodes, and our caller's stack may be small.
static void take_step(void *user, int number) {
  enum { COMPILER_STACK_BYTES = 64 << 20 };
  const batch *b = user;
  balun_candidate *c = b->candidates[number];
  balun_call_with_stack(COMPILER_STACK_BYTES, b->step, c, &c->fault);
}

void balun_candidates_schedule(balun_candidate **candidates, int count) {
  balun_in_parallel(count, take_step, &(batch){candidates, schedule});
}

void balun_candidates_compile(balun_candidate **candidates, int count) {
  balun_in_parallel(count, take_step, &(batch){candidates, compile});
}

void balun_candidate_drop(balun_candidate *candidate) {
  drop_program(candidate);
  balun_engine_destroy(candidate->engine);
  candidate->engine = NULL;
}

balun_status balun_candidate_build(balun_candidate *candidate, balun_error *err) {
  balun_candidates_schedule(&candidate, 1);
  balun_candidates_compile(&candidate, 1);
  if (candidate->fault.status == BALUN_OK)
    return BALUN_OK;
  balun_candidate_drop(candidate);
  return balun_fail(err, candidate->fault.status, "%s", candidate->fault.message);
}
