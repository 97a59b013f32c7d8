// The blocks of a dynamic tape, and the waits between them.
//
// Threads meet at a barrier after each parallel block that touches memory which they share. They
// wait for the previous kernel as late as they can: what needs only inputs and constants runs
// first.
#include "base/embed.h"
#include "base/numbers.h"
#include "schedule/custom/dynamic/printer.h"

BALUN_EMBED(balun_prelude_tape_threads, "schedule/custom/prelude/threads.inc");
BALUN_EMBED(balun_prelude_tape_vectors, "schedule/custom/prelude/vectors.inc");

enum { RING_HEAD_WORDS = 4 }; // as in vectors.inc

typedef balun_tape_printer printer;
typedef balun_phrase phrase;

static void print_steps(printer *p, int first, int end);

static bool is_of(const printer *p, int step, balun_tape_kind kind, int block) {
  return p->steps[step].kind == kind && p->steps[step].block == block;
}

static void close_brace(printer *p) {
  p->indent--;
  BALUN_LINE(p, "}");
}

static const char *print_count(printer *p, int block) {
  const balun_tape_step *step = &p->steps[block];
  phrase count = balun_phrase_literal(p, BALUN_I32, (balun_element){.integer = step->number});
  if (step->n_in)
    count = balun_phrase_apply(p, BALUN_OP_MIN, balun_phrase_of(p, step->in[0]), count);
  if (p->is_due)
    count.text = BALUN_WORDS(p, "%s ? %s : 0", p->is_due, count.text);
  BALUN_LINE(p, "const int count%d = %s;", block, count.text);
  return BALUN_WORDS(p, "count%d", block);
}

// ---- Waits

// The buffer that a step loads or stores, unless it is private or no kernel writes it.
static const balun_buffer *changing_buffer(const printer *p, int at) {
  balun_tape_kind kind = p->steps[at].kind;
  if (kind != BALUN_TAPE_LOAD && kind != BALUN_TAPE_STORE && kind != BALUN_TAPE_LOAD_RING &&
      kind != BALUN_TAPE_STORE_RING)
    return NULL;
  balun_ref memory = balun_tape_memory(p->steps, at);
  const balun_buffer *buffer = p->of[memory].buffer;
  return p->steps[memory].kind == BALUN_TAPE_PRIVATE || buffer->is_stable ? NULL : buffer;
}

static void await_previous_kernel(printer *p) {
  if (!p->has_waited && !p->has_vectors)
    BALUN_LINE(p, "await_previous_kernel();");
  p->has_waited = true;
}

// Before the steps from `first` to `end` - 1. Returns whether they touch what lanes store.
static bool prepare_accesses(printer *p, int first, int end) {
  bool shares = false;
  for (int at = first; at < end; at++) {
    const balun_buffer *buffer = changing_buffer(p, at);
    if (buffer && buffer->argument >= 0)
      await_previous_kernel(p);
    shares |= (buffer && buffer->is_written) || p->steps[at].kind == BALUN_TAPE_REDUCE;
  }
  return shares;
}

static void pay_barrier(printer *p) {
  if (p->owes_barrier && !p->has_vectors)
    BALUN_LINE(p, "barrier();");
  p->owes_barrier = false;
}

// ---- Reductions: each lane keeps a part, and they are combined after the block

static phrase part_of(const printer *p, int at) {
  return (phrase){BALUN_WORDS(p, "part%d", at), p->steps[at].dtype, p->has_vectors};
}

static balun_op combiner_of(const printer *p, int at) {
  return balun_tape_combiners[p->steps[at].number];
}

static phrase identity_of(const printer *p, int at) {
  balun_dtype dtype = p->steps[at].dtype;
  return balun_phrase_literal(p, dtype, balun_element_identity(combiner_of(p, at), dtype));
}

static void start_part(printer *p, int at) {
  BALUN_LINE(p, "%s part%d = %s;", balun_type_names[p->steps[at].dtype], at,
             balun_phrase_spread(p, identity_of(p, at)).text);
}

