// The loads and stores of a dynamic tape.
//
// A thread checks each index. A vector whose index is a run is one contiguous access; any other is
// looked at when the kernel runs, since indices that come from data are mostly runs too.
#include "schedule/custom/dynamic/printer.h"

typedef balun_tape_printer printer;
typedef balun_phrase phrase;

static int size_of(const balun_buffer *buffer) {
  return (int)buffer->size->constant;
}

void balun_print_buffer(printer *p, balun_ref at) {
  const balun_buffer *b = p->of[at].buffer;
  const char *type = balun_type_names[b->dtype];
  bool is_private = p->steps[at].kind == BALUN_TAPE_PRIVATE;
  if (is_private && !p->has_vectors) {
    BALUN_LINE(p, "%s %s[%d];", type, b->name, size_of(b));
    return;
  }
  const char *pointer = is_private ? BALUN_WORDS(p, "%s_u *", type)
                                   : BALUN_WORDS(p, "%s%sPOINTER(%s)", b->is_stable ? "const " : "",
                                                 b->argument < 0 ? "LOCAL_" : "", type);
  const char *memory = b->argument < 0 ? "local" : BALUN_WORDS(p, "argument(%d)", b->argument);
  BALUN_LINE(p, "%s const %s = (%s)(%s + %lld);", pointer, b->name, pointer, memory,
             (long long)b->offset_bytes);
}

typedef struct {
  const balun_buffer *buffer;
  balun_ref index_at;
  phrase index, condition; // the latter may have no text
  bool is_private, is_inside;
} access;

static access access_of(const printer *p, const balun_tape_step *step, int operands) {
  access a = {p->of[step->in[0]].buffer, step->in[1], balun_phrase_of(p, step->in[1]),
              .is_private = p->steps[step->in[0]].kind == BALUN_TAPE_PRIVATE};
  balun_interval range = p->of[a.index_at].range;
  a.is_inside = range.low >= 0 && range.high < size_of(a.buffer);
  if (step->n_in > operands)
    a.condition = balun_phrase_of(p, step->in[operands]);
  return a;
}

// ---- One element, or a vector of private ones

static const char *element(const printer *p, const access *a) {
  if (a->is_private && p->has_vectors)
    return BALUN_WORDS(p, "%s[%s * %d + vector]", a->buffer->name, a->index.text,
                       p->private_vectors);
  return BALUN_WORDS(p, "%s[%s]", a->buffer->name, a->index.text);
}

static const char *guard(const printer *p, const access *a) {
  const char *inside =
      a->is_inside ? "1" : BALUN_WORDS(p, "inside(%s, %d)", a->index.text, size_of(a->buffer));
  if (!a->condition.text || a->condition.is_vector)
    return inside;
  return BALUN_WORDS(p, "(%s & %s)", a->condition.text, inside);
}

// ---- Vectors

// The kind of access, and then the arguments that follow the name of a load or a store.
static const char *vector_access(const printer *p, const access *a) {
  bool is_run = p->of[a->index_at].is_run;
  const char *lanes = "active";
  if (a->condition.text)
    lanes = BALUN_WORDS(p, a->condition.is_vector ? "active & bits_of(%s)" : "active & %s",
                        a->condition.text);
  return BALUN_WORDS(
      p, "%s(%s, %s, %d, %s, %s",
      !is_run        ? "any"
      : a->is_inside ? "inner_run"
                     : "run",
      balun_type_names[a->buffer->dtype], a->buffer->name, size_of(a->buffer),
      is_run ? BALUN_WORDS(p, "run%d", a->index_at) : balun_phrase_spread(p, a->index).text, lanes);
}

// ---- Steps

