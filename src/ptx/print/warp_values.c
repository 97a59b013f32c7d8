// Prints operations for a warp on a CPU. A uniform value is one scalar, an affine one a scalar for
// each vector, and a varying one the vectors themselves.
#include <inttypes.h>

#include "ptx/print/printer.h"

void balun_ptx_declare_for_warp(balun_ptx_printer *p, const char *name, bool is_wide,
                                balun_ptx_shape shape, const char *initial) {
  SAY("  u%d%s %s%s%s;\n", is_wide ? 64 : 32, shape.kind == BALUN_PTX_VARYING ? "" : "_t", name,
      shape.kind >= BALUN_PTX_AFFINE ? "[PARTS]" : "", initial);
  if (shape.jump)
    SAY("  u32_t %s_jumped%s;\n", name, initial);
}

const char *balun_ptx_base_of(balun_ptx_printer *p, const balun_ptx_op *op) {
  return op->shape.kind == BALUN_PTX_UNIFORM ? balun_ptx_name(p, op) : TEXT("t%d[k]", op->id);
}

const char *balun_ptx_lanes_of(balun_ptx_printer *p, const balun_ptx_op *op) {
  const char *base = balun_ptx_base_of(p, op);
  balun_ptx_shape shape = op->shape;
  if (shape.kind == BALUN_PTX_VARYING)
    return base;
  if (shape.jump)
    return TEXT("jumping(%s, %" PRId64 ", %" PRId64 ", part(t%d_jumped))", base, shape.stride,
                shape.jump, op->id);
  if (shape.stride)
    return TEXT("spread_%d(%s, %" PRId64 ")", bits_of(op), base, shape.stride);
  return TEXT("splat(u%d, %s)", bits_of(op), base);
}

// ---- Variables

static const char *name_of(balun_ptx_printer *p, const balun_ptx_variable *v) {
  return TEXT("%sr%d", v->outlasts_pause ? "f->" : "", v->id);
}

static void print_get(balun_ptx_printer *p, const balun_ptx_op *op) {
  const char *name = name_of(p, op->variable);
  if (op->shape.kind == BALUN_PTX_UNIFORM)
    SAY("  t%d = %s;\n", op->id, name);
  else
    SAY("  EACH(t%d[k] = %s[k])\n", op->id, name);
  if (op->shape.jump)
    SAY("  t%d_jumped = %s_jumped;\n", op->id, name);
}

static void print_set(balun_ptx_printer *p, const balun_ptx_variable *v, const balun_ptx_op *x) {
  const char *name = name_of(p, v);
  if (v->shape.kind == BALUN_PTX_UNIFORM)
    SAY("  %s = %s;\n", name, balun_ptx_name(p, x));
  else if (v->shape.kind == BALUN_PTX_AFFINE)
    SAY("  EACH(%s[k] = %s)\n", name, balun_ptx_base_of(p, x));
  else if (!balun_ptx_is_held(p->code, p->block, v))
    SAY("  EACH(%s[k] = %s)\n", name, balun_ptx_lanes_of(p, x));
  else
    SAY("  EACH(%s[k] = choose_%d_v(mask_from(part(m)), %s, %s[k]))\n", name, bits_of(x),
        balun_ptx_lanes_of(p, x), name);

  if (v->shape.jump)
    SAY("  %s_jumped = %s;\n", name, x->shape.jump ? TEXT("t%d_jumped", x->id) : "0");
}

// ---- Functions

static void print_jumped(balun_ptx_printer *p, const balun_ptx_op *op) {
  const balun_ptx_op *x = op->in[0];
  if (op->opcode != BALUN_PTX_WIDEN && op->opcode != BALUN_PTX_EXTEND) {
    SAY("  t%d_jumped = t%d_jumped;\n", op->id, x->shape.jump ? x->id : op->in[1]->id);
    return;
  }
  SAY("  t%d_jumped = 0;\n  EACH(t%d_jumped |= wrapped(t%d[k]%s, %" PRId64 ") << k * LANES)\n",
      op->id, op->id, x->id, op->opcode == BALUN_PTX_EXTEND ? " ^ 0x80000000" : "",
      x->shape.stride);
}

// An affine result's base is the function of its inputs' bases.
static void print_function(balun_ptx_printer *p, const balun_ptx_op *op) {
  bool is_varying = op->shape.kind == BALUN_PTX_VARYING;
  const char *in[BALUN_PTX_MAX_INPUTS];
  for (int i = 0; i < op->n_in; i++)
    in[i] = (is_varying ? balun_ptx_lanes_of : balun_ptx_base_of)(p, op->in[i]);
  SAY("  EACH(t%d[k] = %s)\n", op->id, balun_ptx_call_of(p, op, is_varying ? "_v" : "", in));
  if (op->shape.jump)
    print_jumped(p, op);
}

// ---- Operations across the warp

static void print_whole_warp(balun_ptx_printer *p, const char *name, const balun_ptx_op *x) {
  SAY("    WHOLE_WARP(u%d) %s;\n    EACH(%s.parts[k] = %s)\n", bits_of(x), name, name,
      balun_ptx_lanes_of(p, x));
}