static void add_to_part(printer *p, int at) {
  phrase part = part_of(p, at);
  phrase next =
      balun_phrase_apply(p, combiner_of(p, at), part, balun_phrase_of(p, p->steps[at].in[0]));
  if (p->has_vectors)
    next = balun_phrase_select(p, (phrase){"lanes_of(active)", BALUN_BOOL, true}, next, part);
  BALUN_LINE(p, "%s = %s;", part.text, next.text);
}

static void share_part(printer *p, int at) {
  if (!p->has_vectors)
    BALUN_LINE(p, "share_part(%s, %s, part%d);", balun_ops[combiner_of(p, at)].name,
               p->of[at].buffer->name, at);
}

static void combine_parts(printer *p, int at) {
  phrase total = balun_phrase_of(p, at), part = total;
  part.text =
      BALUN_WORDS(p, "%s[part]", p->has_vectors ? part_of(p, at).text : p->of[at].buffer->name);
  BALUN_LINE(p, "%s %s = %s;", balun_phrase_type(p, total), total.text, identity_of(p, at).text);
  BALUN_LINE(p, "for (int part = 0; part < PARTS; part++) %s = %s;", total.text,
             balun_phrase_apply(p, combiner_of(p, at), total, part).text);
  p->owes_barrier = true;
}

static void each_reduction(printer *p, int block, void (*print)(printer *p, int at)) {
  for (int at = block; at < p->steps[block].end; at++)
    if (is_of(p, at, BALUN_TAPE_REDUCE, block))
      print(p, at);
}

// ---- Blocks

// A branch around a block that updates a private array in registers costs a copy of each. So if the
// block is one step for each thread, spare threads run it too, and only their stores are left out.
static bool is_better_unguarded(const printer *p, int block) {
  int loads = 0, stores = 0;
  for (int at = block + 1; at < p->steps[block].end; at++) {
    const balun_tape_step *step = &p->steps[at];
    if (step->kind == BALUN_TAPE_REDUCE || step->kind == BALUN_TAPE_LOOP)
      return false;
    bool is_access = step->kind == BALUN_TAPE_LOAD || step->kind == BALUN_TAPE_STORE;
    if (is_access && p->steps[step->in[0]].kind == BALUN_TAPE_PRIVATE &&
        p->of[step->in[1]].range.low == p->of[step->in[1]].range.high)
      ++*(step->kind == BALUN_TAPE_LOAD ? &loads : &stores);
  }
  return loads && stores && p->steps[block].number == p->k->lanes;
}

static void open_iterations(printer *p, int block, const char *count) {
  if (p->has_vectors) {
    BALUN_LINE(p, "each_vector(run%d, %s) {", block, count);
    BALUN_LINE(p, "  const i32 v%d = i0 + (int)run%d;", block, block);
    BALUN_LINE(p, "  const unsigned active = first_lanes(%s - run%d);", count, block);
    p->of[block].is_run = true;
  } else if (p->steps[block].number <= p->k->lanes) {
    p->is_unguarded = is_better_unguarded(p, block);
    BALUN_LINE(p, p->is_unguarded ? "{ const bool active = i0 < %s;" : "if (i0 < %s) {", count);
    BALUN_LINE(p, "  const i32 v%d = %s;", block, p->is_unguarded ? "i0" : "here(i0)");
  } else {
    BALUN_LINE(p, "%s", balun_dialects[p->k->target->dialect].rolled);
    BALUN_LINE(p, "for (i32 v%d = i0; v%d < %s; v%d += %d) {", block, block, count, block,
               p->k->lanes);
  }
  p->indent++;
}

static void print_parallel(printer *p, int block) {
  int end = p->steps[block].end;
  bool shares = prepare_accesses(p, block, end);
  pay_barrier(p);
  each_reduction(p, block, start_part);
  balun_print_ring_ends(p, block, false);

  open_iterations(p, block, print_count(p, block));
  p->is_parallel = true;
  print_steps(p, block + 1, end);
  p->is_parallel = p->is_unguarded = false;
  close_brace(p);

  balun_print_ring_ends(p, block, true);
  each_reduction(p, block, share_part);
  p->owes_barrier = shares;
  pay_barrier(p);
  each_reduction(p, block, combine_parts);
}

