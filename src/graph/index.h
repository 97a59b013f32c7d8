// Integer expressions with known ranges: how every tensor and every buffer is addressed.
//
// An index is a constant plus a sum of scaled atoms, in one canonical form, and interned: equal
// expressions are equal pointers. Building one simplifies it by the ranges of its parts, so the
// divisions that a reshape brings vanish when the next reshape, or a loop nest, lines up with them.
// Division rounds down.
#ifndef BALUN_GRAPH_INDEX_H
#define BALUN_GRAPH_INDEX_H

#include <stdbool.h>
#include <stdint.h>

#include "base/table.h"
#include "base/text.h"

typedef struct balun_index balun_index;

// Start with {.arena = arena}.
typedef struct balun_index_pool {
  balun_arena *arena;
  balun_table indices, atoms, tables;
  int n_atoms;
} balun_index_pool;

typedef enum balun_atom_kind {
  BALUN_ATOM_VARIABLE,    // number `id`: an axis, or a value of a kernel
  BALUN_ATOM_SYMBOL,      // number `id`: a run-time size, or the step of a loop
  BALUN_ATOM_DIV,         // a / divisor
  BALUN_ATOM_MOD,         // a % divisor
  BALUN_ATOM_MIN,         // min(a, b)
  BALUN_ATOM_MAX,         // max(a, b)
  BALUN_ATOM_PRODUCT,     // a * b
  BALUN_ATOM_NONNEGATIVE, // 1 if a >= 0, else 0
  BALUN_ATOM_LOOKUP,      // table[a], where a is inside the table
} balun_atom_kind;

typedef struct balun_index_table {
  int64_t count, low, high;
  const int32_t *values;
} balun_index_table;

typedef struct balun_atom {
  balun_atom_kind kind;
  int id;
  const balun_index *a, *b;
  int64_t divisor;
  const balun_index_table *table;
  int64_t low, high; // inclusive
  uint64_t variables;
  int last_symbol;
  int weight;
  int order; // of creation
} balun_atom;

typedef struct balun_term {
  int64_t scale;
  const balun_atom *atom;
} balun_term;

struct balun_index {
  balun_index_pool *pool;
  int64_t low, high;  // inclusive
  uint64_t variables; // balun_variable_bit of each variable in it
  int last_symbol;    // the highest id of a symbol in it, or -1
  int weight;         // how many atoms it has when written out
  int n_terms;
  int64_t constant;
  balun_term terms[];
};

// Each reshape that does not simplify can double an index. Stop composing them past this weight.
enum { BALUN_HEAVY_INDEX = 100 };

// Variables from 63 up share the last bit.
static inline uint64_t balun_variable_bit(int id) {
  return (uint64_t)1 << (id < 63 ? id : 63);
}

static inline bool balun_index_is_constant(const balun_index *x) {
  return x->n_terms == 0;
}

static inline bool balun_index_is(const balun_index *x, int64_t value) {
  return x->n_terms == 0 && x->constant == value;
}

const balun_index *balun_index_constant(balun_index_pool *pool, int64_t value);
// Runs from 0 to extent - 1. It is the constant 0 if the extent is 1 or less.
const balun_index *balun_index_variable(balun_index_pool *pool, int id, int64_t extent);
const balun_index *balun_index_symbol(balun_index_pool *pool, int id, int64_t low, int64_t high);
const balun_index *balun_index_of_atom(balun_index_pool *pool, const balun_atom *atom);

const balun_index *balun_index_add(const balun_index *a, const balun_index *b);
const balun_index *balun_index_sub(const balun_index *a, const balun_index *b);
const balun_index *balun_index_shift(const balun_index *a, int64_t constant);
const balun_index *balun_index_scale(const balun_index *a, int64_t factor);
// a + b * factor
const balun_index *balun_index_add_scaled(const balun_index *a, const balun_index *b,
                                          int64_t factor);
const balun_index *balun_index_mul(const balun_index *a, const balun_index *b);
const balun_index *balun_index_div(const balun_index *a, int64_t divisor); // divisor > 0
const balun_index *balun_index_mod(const balun_index *a, int64_t divisor); // divisor > 0
const balun_index *balun_index_min(const balun_index *a, const balun_index *b);
const balun_index *balun_index_max(const balun_index *a, const balun_index *b);
const balun_index *balun_index_clamp(const balun_index *a, int64_t low, int64_t high);

// Conditions are 0 or 1, and balun_index_mul is their "and".
const balun_index *balun_index_nonnegative(const balun_index *a);
const balun_index *balun_index_less(const balun_index *a, const balun_index *b);
const balun_index *balun_index_equal(const balun_index *a, const balun_index *b);
const balun_index *balun_index_within(const balun_index *a, int64_t extent); // 0 <= a < extent

// values[position], with the position clamped into the table. Copies the values.
const balun_index *balun_index_lookup(const balun_index *position, int64_t count,
                                      const int32_t *values);

// Replaces every variable or symbol for which `replace` does not return NULL, all at once.
// The result is in `pool`, which need not be x's.
typedef const balun_index *balun_replacer(const balun_atom *leaf, void *user);
const balun_index *balun_index_rewrite(balun_index_pool *pool, const balun_index *x,
                                       balun_replacer *replace, void *user);

// The same, and `replace` must also replace every lookup as a whole.
const balun_index *balun_index_rewrite_tables(const balun_index *x, balun_replacer *replace,
                                              void *user);

// Replaces variable k by values[k], all at once. NULL keeps a variable.
const balun_index *balun_index_substitute(const balun_index *x, const balun_index *const *values);

// Both arrays go by id. NULL stands for all zeros.
int64_t balun_index_evaluate(const balun_index *x, const int64_t *variables,
                             const int64_t *symbols);

// For people: "12*i0 + i1/2 + s0".
void balun_index_print(balun_text *text, const balun_index *x);

// The values that an index takes while some variables move and the others stand still:
// from `start`, which holds no moving variable, to start + extent - 1.
typedef struct balun_span {
  const balun_index *start;
  int64_t extent;
} balun_span;

balun_span balun_index_span(const balun_index *x, uint64_t moving);
balun_span balun_span_hull(balun_span a, balun_span b);

#endif
