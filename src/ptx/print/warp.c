// Prints a kernel for a CPU, as a function that runs one warp until it pauses or ends.
//
// The lanes in `m` run a block together. Those that branch to a later block wait for it in its
// mask, w5 for b5, and the warp always goes on with the earliest block that has lanes. What must
// outlast a pause lives in the warp's frame. Where lanes may meet from different places, a shuffle
// or a vote may pause too, and the function runs a piece of a warp, as prelude/pieces.inc says.
#include "base/embed.h"
#include "base/numbers.h"
#include "ptx/print/printer.h"

BALUN_EMBED(balun_ptx_vector_c, "kernel/prelude/vector_c.inc");
BALUN_EMBED(balun_ptx_cpu, "ptx/prelude/cpu.inc");
BALUN_EMBED(balun_ptx_vectors, "ptx/prelude/vectors.inc");
BALUN_EMBED(balun_ptx_warp, "ptx/prelude/warp.inc");
BALUN_EMBED(balun_ptx_pieces, "ptx/prelude/pieces.inc");
BALUN_EMBED(balun_ptx_blocks, "ptx/prelude/blocks.inc");

enum { FRAME_ALIGNMENT = 128 };

static bool pauses(const balun_ptx_block *b) {
  return b->ending == BALUN_PTX_BARRIER || b->ending == BALUN_PTX_YIELD;
}

static int count_parts(const balun_ptx_code *code) {
  return (int)balun_max(code->warp_lanes / code->vector_lanes, 1);
}

static void print_preludes(balun_ptx_printer *p) {
  const balun_ptx_code *code = p->code;
  balun_ptx_print_settings(p);
  SAY("#define WARP_LANES %d\n#define LANES %d\n#define PARTS %d\n#define i0 ((i32){0",
      code->warp_lanes, code->vector_lanes, count_parts(code));
  for (int lane = 1; lane < code->vector_lanes; lane++)
    SAY(", %d", lane);
  SAY("})\n\n%s\n%s\n", balun_ptx_vector_c, balun_ptx_cpu);

  balun_ptx_print_scalar_preludes(p);
  SAY("%s\n", balun_ptx_vectors);
  balun_ptx_print_functions(p);
  SAY("%s\n", balun_ptx_warp);
}

// ---- The frame

static bool waits_through_pause(const balun_ptx_code *code, int id) {
  BALUN_EACH (b, code->blocks)
    if ((pauses(*b) || (*b)->has_meeting) && balun_ptx_has((*b)->waiting, id))
      return true;
  return false;
}

// These return no less than the size of what they declare.
static int64_t declare_member(balun_ptx_printer *p, const char *name, bool is_wide,
                              balun_ptx_shape shape) {
  balun_ptx_declare_for_warp(p, name, is_wide, shape, "");
  int count = shape.kind == BALUN_PTX_VARYING  ? BALUN_PTX_WARP
              : shape.kind == BALUN_PTX_AFFINE ? count_parts(p->code)
                                               : 1;
  return (int64_t)(count + (shape.jump != 0)) * (is_wide ? 8 : 4);
}

static int64_t declare_kept(balun_ptx_printer *p, bool varying, bool wide) {
  int64_t size_bytes = 0;
  BALUN_EACH (item, p->code->slots) {
    const balun_ptx_variable *v = *item;
    if (v->outlasts_pause && (v->shape.kind == BALUN_PTX_VARYING) == varying && v->is_wide == wide)
      size_bytes += declare_member(p, TEXT("r%d", v->id), wide, v->shape);
  }
  return size_bytes;
}

// An access may be printed from the terms of its address.
static bool may_be_taken_apart(const balun_ptx_op *op) {
  return op->opcode == BALUN_PTX_ADD || op->opcode == BALUN_PTX_MUL ||
         op->opcode == BALUN_PTX_SHL || op->opcode == BALUN_PTX_WIDEN ||
         op->opcode == BALUN_PTX_EXTEND;
}

// `last_use` is that of each operation, as a place in its block.
static void find_values_in_frame(balun_ptx_printer *p, const balun_ptx_block *b, int *last_use) {
  int next_meeting = INT32_MAX;
  if (b->condition)
    last_use[b->condition->id] = b->ops.count;

  for (int i = b->ops.count - 1; i >= 0; i--) {
    const balun_ptx_op *op = b->ops.items[i];
    p->is_in_frame[op->id] = last_use[op->id] >= next_meeting && op->opcode != BALUN_PTX_CONSTANT;
    next_meeting = balun_ptx_is_meeting(op) ? i : next_meeting;

    // A meeting takes its mask and its offer before it pauses.
    for (int k = 0; k < op->n_in; k++) {
      int64_t use = may_be_taken_apart(op) ? last_use[op->id] : i - (next_meeting == i && k < 2);
      last_use[op->in[k]->id] = (int)balun_max(last_use[op->in[k]->id], use);
    }
  }
}