static void print_copy(printer *p, const char *qualifier, phrase name, balun_ref from) {
  phrase value = balun_phrase_of(p, from);
  BALUN_LINE(p, "%s%s %s = %s;", qualifier, balun_phrase_type(p, name), name.text,
             name.is_vector ? balun_phrase_spread(p, value).text : value.text);
}

// All next values are taken before any is assigned, since one may be another's present value.
static void end_step(printer *p, int loop) {
  int end = p->steps[loop].end;
  for (int at = loop; at < end; at++) {
    if (is_of(p, at, BALUN_TAPE_CARRY, loop)) {
      phrase next = balun_phrase_of(p, at);
      next.text = BALUN_WORDS(p, "next%d", at);
      print_copy(p, "const ", next, p->steps[at].next);
    }
  }
  for (int at = loop; at < end; at++)
    if (is_of(p, at, BALUN_TAPE_CARRY, loop))
      BALUN_LINE(p, "%sv%d = next%d;", p->is_due ? BALUN_WORDS(p, "if (%s) ", p->is_due) : "", at,
                 at);

  pay_barrier(p);
  for (int at = loop; at < end && p->steps[loop].number > 1; at++)
    if (is_of(p, at, BALUN_TAPE_UNTIL, loop))
      BALUN_LINE(p, "if (last%d) break;", at);
}

static void print_loop(printer *p, int loop) {
  const balun_tape_step *step = &p->steps[loop];
  pay_barrier(p);
  for (int at = loop; at < step->end; at++)
    if (is_of(p, at, BALUN_TAPE_CARRY, loop))
      print_copy(p, "", balun_phrase_of(p, at), p->steps[at].in[0]);

  const char *count = print_count(p, loop), *is_due = p->is_due;
  if (p->k->target->avoids_barriers_in_branches && !p->is_parallel) {
    BALUN_LINE(p, "for (int v%d = 0; v%d < 1 || (v%d < %s && %d); v%d++) {", loop, loop, loop,
               count, step->number > 1, loop);
    p->is_due = BALUN_WORDS(p, "%s > 0", count);
  } else if (step->number == 1) {
    BALUN_LINE(p, "if (%s > 0) {", count);
    BALUN_LINE(p, "  const int v%d = 0;", loop);
  } else {
    BALUN_LINE(p, "%s", balun_dialects[p->k->target->dialect].rolled);
    BALUN_LINE(p, "for (int v%d = 0; v%d < %s; v%d++) {", loop, loop, count, loop);
  }

  bool had_waited = p->has_waited;
  p->indent++;
  print_steps(p, loop + 1, step->end);
  end_step(p, loop);
  close_brace(p);
  p->has_waited = had_waited;
  p->is_due = is_due;
}

static void print_step(printer *p, int at) {
  const balun_tape_step *step = &p->steps[at];
  switch (step->kind) {
  case BALUN_TAPE_PARALLEL:
    if (balun_is_better_apart(p, at))
      balun_print_apart(p, at, print_parallel);
    else
      print_parallel(p, at);
    break;
  case BALUN_TAPE_LOOP:
    print_loop(p, at);
    break;
  case BALUN_TAPE_UNTIL:
    BALUN_LINE(p, "const int last%d = %s;", at, balun_phrase_of(p, step->in[0]).text);
    break;
  case BALUN_TAPE_REDUCE:
    add_to_part(p, at);
    break;
  case BALUN_TAPE_LOAD:
    if (!p->is_parallel)
      p->owes_barrier |= prepare_accesses(p, at, at + 1);
    balun_print_load(p, at);
    break;
  case BALUN_TAPE_STORE:
    balun_print_store(p, at);
    break;
  case BALUN_TAPE_RING:
    balun_print_ring(p, at);
    break;
  case BALUN_TAPE_LOAD_RING:
  case BALUN_TAPE_STORE_RING:
    balun_print_ring_access(p, at);
    break;
  case BALUN_TAPE_PAIR:
    balun_print_pair(p, at);
    break;
  case BALUN_TAPE_COMPUTE:
    balun_print_computation(p, at);
    break;
  default:
    break;
  }
}

