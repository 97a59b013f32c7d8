// Builds index expressions in canonical form. Most of the work is in division: a sum is split into
// a multiple of some factor and a remainder that provably stays below it.
#include "graph/index.h"

#include <stddef.h>
#include <string.h>

#include "base/numbers.h"

enum { MAX_TERMS = 96, MAX_WEIGHT = 1 << 20, MAX_JUMPS = 4 };

// A sum under construction, its terms in the order of their atoms.
typedef struct {
  balun_index_pool *pool;
  int n_terms;
  int64_t constant;
  balun_term terms[MAX_TERMS];
} sum;

static void start_sum(sum *s, balun_index_pool *pool, int64_t constant) {
  s->pool = pool;
  s->n_terms = 0;
  s->constant = constant;
}

static void add_term(sum *s, int64_t scale, const balun_atom *atom) {
  int at = s->n_terms;
  while (at > 0 && s->terms[at - 1].atom->order >= atom->order)
    at--;
  balun_term *place = &s->terms[at];
  size_t later = (size_t)(s->n_terms - at);

  if (later && place->atom == atom) {
    place->scale += scale;
    if (place->scale == 0) {
      memmove(place, place + 1, (later - 1) * sizeof *place);
      s->n_terms--;
    }
  } else if (scale != 0) {
    if (s->n_terms == MAX_TERMS)
      balun_throw(s->pool->arena, BALUN_UNSUPPORTED, "an index has over %d terms", MAX_TERMS);
    memmove(place + 1, place, later * sizeof *place);
    *place = (balun_term){scale, atom};
    s->n_terms++;
  }
}

static void add_index(sum *s, const balun_index *x, int64_t scale) {
  s->constant += x->constant * scale;
  for (int i = 0; i < x->n_terms; i++)
    add_term(s, x->terms[i].scale * scale, x->terms[i].atom);
}

static const balun_index *intern_sum(const sum *s) {
  balun_index_pool *pool = s->pool;
  size_t term_bytes = (size_t)s->n_terms * sizeof(balun_term);
  _Static_assert(offsetof(sum, terms) == offsetof(sum, constant) + sizeof(int64_t), "one key");
  const char *key = (const char *)s + offsetof(sum, constant);
  void **slot = balun_table_slot(pool->arena, &pool->indices, key, sizeof(int64_t) + term_bytes);
  if (*slot)
    return *slot;

  balun_index *x = balun_allocate(pool->arena, sizeof *x + term_bytes, 1);
  x->pool = pool;
  x->low = x->high = x->constant = s->constant;
  x->last_symbol = -1;
  x->n_terms = s->n_terms;
  for (int i = 0; i < s->n_terms; i++) {
    balun_term term = x->terms[i] = s->terms[i];
    x->low += term.scale * (term.scale > 0 ? term.atom->low : term.atom->high);
    x->high += term.scale * (term.scale > 0 ? term.atom->high : term.atom->low);
    x->variables |= term.atom->variables;
    x->last_symbol = (int)balun_max(x->last_symbol, term.atom->last_symbol);
    x->weight = (int)balun_min(x->weight + term.atom->weight, MAX_WEIGHT);
  }
  return *slot = x;
}

static bool is_digit(const balun_atom *atom) {
  return atom->kind == BALUN_ATOM_DIV || atom->kind == BALUN_ATOM_MOD;
}

// Joins the digits of one number: x % c + c (x / c) is x, and x % c + c (x / c % m) is x % (c m).
static bool join_digits(sum *s) {
  for (int i = 0; i < s->n_terms; i++) {
    balun_term low = s->terms[i];
    if (low.atom->kind != BALUN_ATOM_MOD)
      continue;
    int64_t base = low.atom->divisor;

    for (int j = 0; j < s->n_terms; j++) {
      balun_term high = s->terms[j];
      if (high.scale != low.scale * base || !is_digit(high.atom))
        continue;
      const balun_index *quotient = balun_index_div(low.atom->a, base);

      for (int k = 0; k < quotient->n_terms; k++)
        if (quotient->terms[k].atom == high.atom && quotient->terms[k].scale == 1) {
          add_term(s, -low.scale, low.atom);
          add_index(s, low.atom->a, low.scale);
          add_index(s, quotient, -high.scale);
          return true;
        }
      if (high.atom->kind == BALUN_ATOM_MOD && high.atom->a == quotient) {
        add_term(s, -low.scale, low.atom);
        add_term(s, -high.scale, high.atom);
        add_index(s, balun_index_mod(low.atom->a, base * high.atom->divisor), low.scale);
        return true;
      }
    }
  }
  return false;
}

