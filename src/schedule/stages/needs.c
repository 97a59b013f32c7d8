// With run-time lengths, finds how much of each array a run needs, so that work-groups past that
// can leave at once. It goes from the outputs backwards, and where it cannot tell, all is needed.
#include "schedule/plan.h"

// The highest value of an index while a stage's digits stay within what is needed of them.
static const balun_index *highest(const balun_index *x, const balun_index *const *last) {
  const balun_index *bound = balun_index_constant(x->pool, x->constant);
  for (int i = 0; i < x->n_terms; i++) {
    balun_term term = x->terms[i];
    const balun_atom *atom = term.atom;
    const balun_index *extreme =
        balun_index_constant(x->pool, term.scale > 0 ? atom->high : atom->low);
    if (!atom->variables)
      extreme = balun_index_of_atom(x->pool, atom);
    else if (term.scale > 0 && atom->kind == BALUN_ATOM_VARIABLE &&
             atom->id < BALUN_FIRST_INNER_VARIABLE)
      extreme = last[atom->id];
    else if (term.scale > 0 && atom->kind == BALUN_ATOM_DIV)
      extreme = balun_index_div(highest(atom->a, last), atom->divisor);
    bound = balun_index_add_scaled(bound, extreme, term.scale);
  }
  return bound;
}

static void need(balun_array *array, int d, const balun_index *last) {
  const balun_index *all = balun_index_constant(last->pool, array->digits.digits[d].extent - 1);
  last = array->last_needed[d] ? balun_index_max(array->last_needed[d], last) : last;
  array->last_needed[d] = last->weight > BALUN_HEAVY_INDEX / 4 ? all : balun_index_min(last, all);
}

static void need_output(balun_index_pool *pool, balun_array *array) {
  for (int d = 0; d < array->digits.count; d++) {
    struct balun_digit digit = array->digits.digits[d];
    const balun_index *length = array->lengths[digit.axis];
    need(array, d,
         length ? balun_index_div(balun_index_shift(length, digit.shift - 1), digit.stride)
                : balun_index_constant(pool, digit.extent));
  }
}

static void pass_needs_back(balun_index_pool *pool, const balun_stage *unit) {
  const balun_stages *parts[] = {&unit->after, &unit->body, &unit->before};
  for (size_t p = 0; p < sizeof parts / sizeof *parts; p++)
    for (int i = parts[p]->count - 1; i >= 0; i--)
      pass_needs_back(pool, parts[p]->items[i]);

  const balun_index *last[BALUN_MAX_RANK];
  bool is_known = unit->array && unit->array->unit == unit && !unit->loop;
  for (int d = 0; d < unit->digits.count; d++) {
    last[d] = is_known && !(unit->unrolled >> d & 1) ? unit->array->last_needed[d] : NULL;
    last[d] = last[d] ? last[d] : balun_index_constant(pool, unit->digits.digits[d].extent - 1);
  }
  BALUN_EACH (read, unit->reads)
    for (int d = 0; d < read->array->digits.count; d++)
      need(read->array, d, highest(read->at[d], last));
}

void balun_find_needs(balun_plan *plan) {
  if (!plan->g->sizes.count)
    return;
  BALUN_EACH (array, plan->arrays)
    if ((*array)->is_output)
      need_output(&plan->g->pool, *array);
  for (int i = plan->units.count - 1; i >= 0; i--)
    pass_needs_back(&plan->g->pool, plan->units.items[i]);
}