static void print_steps(printer *p, int first, int end) {
  for (int at = first; at < end; at++) {
    print_step(p, at);
    at = p->steps[at].end ? p->steps[at].end : at;
  }
}

// ---- The kernel

static const balun_buffer *buffer_for(printer *p, const balun_custom_parts *parts,
                                      const balun_launch *launch, int at) {
  const balun_tape_step *step = &p->steps[at];
  balun_kernel *k = p->k;
  if (step->kind == BALUN_TAPE_REDUCE && !p->has_vectors)
    return balun_kernel_buffer(
        k, (balun_buffer){BALUN_WORDS(p, "parts%d", at), step->dtype, -1,
                          .offset_bytes = balun_reserve_local(k, 4 * k->lanes)});
  if (step->kind == BALUN_TAPE_RING && p->has_vectors) {
    int64_t words = balun_round_up(p->private_vectors, k->lanes) + RING_HEAD_WORDS;
    return balun_kernel_buffer(k,
                               (balun_buffer){BALUN_WORDS(p, "ring%d", at), BALUN_I32, -1,
                                              .offset_bytes = balun_reserve_local(k, 4 * words)});
  }
  if (!balun_tape_is_buffer(step))
    return NULL;

  balun_buffer *buffer = balun_tape_buffer(k, parts, launch, at);
  if (step->kind == BALUN_TAPE_VIEW)
    buffer->offset_bytes = p->of[step->in[0]].buffer->offset_bytes;
  if (step->kind == BALUN_TAPE_PRIVATE && p->has_vectors)
    buffer->offset_bytes = balun_reserve_local(k, step->number * p->private_vectors * k->lanes *
                                                      (int64_t)balun_dtype_size(step->dtype));
  return buffer;
}

// Work-groups that share a core fill each other's waits, if they leave each other enough registers.
static int resident_groups(const balun_kernel *k, const balun_tape *t) {
  const balun_target *target = k->target;
  int64_t registers = t->private_iterations ? 160 : 64;
  int64_t room = balun_min(target->core_registers / registers, target->resident_lanes) / k->lanes;
  return (int)balun_max(balun_min(room, balun_ceil_div(k->groups, target->cores)), 1);
}

void balun_print_dynamic_tape(balun_plan *plan, const balun_custom_parts *parts,
                              balun_launch *launch) {
  const balun_tape *t = parts->op.tape;
  const balun_dialect_table *dialect = &balun_dialects[plan->target.dialect];
  balun_arena *arena = balun_arena_child(plan->arena);
  balun_kernel *k = balun_tape_kernel(plan, arena, t, launch);
  printer p = {k,
               t->steps.items,
               BALUN_NEW(arena, balun_printed_step, t->steps.count),
               .has_vectors = !plan->target.lanes_are_threads,
               .private_vectors =
                   (int)balun_ceil_div(balun_max(t->private_iterations, 1), k->lanes),
               .text.arena = arena,
               .functions.arena = arena,
               .indent = dialect->depth};
  for (int at = 0; at < t->steps.count; at++)
    p.of[at].buffer = buffer_for(&p, parts, launch, at);
  k->resident_groups = resident_groups(k, t);
  balun_find_ranges(&p, t->steps.count);

  dialect->prelude(&p.functions, k);
  if (p.has_vectors)
    balun_print(&p.functions, "#define VECTORS %d\n%s\n", p.private_vectors,
                balun_prelude_tape_vectors);
  else
    balun_print(&p.functions, "#define THREADS %d\n%s\n", k->lanes, balun_prelude_tape_threads);
  dialect->open(&p.text, k);
  for (int at = 0; at < t->steps.count; at++)
    if (p.of[at].buffer)
      balun_print_buffer(&p, at);
  print_steps(&p, 0, t->steps.count);

  // The next kernel waits for this one alone, so even an idle work-group must outlast the last.
  await_previous_kernel(&p);
  launch->source =
      balun_format(plan->arena, "%s%s%s", p.functions.data, p.text.data, dialect->close);
  launch->groups = k->groups;
  launch->lanes = k->lanes;
  launch->local_bytes = k->local_bytes;
  balun_arena_release(arena);
}