static const balun_index *finish_sum(sum *s) {
  for (int round = 0; round < MAX_TERMS && join_digits(s); round++)
    continue;
  return intern_sum(s);
}

const balun_index *balun_index_constant(balun_index_pool *pool, int64_t value) {
  sum s;
  start_sum(&s, pool, value);
  return intern_sum(&s);
}

const balun_index *balun_index_of_atom(balun_index_pool *pool, const balun_atom *atom) {
  sum s;
  start_sum(&s, pool, 0);
  add_term(&s, 1, atom);
  return intern_sum(&s);
}

// `model` has its identity and its range filled in.
static const balun_index *make_atom(balun_index_pool *pool, balun_atom model) {
  if (model.low >= model.high)
    return balun_index_constant(pool, model.low);
  void **slot =
      balun_table_slot(pool->arena, &pool->atoms, &model, offsetof(balun_atom, variables));
  if (*slot)
    return *slot;

  model.variables = model.kind == BALUN_ATOM_VARIABLE ? balun_variable_bit(model.id) : 0;
  model.last_symbol = model.kind == BALUN_ATOM_SYMBOL ? model.id : -1;
  model.weight = 1;
  const balun_index *parts[] = {model.a, model.b};
  for (int i = 0; i < 2 && parts[i]; i++) {
    model.variables |= parts[i]->variables;
    model.last_symbol = (int)balun_max(model.last_symbol, parts[i]->last_symbol);
    model.weight += parts[i]->weight;
  }
  model.order = pool->n_atoms++;
  const balun_atom *atom = balun_duplicate(pool->arena, &model, sizeof model);
  return *slot = (void *)balun_index_of_atom(pool, atom);
}

const balun_index *balun_index_variable(balun_index_pool *pool, int id, int64_t extent) {
  return make_atom(pool, (balun_atom){BALUN_ATOM_VARIABLE, id, .high = extent - 1});
}

const balun_index *balun_index_symbol(balun_index_pool *pool, int id, int64_t low, int64_t high) {
  return make_atom(pool, (balun_atom){BALUN_ATOM_SYMBOL, id, .low = low, .high = high});
}

const balun_index *balun_index_add_scaled(const balun_index *a, const balun_index *b,
                                          int64_t factor) {
  sum s;
  start_sum(&s, a->pool, 0);
  add_index(&s, a, 1);
  add_index(&s, b, factor);
  return finish_sum(&s);
}

const balun_index *balun_index_add(const balun_index *a, const balun_index *b) {
  return balun_index_add_scaled(a, b, 1);
}

const balun_index *balun_index_sub(const balun_index *a, const balun_index *b) {
  return balun_index_add_scaled(a, b, -1);
}

const balun_index *balun_index_shift(const balun_index *a, int64_t constant) {
  sum s;
  start_sum(&s, a->pool, constant);
  add_index(&s, a, 1);
  return intern_sum(&s);
}

const balun_index *balun_index_scale(const balun_index *a, int64_t factor) {
  sum s;
  start_sum(&s, a->pool, 0);
  add_index(&s, a, factor);
  return intern_sum(&s);
}

// x = factor * multiple + rest
typedef struct {
  const balun_index *multiple, *rest;
  int64_t factor;
} parts;

// The rest holds the terms that `factor` does not divide, and its lowest value is below `factor`.
static parts take_multiple(const balun_index *x, int64_t factor) {
  sum multiple, rest;
  start_sum(&multiple, x->pool, 0);
  start_sum(&rest, x->pool, x->constant);
  int64_t low = x->constant;
  for (int i = 0; i < x->n_terms; i++) {
    balun_term term = x->terms[i];
    if (term.scale % factor == 0) {
      add_term(&multiple, term.scale / factor, term.atom);
    } else {
      add_term(&rest, term.scale, term.atom);
      low += term.scale * (term.scale > 0 ? term.atom->low : term.atom->high);
    }
  }
  multiple.constant = balun_floor_div(low, factor);
  rest.constant -= multiple.constant * factor;
  return (parts){intern_sum(&multiple), intern_sum(&rest), factor};
}