static void print_by_lane(balun_ptx_printer *p, const balun_ptx_op *op) {
  const char *in[BALUN_PTX_MAX_INPUTS];
  SAY("  {\n    WHOLE_WARP(u%d) result = {0};\n", bits_of(op));
  for (int i = 0; i < op->n_in; i++) {
    in[i] = balun_ptx_name(p, op->in[i]);
    if (op->in[i]->shape.kind != BALUN_PTX_UNIFORM) {
      print_whole_warp(p, TEXT("in%d", i), op->in[i]);
      in[i] = TEXT("in%d.lanes[l]", i);
    }
  }
  SAY("    EACH_OF(m) %s\n", balun_ptx_statement_of(p, op, op->space, "result.lanes[l]", in));
  SAY("    EACH(t%d[k] = result.parts[k])\n  }\n", op->id);
}

// The result of a ballot or a shuffle, from what the lanes in `present` have put in `offers`.
static void print_exchange(balun_ptx_printer *p, const balun_ptx_op *op, const char *offers,
                           const char *present) {
  if (op->opcode == BALUN_PTX_BALLOT)
    SAY("    t%d = 0;\n    EACH(t%d |= bits_of(%s.parts[k]) << k * LANES & %s)\n", op->id, op->id,
        offers, present);
  else if (op->shape.kind == BALUN_PTX_UNIFORM)
    SAY("    t%d = %s.lanes[%s & 31];\n", op->id, offers, balun_ptx_name(p, op->in[2]));
  else
    SAY("    EACH(t%d[k] = from_lanes(%s, %s))\n", op->id, offers,
        balun_ptx_lanes_of(p, op->in[2]));
}

// Leaves the lanes' masks and offers in the frame, if they have to wait for others.
static void print_wait(balun_ptx_printer *p, const balun_ptx_op *op) {
  const char *members = balun_ptx_lanes_of(p, op->in[0]);
  if (op->in[0]->shape.kind == BALUN_PTX_UNIFORM)
    SAY("  if (seldom(%s & f->alive & ~m)) {\n", balun_ptx_name(p, op->in[0]));
  else
    SAY("  if (seldom(misses_any(%s))) {\n", members);

  SAY("    EACH(f->members.parts[k] = %s)\n", members);
  if (has_value(op))
    SAY("    EACH(f->offers.parts[k] = %s)\n", balun_ptx_lanes_of(p, op->in[1]));
  balun_ptx_print_pause(p, pause_of(p->code, op), "AT_MEETING");
  if (has_value(op))
    print_exchange(p, op, "f->offers", "f->met");
  SAY("  } else\n");
}

static void print_on_warp(balun_ptx_printer *p, const balun_ptx_op *op) {
  if (p->code->meets_apart && balun_ptx_is_meeting(op))
    print_wait(p, op);
  SAY("  {\n");
  if (has_value(op)) {
    print_whole_warp(p, "offers", op->in[1]);
    print_exchange(p, op, "offers", "m");
  }
  SAY("  }\n");
}

// Returns false if it is none of those that need more than their inputs.
static bool print_special(balun_ptx_printer *p, const balun_ptx_op *op) {
  switch (op->opcode) {
  case BALUN_PTX_GET:
    print_get(p, op);
    return true;
  case BALUN_PTX_SET:
    print_set(p, op->variable, op->in[0]);
    return true;
  case BALUN_PTX_ACTIVE:
    SAY("  t%d = m;\n", op->id);
    return true;
  case BALUN_PTX_MEET:
  case BALUN_PTX_BALLOT:
  case BALUN_PTX_SHUFFLE:
    print_on_warp(p, op);
    return true;
  default:
    return false;
  }
}

static bool is_done_once(const balun_ptx_op *op) {
  if (op->opcode == BALUN_PTX_STORE)
    return op->in[0]->shape.kind == BALUN_PTX_UNIFORM && op->in[1]->shape.kind == BALUN_PTX_UNIFORM;
  return op->shape.kind == BALUN_PTX_UNIFORM || op->opcode == BALUN_PTX_FENCE;
}

int balun_ptx_print_for_warp(balun_ptx_printer *p, balun_ptx_op *const *ops) {
  const balun_ptx_op *op = *ops;
  if (op->opcode == BALUN_PTX_CONSTANT || print_special(p, op))
    return 1;

  if (is_done_once(op)) {
    const char *in[BALUN_PTX_MAX_INPUTS];
    for (int i = 0; i < op->n_in; i++)
      in[i] = balun_ptx_name(p, op->in[i]);
    SAY("  %s\n", balun_ptx_statement_of(p, op, op->space, balun_ptx_name(p, op), in));
  } else if (balun_ptx_is_function(op->opcode)) {
    print_function(p, op);
  } else if (op->opcode == BALUN_PTX_THREAD) {
    SAY("  EACH(t%d[k] = thread + k * LANES)\n", op->id);
  } else if (op->opcode == BALUN_PTX_WINDOW) {
    SAY("  EACH(t%d[k] = local_window + k * LANES * LOCAL_BYTES)\n", op->id);
  } else if (op->opcode == BALUN_PTX_LOAD || op->opcode == BALUN_PTX_STORE) {
    return balun_ptx_print_warp_access(p, ops);
  } else {
    print_by_lane(p, op);
  }
  return 1;
}