void balun_print_load(printer *p, balun_ref at) {
  const balun_tape_step *step = &p->steps[at];
  access a = access_of(p, step, 2);
  phrase zero = balun_phrase_literal(p, step->dtype, (balun_element){0});
  phrase stored = {element(p, &a), a.buffer->dtype, p->has_vectors && a.is_private};

  if (stored.is_vector) // not of the type that may lie anywhere
    stored.text = BALUN_WORDS(p, "((%s)%s)", balun_type_names[stored.dtype], stored.text);
  if (a.index.is_vector) {
    stored = (phrase){BALUN_WORDS(p, "loaded%d", at), stored.dtype, true};
    BALUN_LINE(p, "const %s %s = load_%s);", balun_type_names[stored.dtype], stored.text,
               vector_access(p, &a));
  }
  phrase value = balun_phrase_convert(p, stored, step->dtype);
  if (!a.index.is_vector)
    value = balun_phrase_select(p, (phrase){guard(p, &a), BALUN_BOOL, false}, value, zero);
  if (a.condition.text && p->has_vectors)
    value = balun_phrase_select(p, a.condition, value, zero);
  balun_print_value(p, at, value);
}

void balun_print_store(printer *p, balun_ref at) {
  const balun_tape_step *step = &p->steps[at];
  access a = access_of(p, step, 3);
  phrase value = balun_phrase_convert(p, balun_phrase_of(p, step->in[2]), a.buffer->dtype);
  value = balun_phrase_spread(p, value);
  if (p->has_vectors && !a.is_private) {
    BALUN_LINE(p, "store_%s, %s);", vector_access(p, &a), value.text);
    return;
  }
  if (a.condition.is_vector)
    value = balun_phrase_select(p, a.condition, value, (phrase){element(p, &a), value.dtype, true});
  BALUN_LINE(p, "if (%s%s) %s = %s;", p->is_unguarded && !a.is_private ? "active & " : "",
             guard(p, &a), element(p, &a), value.text);
}

// ---- Rings

void balun_print_ring(printer *p, balun_ref at) {
  const balun_ref *in = p->steps[at].in;
  BALUN_LINE(p, "make_ring(ring%d, %d, %s, %s, %s);", at, size_of(p->of[in[0]].buffer),
             balun_phrase_of(p, in[1]).text, balun_phrase_of(p, in[2]).text,
             balun_phrase_of(p, in[3]).text);
}

static bool is_ring_access(const printer *p, balun_ref at) {
  return p->steps[at].kind == BALUN_TAPE_LOAD_RING || p->steps[at].kind == BALUN_TAPE_STORE_RING;
}

static bool is_first_of_ring(const printer *p, balun_ref block, balun_ref at) {
  for (int before = block; before < at; before++)
    if (is_ring_access(p, before) && p->steps[before].in[0] == p->steps[at].in[0])
      return false;
  return true;
}

void balun_print_ring_ends(printer *p, balun_ref block, bool has_run) {
  for (int at = block; at < p->steps[block].end && p->has_vectors; at++) {
    balun_ref ring = p->steps[at].in[0];
    if (has_run ? p->steps[at].kind == BALUN_TAPE_STORE_RING
                : is_ring_access(p, at) && is_first_of_ring(p, block, at))
      BALUN_LINE(p, "%s_ring(%s, ring%d);", has_run ? "roll" : "unroll",
                 p->of[p->steps[ring].in[0]].buffer->name, ring);
  }
}

void balun_print_ring_access(printer *p, balun_ref at) {
  const balun_tape_step *step = &p->steps[at];
  balun_ref ring = step->in[0];
  const char *array = p->of[p->steps[ring].in[0]].buffer->name;
  const char *place = BALUN_WORDS(p, "%s, ring%d", array, ring);

  // A thread unpacks its address once for the accesses of one block.
  if (!p->has_vectors) {
    balun_ref *reached = &p->of[ring].reached;
    if (!*reached || p->steps[*reached].block != step->block) {
      *reached = at;
      BALUN_LINE(p, "reach_ring(reached%d, ring%d);", at, ring);
    }
    place = BALUN_WORDS(p, "%s, reached%d", place, *reached);
  }

  if (step->kind == BALUN_TAPE_LOAD_RING)
    BALUN_LINE(p, "const u32 v%d = load_ring(%s);", at, place);
  else
    BALUN_LINE(p, "%sstore_ring(%s, %s);", p->is_unguarded ? "if (active) " : "", place,
               balun_phrase_spread(p, balun_phrase_of(p, step->in[1])).text);
}