// Finds the largest factor above 1 that divides `divisor` (any, if that is 0) and that the rest
// stays below. The factor is 1 if there is none.
static parts find_carry_free_split(const balun_index *x, int64_t divisor) {
  parts best = {.factor = 1};
  for (int i = 0; i < x->n_terms; i++) {
    int64_t smallest = balun_gcd(x->terms[i].scale, 0), factor = divisor;
    for (int j = 0; j < x->n_terms; j++)
      if (balun_gcd(x->terms[j].scale, 0) >= smallest)
        factor = balun_gcd(factor, x->terms[j].scale);
    if (factor > best.factor) {
      parts split = take_multiple(x, factor);
      if (split.rest->high < factor)
        best = split;
    }
  }
  return best;
}

// Kernels divide in 32 bits, so no rule may make a dividend of x's size times `factor` past that.
static bool can_divide(const balun_index *x, int64_t factor) {
  return x->high - x->low + 1 <= INT32_MAX / balun_gcd(factor, 0);
}

// `x` has no term that the divisor divides.
static const balun_index *divide_rest(const balun_index *x, int64_t divisor) {
  if (x->high < divisor)
    return balun_index_constant(x->pool, 0);

  parts split = find_carry_free_split(x, divisor);
  if (split.factor > 1)
    return balun_index_div(split.multiple, divisor / split.factor);

  for (int i = 0; i < x->n_terms; i++) {
    const balun_atom *atom = x->terms[i].atom;
    if (x->terms[i].scale != 1)
      continue;
    const balun_index *others = balun_index_sub(x, balun_index_of_atom(x->pool, atom));
    if (atom->kind == BALUN_ATOM_DIV && can_divide(x, atom->divisor))
      return balun_index_div(balun_index_add_scaled(atom->a, others, atom->divisor),
                             atom->divisor * divisor);
    if (atom->kind == BALUN_ATOM_MOD && atom->divisor % divisor == 0 && balun_index_is(others, 0))
      return balun_index_mod(balun_index_div(atom->a, divisor), atom->divisor / divisor);
  }
  return make_atom(
      x->pool, (balun_atom){BALUN_ATOM_DIV, .a = x, .divisor = divisor, .high = x->high / divisor});
}

const balun_index *balun_index_div(const balun_index *a, int64_t divisor) {
  parts split = take_multiple(a, divisor);
  return balun_index_add(split.multiple, divide_rest(split.rest, divisor));
}

const balun_index *balun_index_mod(const balun_index *a, int64_t divisor) {
  const balun_index *x = take_multiple(a, divisor).rest;
  if (x->high < divisor)
    return x;

  parts split = find_carry_free_split(x, divisor);
  if (split.factor > 1) {
    const balun_index *upper = balun_index_mod(split.multiple, divisor / split.factor);
    return balun_index_add_scaled(split.rest, upper, split.factor);
  }

  if (x->n_terms == 1) {
    balun_term term = x->terms[0];
    if (term.atom->kind == BALUN_ATOM_MOD && term.scale * term.atom->divisor % divisor == 0 &&
        can_divide(term.atom->a, term.scale)) {
      const balun_index *inner = balun_index_scale(term.atom->a, term.scale);
      return balun_index_mod(balun_index_shift(inner, x->constant), divisor);
    }
  }
  return make_atom(x->pool,
                   (balun_atom){BALUN_ATOM_MOD, .a = x, .divisor = divisor, .high = divisor - 1});
}

const balun_index *balun_index_nonnegative(const balun_index *a) {
  if (a->low >= 0 || a->high < 0)
    return balun_index_constant(a->pool, a->low >= 0);
  if (a->low == -1 && a->high == 0)
    return balun_index_shift(a, 1);
  parts split = find_carry_free_split(a, 0);
  if (split.factor > 1)
    return balun_index_nonnegative(split.multiple);
  return make_atom(a->pool, (balun_atom){BALUN_ATOM_NONNEGATIVE, .a = a, .high = 1});
}

const balun_index *balun_index_less(const balun_index *a, const balun_index *b) {
  return balun_index_nonnegative(balun_index_shift(balun_index_sub(b, a), -1));
}

