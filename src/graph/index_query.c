// Questions about an index expression: its value, its text, and how far it moves.
#include <inttypes.h>

#include "base/numbers.h"
#include "graph/index.h"

static int64_t evaluate_atom(const balun_atom *atom, const int64_t *variables,
                             const int64_t *symbols) {
  int64_t a = atom->a ? balun_index_evaluate(atom->a, variables, symbols) : 0;
  int64_t b = atom->b ? balun_index_evaluate(atom->b, variables, symbols) : 0;
  switch (atom->kind) {
  case BALUN_ATOM_VARIABLE:
    return variables ? variables[atom->id] : 0;
  case BALUN_ATOM_SYMBOL:
    return symbols ? symbols[atom->id] : 0;
  case BALUN_ATOM_DIV:
    return balun_floor_div(a, atom->divisor);
  case BALUN_ATOM_MOD:
    return balun_floor_mod(a, atom->divisor);
  case BALUN_ATOM_MIN:
    return balun_min(a, b);
  case BALUN_ATOM_MAX:
    return balun_max(a, b);
  case BALUN_ATOM_PRODUCT:
    return a * b;
  case BALUN_ATOM_NONNEGATIVE:
    return a >= 0;
  case BALUN_ATOM_LOOKUP:
    return atom->table->values[balun_min(balun_max(a, 0), atom->table->count - 1)];
  }
  return 0;
}

int64_t balun_index_evaluate(const balun_index *x, const int64_t *variables,
                             const int64_t *symbols) {
  int64_t value = x->constant;
  for (int i = 0; i < x->n_terms; i++)
    value += x->terms[i].scale * evaluate_atom(x->terms[i].atom, variables, symbols);
  return value;
}

static void print_atom(balun_text *text, const balun_atom *atom) {
  static const char *const openers[] = {
      [BALUN_ATOM_VARIABLE] = "i",    [BALUN_ATOM_SYMBOL] = "s",
      [BALUN_ATOM_DIV] = "div(",      [BALUN_ATOM_MOD] = "mod(",
      [BALUN_ATOM_MIN] = "min(",      [BALUN_ATOM_MAX] = "max(",
      [BALUN_ATOM_PRODUCT] = "mul(",  [BALUN_ATOM_NONNEGATIVE] = "(0 <= ",
      [BALUN_ATOM_LOOKUP] = "table(",
  };
  balun_print(text, "%s", openers[atom->kind]);
  if (!atom->a) {
    balun_print(text, "%d", atom->id);
    return;
  }
  balun_index_print(text, atom->a);
  if (atom->divisor)
    balun_print(text, ", %" PRId64, atom->divisor);
  if (atom->b) {
    balun_print(text, ", ");
    balun_index_print(text, atom->b);
  }
  balun_print(text, ")");
}

void balun_index_print(balun_text *text, const balun_index *x) {
  for (int i = 0; i < x->n_terms; i++) {
    int64_t scale = x->terms[i].scale;
    balun_print(text, "%s", scale < 0 ? (i ? " - " : "-") : (i ? " + " : ""));
    if (imaxabs(scale) != 1)
      balun_print(text, "%jd*", imaxabs(scale));
    print_atom(text, x->terms[i].atom);
  }
  if (!x->n_terms)
    balun_print(text, "%" PRId64, x->constant);
  else if (x->constant)
    balun_print(text, " %c %jd", x->constant < 0 ? '-' : '+', imaxabs(x->constant));
}

// min(a, b) or max(a, b).
static balun_span span_of_extreme(const balun_atom *atom, uint64_t moving) {
  bool lower = atom->kind == BALUN_ATOM_MIN;
  balun_span a = balun_index_span(atom->a, moving), b = balun_index_span(atom->b, moving);

  // A clamp that bites only at the tensor's edge keeps a's start, so that it lines up with its
  // unclamped neighbours.
  if (balun_index_is_constant(atom->b)) {
    int64_t edge = atom->b->constant;
    int64_t slack = balun_max(0, lower ? a.start->high - edge : edge - a.start->low - a.extent + 1);
    if (slack <= a.extent)
      return (balun_span){balun_index_shift(a.start, lower ? -slack : 0), a.extent + slack};
  }
  const balun_index *start = (lower ? balun_index_min : balun_index_max)(a.start, b.start);
  return (balun_span){start, balun_max(a.extent, b.extent)};
}

static balun_span span_of_atom(balun_index_pool *pool, const balun_atom *atom, uint64_t moving) {
  if (!(atom->variables & moving))
    return (balun_span){balun_index_of_atom(pool, atom), 1};
  balun_span whole = {balun_index_constant(pool, atom->low), atom->high - atom->low + 1};
  if (!(atom->variables & ~moving) && atom->last_symbol < 0)
    return whole;

  balun_span span = whole;
  if (atom->kind == BALUN_ATOM_DIV || atom->kind == BALUN_ATOM_MOD) {
    balun_span a = balun_index_span(atom->a, moving);
    const balun_index *phase = balun_index_mod(a.start, atom->divisor);
    int64_t wraps = (phase->high + a.extent - 1) / atom->divisor;
    if (atom->kind == BALUN_ATOM_DIV)
      span = (balun_span){balun_index_div(a.start, atom->divisor), wraps + 1};
    else if (wraps == 0)
      span = (balun_span){phase, a.extent};
  } else if (atom->kind == BALUN_ATOM_MIN || atom->kind == BALUN_ATOM_MAX) {
    span = span_of_extreme(atom, moving);
  }
  return span.extent < whole.extent ? span : whole;
}

balun_span balun_index_span(const balun_index *x, uint64_t moving) {
  if (!(x->variables & moving))
    return (balun_span){x, 1};
  const balun_index *start = balun_index_constant(x->pool, 0);
  int64_t offset = x->constant, extent = 1;
  for (int i = 0; i < x->n_terms; i++) {
    balun_term term = x->terms[i];
    balun_span part = span_of_atom(x->pool, term.atom, moving);
    if (balun_index_is_constant(part.start))
      offset += part.start->constant * term.scale;
    else
      start = balun_index_add_scaled(start, part.start, term.scale);
    offset += balun_min(term.scale, 0) * (part.extent - 1);
    extent += imaxabs(term.scale) * (part.extent - 1);
  }
  return (balun_span){balun_index_shift(start, offset), extent};
}

balun_span balun_span_hull(balun_span a, balun_span b) {
  const balun_index *distance = balun_index_sub(b.start, a.start);
  int64_t before = balun_min(0, distance->low);
  int64_t relative = balun_max(a.extent, distance->high + b.extent) - before;

  int64_t low = balun_min(a.start->low, b.start->low);
  int64_t absolute = balun_max(a.start->high + a.extent, b.start->high + b.extent) - low;
  if (absolute <= relative)
    return (balun_span){balun_index_constant(a.start->pool, low), absolute};
  return (balun_span){balun_index_shift(a.start, before), relative};
}