// Values that outlast a meeting are in the frame under their usual names. Blocks share the room.
static int64_t declare_values_of(balun_ptx_printer *p, const balun_ptx_block *b) {
  int64_t size_bytes = 0;
  SAY("  struct {\n");
  for (int varying = 1; varying >= 0; varying--) {
    for (int wide = 1; wide >= 0; wide--) {
      BALUN_EACH (item, b->ops) {
        const balun_ptx_op *op = *item;
        if (!p->is_in_frame[op->id] || (op->shape.kind == BALUN_PTX_VARYING) != varying ||
            op->is_wide != wide)
          continue;
        size_bytes += declare_member(p, TEXT("t%d", op->id), wide, op->shape);
        SAY("#define t%d f->t%d\n", op->id, op->id);
        if (op->shape.jump)
          SAY("#define t%d_jumped f->t%d_jumped\n", op->id, op->id);
      }
    }
  }
  SAY("  };\n");
  return size_bytes;
}

static int64_t declare_for_pieces(balun_ptx_printer *p) {
  int *last_use = BALUN_NEW(p->arena, int, p->code->n_ops);
  int64_t most_bytes = 0;
  SAY("  union {\n");
  BALUN_EACH (b, p->code->blocks) {
    if ((*b)->has_meeting) {
      find_values_in_frame(p, *b, last_use);
      most_bytes = balun_max(most_bytes, declare_values_of(p, *b));
    }
  }
  SAY("  };\n  WHOLE_WARP(u32) members, offers;\n"
      "  u32_t everyone, state, met, alive, n_pieces, progress;\n");
  return balun_round_up(most_bytes, FRAME_ALIGNMENT) + 3 * (int64_t)FRAME_ALIGNMENT;
}

static int64_t print_frame(balun_ptx_printer *p) {
  int64_t size_bytes = 2 * sizeof(uint32_t);
  SAY("typedef struct frame {\n");
  if (p->code->meets_apart)
    size_bytes += declare_for_pieces(p);
  for (int i = 3; i >= 0; i--)
    size_bytes += declare_kept(p, i / 2, i % 2);
  BALUN_EACH (b, p->code->blocks) {
    if ((*b)->is_awaited && waits_through_pause(p->code, (*b)->id)) {
      SAY("  u32_t w%d;\n", (*b)->id);
      size_bytes += sizeof(uint32_t);
    }
  }
  SAY("  u32_t m, resume;\n} frame;\n\n");
  return balun_round_up(size_bytes, FRAME_ALIGNMENT);
}

// ---- Going from block to block

static const char *jump_to(balun_ptx_printer *p, const balun_ptx_block *target) {
  int first = balun_ptx_first_waiting(p->code, p->block);
  if (target->id <= first)
    return TEXT("goto b%d;", target->id);
  return TEXT("{ w%d |= m; goto from%d; }", target->id, first);
}

static void print_branch(balun_ptx_printer *p, const balun_ptx_block *b) {
  if (b->condition->shape.kind == BALUN_PTX_UNIFORM) {
    SAY("  if (%s) %s\n  %s\n", balun_ptx_name(p, b->condition), jump_to(p, b->next[0]),
        jump_to(p, b->next[1]));
    return;
  }

  int later = b->next[1]->id > b->next[0]->id, id = b->next[later]->id;
  SAY("  u32_t leaving = 0;\n  EACH(leaving |= bits_of(%s) << k * LANES)\n",
      balun_ptx_lanes_of(p, b->condition));
  SAY("  leaving = m & %sleaving;\n  w%d |= leaving;\n  m ^= leaving;\n", later ? "~" : "", id);
  SAY("  if (m) %s\n  goto from%d;\n", jump_to(p, b->next[!later]),
      (int)balun_min(id, balun_ptx_first_waiting(p->code, b)));
}

void balun_ptx_print_pause(balun_ptx_printer *p, int number, const char *reason) {
  const balun_ptx_block *b = p->block;
  int end = p->code->blocks.count;
  for (int id = b->id; id < end; id++)
    if (balun_ptx_has(b->waiting, id))
      SAY("  f->w%d = w%d;\n", id, id);
  SAY("  f->m = m;\n  f->resume = %d;\n  return %s;\n", number + 1, reason);

  // Some of the lanes may have gone to another piece meanwhile.
  const char *still_here = p->code->meets_apart ? " & everyone" : "";
  SAY("after%d:\n  m = f->m%s;\n", number, still_here);
  for (int id = b->id; id < end; id++)
    if (balun_ptx_has(b->waiting, id))
      SAY("  w%d = f->w%d%s;\n", id, id, still_here);
  if (p->code->meets_apart && balun_ptx_first_waiting(p->code, b) < end)
    SAY("  if (!m) goto from%d;\n", balun_ptx_first_waiting(p->code, b));
}