const balun_index *balun_index_within(const balun_index *a, int64_t extent) {
  const balun_index *below = balun_index_less(a, balun_index_constant(a->pool, extent));
  return balun_index_mul(balun_index_nonnegative(a), below);
}

const balun_index *balun_index_equal(const balun_index *a, const balun_index *b) {
  return balun_index_within(balun_index_sub(a, b), 1);
}

static bool is_condition(const balun_index *x) {
  return x->low >= 0 && x->high <= 1;
}

static const balun_index *make_product(const balun_index *a, const balun_index *b) {
  int64_t corners[] = {a->low * b->low, a->low * b->high, a->high * b->low, a->high * b->high};
  balun_atom product = {BALUN_ATOM_PRODUCT, .a = a, .b = b, .low = corners[0], .high = corners[0]};
  for (int i = 1; i < 4; i++) {
    product.low = balun_min(product.low, corners[i]);
    product.high = balun_max(product.high, corners[i]);
  }
  return make_atom(a->pool, product);
}

const balun_index *balun_index_mul(const balun_index *a, const balun_index *b) {
  if (balun_index_is_constant(a))
    return balun_index_scale(b, a->constant);
  if (balun_index_is_constant(b))
    return balun_index_scale(a, b->constant);
  if (is_condition(a) && is_condition(b))
    return a == b ? a : make_product(a, b);
  if (b->n_terms > 1 || b->variables || b->constant)
    return make_product(a, b);

  // A run-time stride: multiply out, so that the terms can still be told apart.
  const balun_index *total = balun_index_scale(b, a->constant);
  for (int i = 0; i < a->n_terms; i++) {
    const balun_index *atom = balun_index_of_atom(a->pool, a->terms[i].atom);
    total = balun_index_add_scaled(total, make_product(atom, b), a->terms[i].scale);
  }
  return total;
}

static int64_t common_factor(const balun_index *x) {
  int64_t factor = x->constant;
  for (int i = 0; i < x->n_terms; i++)
    factor = balun_gcd(factor, x->terms[i].scale);
  return factor;
}

static const balun_index *extreme(balun_atom_kind kind, const balun_index *a,
                                  const balun_index *b) {
  bool lower = kind == BALUN_ATOM_MIN;
  const balun_index *excess = balun_index_sub(a, b);
  if (excess->high <= 0)
    return lower ? a : b;
  if (excess->low >= 0)
    return lower ? b : a;
  if (balun_index_is_constant(a))
    return extreme(kind, b, a);

  int64_t factor = balun_gcd(common_factor(a), common_factor(b));
  if (factor > 1) {
    const balun_index *inner =
        extreme(kind, balun_index_div(a, factor), balun_index_div(b, factor));
    return balun_index_scale(inner, factor);
  }
  int64_t (*pick)(int64_t, int64_t) = lower ? balun_min : balun_max;
  return make_atom(a->pool, (balun_atom){kind, .a = a, .b = b, .low = pick(a->low, b->low),
                                         .high = pick(a->high, b->high)});
}

const balun_index *balun_index_min(const balun_index *a, const balun_index *b) {
  return extreme(BALUN_ATOM_MIN, a, b);
}

const balun_index *balun_index_max(const balun_index *a, const balun_index *b) {
  return extreme(BALUN_ATOM_MAX, a, b);
}

const balun_index *balun_index_clamp(const balun_index *a, int64_t low, int64_t high) {
  const balun_index *raised = balun_index_max(a, balun_index_constant(a->pool, low));
  return balun_index_min(raised, balun_index_constant(a->pool, high));
}

static const balun_index *look_up(const balun_index *position, const balun_index_table *table) {
  position = balun_index_clamp(position, 0, table->count - 1);
  if (balun_index_is_constant(position))
    return balun_index_constant(position->pool, table->values[position->constant]);
  return make_atom(position->pool, (balun_atom){BALUN_ATOM_LOOKUP, .a = position, .table = table,
                                                .low = table->low, .high = table->high});
}