static void print_block(balun_ptx_printer *p, const balun_ptx_block *b) {
  p->block = b;
  SAY("b%d: {\n", b->id);
  if (b->is_awaited)
    SAY("  m |= w%d;\n  w%d = 0;\n", b->id, b->id);
  if (balun_ptx_first_waiting(p->code, b) == p->code->blocks.count)
    SAY("  m = everyone;\n");

  BALUN_EACH (op, b->ops)
    if (has_value(*op) && (*op)->opcode != BALUN_PTX_CONSTANT && !p->is_in_frame[(*op)->id])
      balun_ptx_declare_for_warp(p, TEXT("t%d", (*op)->id), (*op)->is_wide, (*op)->shape, "");
  for (int i = 0; i < b->ops.count;)
    i += balun_ptx_print_for_warp(p, b->ops.items + i);

  if (pauses(b))
    balun_ptx_print_pause(p, b->id, b->ending == BALUN_PTX_BARRIER ? "AT_BARRIER" : "YIELDED");
  if (b->ending == BALUN_PTX_END)
    SAY("  return ENDED;\n");
  else if (b->ending == BALUN_PTX_BRANCH && b->next[0] != b->next[1])
    print_branch(p, b);
  else
    SAY("  %s\n", jump_to(p, b->next[0]));
  SAY("}\n");
}

// ---- The function

static void print_start(balun_ptx_printer *p) {
  const balun_ptx_code *code = p->code;
  SAY("INLINE int run_warp(frame *restrict f, void *const *restrict pointers,\n"
      "                    const int *restrict scalars, u32_t group, u32_t thread, u64_t shared,\n"
      "                    u64_t local_window) {\n"
      "  u32_t everyone = %s, m = 0;\n",
      code->meets_apart ? "f->everyone" : "lanes_from(thread)");
  BALUN_EACH (b, code->blocks)
    if ((*b)->is_awaited)
      SAY("  u32_t w%d = 0;\n", (*b)->id);
  BALUN_EACH (v, code->slots)
    if (!(*v)->outlasts_pause)
      balun_ptx_declare_for_warp(p, TEXT("r%d", (*v)->id), (*v)->is_wide, (*v)->shape, " = {0}");

  SAY("  switch (f->resume) {\n");
  BALUN_EACH (b, code->blocks) {
    if (pauses(*b))
      SAY("  case %d: goto after%d;\n", (*b)->id + 1, (*b)->id);
    BALUN_EACH (op, (*b)->ops)
      if ((*b)->has_meeting && balun_ptx_is_meeting(*op))
        SAY("  case %d: goto after%d;\n", pause_of(code, *op) + 1, pause_of(code, *op));
  }
  SAY("  }\n");
}

void balun_ptx_print_vectors(balun_ptx_code *code, balun_text *text) {
  balun_ptx_printer *p = &(balun_ptx_printer){code, code->arena, .text = text};
  p->is_in_frame = BALUN_NEW(code->arena, bool, code->n_ops);
  print_preludes(p);
  int64_t frame_bytes = print_frame(p);
  print_start(p);

  bool has_pauses = code->meets_apart;
  BALUN_EACH (b, code->blocks) {
    print_block(p, *b);
    has_pauses |= pauses(*b);
  }
  BALUN_EACH (b, code->blocks)
    if ((*b)->is_awaited)
      SAY("from%d:\n  if (w%d) { m = 0; goto b%d; }\n", (*b)->id, (*b)->id, (*b)->id);
  SAY("  return ENDED;\n}\n\n");

  int64_t warps =
      has_pauses ? balun_ceil_div(balun_ptx_count_threads(code->request), code->warp_lanes) : 1;
  int64_t frames = code->meets_apart ? warps * BALUN_PTX_WARP : warps;
  SAY("#define KERNEL %s\n#define PAUSES %d\n#define FRAMES %d\n#define FRAME_BYTES %d\n"
      "_Static_assert(sizeof(frame) <= FRAME_BYTES, \"frames overlap\");\n%s%s",
      code->request->name, has_pauses, (int)frames, (int)frame_bytes,
      code->meets_apart ? balun_ptx_pieces : "", balun_ptx_blocks);

  balun_ptx_translation *out = code->out;
  int64_t own_bytes =
      balun_round_up(warps * code->warp_lanes * (int64_t)out->local_bytes, FRAME_ALIGNMENT);
  out->call_local_bytes = (size_t)(frames * frame_bytes + own_bytes) + out->shared_bytes;
}