// A table that rises evenly but for a few jumps, such as a range with holes, needs no memory.
static const balun_index *as_ramp(const balun_index *position, int64_t count,
                                  const int32_t *values) {
  int64_t slope = 0, lead = 0, jumps = 0;
  for (int64_t i = 1; i < count; i++) { // Boyer and Moore's majority vote
    int64_t rise = (int64_t)values[i] - values[i - 1];
    slope = lead ? slope : rise;
    lead += rise == slope ? 1 : -1;
  }
  for (int64_t i = 1; i < count; i++)
    jumps += (int64_t)values[i] - values[i - 1] != slope;
  if (jumps > MAX_JUMPS || balun_gcd(slope, 0) * count > INT32_MAX / 4)
    return NULL;

  position = balun_index_clamp(position, 0, count - 1);
  const balun_index *ramp = balun_index_shift(balun_index_scale(position, slope), values[0]);
  for (int64_t i = 1; i < count; i++) {
    int64_t jump = (int64_t)values[i] - values[i - 1] - slope;
    if (jump)
      ramp = balun_index_add_scaled(ramp, balun_index_nonnegative(balun_index_shift(position, -i)),
                                    jump);
  }
  return ramp;
}

const balun_index *balun_index_lookup(const balun_index *position, int64_t count,
                                      const int32_t *values) {
  balun_index_pool *pool = position->pool;
  size_t size_bytes = (size_t)count * sizeof *values;
  void **slot = balun_table_slot(pool->arena, &pool->tables, values, size_bytes);
  if (!*slot) {
    balun_index_table table = {count, values[0], values[0],
                               balun_duplicate(pool->arena, values, size_bytes)};
    for (int64_t i = 1; i < count; i++) {
      table.low = balun_min(table.low, values[i]);
      table.high = balun_max(table.high, values[i]);
    }
    *slot = balun_duplicate(pool->arena, &table, sizeof table);
  }

  // Jumps both ways make the ramp's known range wider than the table's.
  const balun_index_table *table = *slot;
  const balun_index *ramp = as_ramp(position, count, values);
  if (ramp && ramp->low >= table->low && ramp->high <= table->high)
    return ramp;
  return look_up(position, table);
}

typedef struct {
  balun_index_pool *pool;
  balun_replacer *replace;
  void *user;
  bool tables_too;
} rewriter;

static const balun_index *rewrite(const rewriter *r, const balun_index *x);

static const balun_index *rewrite_atom(const rewriter *r, const balun_atom *atom) {
  if (!atom->a || (atom->table && r->tables_too)) {
    const balun_index *replacement = r->replace(atom, r->user);
    return replacement ? replacement : make_atom(r->pool, *atom);
  }
  const balun_index *a = rewrite(r, atom->a);
  switch (atom->kind) {
  case BALUN_ATOM_DIV:
    return balun_index_div(a, atom->divisor);
  case BALUN_ATOM_MOD:
    return balun_index_mod(a, atom->divisor);
  case BALUN_ATOM_PRODUCT:
    return balun_index_mul(a, rewrite(r, atom->b));
  case BALUN_ATOM_NONNEGATIVE:
    return balun_index_nonnegative(a);
  case BALUN_ATOM_LOOKUP:
    if (atom->a->pool == r->pool)
      return look_up(a, atom->table);
    return balun_index_lookup(a, atom->table->count, atom->table->values);
  default:
    return extreme(atom->kind, a, rewrite(r, atom->b));
  }
}

static const balun_index *rewrite(const rewriter *r, const balun_index *x) {
  if (x->n_terms == 1 && x->terms[0].scale == 1 && x->constant == 0)
    return rewrite_atom(r, x->terms[0].atom);
  sum s;
  start_sum(&s, r->pool, x->constant);
  for (int i = 0; i < x->n_terms; i++)
    add_index(&s, rewrite_atom(r, x->terms[i].atom), x->terms[i].scale);
  return finish_sum(&s);
}

const balun_index *balun_index_rewrite(balun_index_pool *pool, const balun_index *x,
                                       balun_replacer *replace, void *user) {
  return rewrite(&(rewriter){pool, replace, user, false}, x);
}

const balun_index *balun_index_rewrite_tables(const balun_index *x, balun_replacer *replace,
                                              void *user) {
  return rewrite(&(rewriter){x->pool, replace, user, true}, x);
}

static const balun_index *replace_variable(const balun_atom *leaf, void *user) {
  const balun_index *const *values = user;
  return leaf->kind == BALUN_ATOM_VARIABLE ? values[leaf->id] : NULL;
}

const balun_index *balun_index_substitute(const balun_index *x, const balun_index *const *values) {
  return x->variables ? balun_index_rewrite(x->pool, x, replace_variable, (void *)values) : x;
}
