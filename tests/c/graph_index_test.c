// Properties of the index algebra, on random expressions over three variables and a symbol. Each
// expression is built beside a table of its values at every point, computed directly.
#include "graph_fixture.h"

enum { N_LEAVES = 4, N_POINTS = 4 * 6 * 3 * 3, N_ROUNDS = 6000 };

static const int64_t extents[N_LEAVES] = {4, 6, 3, 3}; // the last is the symbol's

typedef struct sample {
  const balun_index *index;
  int64_t values[N_POINTS];
} sample;

static void coordinates(int point, int64_t *leaves) {
  for (int k = 0; k < N_LEAVES; point /= (int)extents[k++])
    leaves[k] = point % extents[k];
}

static int64_t value_at(const balun_index *x, int point) {
  int64_t leaves[N_LEAVES];
  coordinates(point, leaves);
  return balun_index_evaluate(x, leaves, leaves + N_LEAVES - 1);
}

// A sum of leaves whose scales are often each other's multiples, as a reshape's are.
static sample random_sum(void) {
  static const int64_t scales[] = {0, 0, 0, 1, 1, -1, 2, 3, 4, 6, -6, 12, 18, 24};
  int64_t constant = random_integer(0, 1) ? 0 : random_integer(-9, 9), factors[N_LEAVES],
          leaves[N_LEAVES];
  sample s = {.index = balun_index_constant(&g->pool, constant)};
  for (int k = 0; k < N_LEAVES; k++) {
    factors[k] = scales[random_integer(0, BALUN_COUNT(scales) - 1)];
    const balun_index *leaf = k < N_LEAVES - 1 ? balun_index_variable(&g->pool, k, extents[k])
                                               : balun_index_symbol(&g->pool, 0, 0, extents[k] - 1);
    s.index = balun_index_add_scaled(s.index, leaf, factors[k]);
  }
  for (int point = 0; point < N_POINTS; point++) {
    coordinates(point, leaves);
    s.values[point] = constant;
    for (int k = 0; k < N_LEAVES; k++)
      s.values[point] += factors[k] * leaves[k];
  }
  return s;
}

// Sets the sample from an expression and its direct form, in which x and y are a's and b's values.
#define DEFINE(expression, direct)                    \
  s.index = expression;                               \
  for (int point = 0; point < N_POINTS; point++) {    \
    int64_t x = a.values[point], y = b.values[point]; \
    s.values[point] = ((void)y, (direct));            \
  }                                                   \
  return s

static sample random_sample(int depth) {
  if (depth == 0)
    return random_sum();
  sample s, a = random_sample(depth - 1), b = random_sample((int)random_integer(0, depth - 1));
  int64_t n = random_integer(1, 12), m = random_integer(1, 4);
  int32_t table[12];
  for (int i = 0; i < n; i++)
    table[i] = (int32_t)(m * i + (random_integer(0, m) ? 0 : random_integer(-5, 5)));

  switch (random_integer(0, 11)) {
  case 0:
    DEFINE(balun_index_add_scaled(a.index, b.index, n - 4), x + y * (n - 4));
  case 1:
  case 2:
    DEFINE(balun_index_div(a.index, n), balun_floor_div(x, n));
  case 3:
  case 4:
    DEFINE(balun_index_mod(a.index, n), balun_floor_mod(x, n));
  case 5:
    DEFINE(balun_index_min(a.index, b.index), balun_min(x, y));
  case 6:
    DEFINE(balun_index_clamp(a.index, m, m + n), balun_min(balun_max(x, m), m + n));
  case 7:
    DEFINE(balun_index_mul(a.index, b.index), x * y);
  case 8:
    DEFINE(balun_index_less(a.index, b.index), x < y);
  case 9:
    DEFINE(balun_index_within(a.index, n), x >= 0 && x < n);
  case 10:
    DEFINE(balun_index_lookup(a.index, n, table), table[balun_min(balun_max(x, 0), n - 1)]);
  default:
    DEFINE(balun_index_add_scaled(balun_index_mod(a.index, n),
                                  balun_index_mod(balun_index_div(a.index, n), m), n),
           balun_floor_mod(x, n * m));
  }
}

static void require(bool holds, const char *property, const balun_index *x, int point) {
  if (holds)
    return;
  balun_text text = {.arena = &memory};
  balun_index_print(&text, x);
  fail_msg("%s fails at point %d for %s", property, point, text.data);
}

static void simplifying_keeps_values_and_ranges_hold_them(void **state) {
  (void)state;
  for (int round = 0; round < N_ROUNDS; round++) {
    sample s = random_sample(1 + round % 3);
    for (int point = 0; point < N_POINTS; point++) {
      int64_t value = s.values[point];
      require(value_at(s.index, point) == value, "the value", s.index, point);
      require(s.index->low <= value && value <= s.index->high, "the range", s.index, point);
    }
  }
}

static void spans_hold_every_value(void **state) {
  (void)state;
  for (int round = 0; round < N_ROUNDS; round++) {
    sample a = random_sample(1 + round % 3), b = random_sample(round % 2);
    uint64_t moving = (uint64_t)random_integer(1, 7);
    balun_span own = balun_index_span(a.index, moving);
    balun_span hull = balun_span_hull(own, balun_index_span(b.index, moving));
    require(!((own.start->variables | hull.start->variables) & moving), "a fixed start", a.index,
            0);

    for (int point = 0; point < N_POINTS; point++) {
      int64_t offset = a.values[point] - value_at(own.start, point);
      require(offset >= 0 && offset < own.extent, "the span", a.index, point);
      int64_t start = value_at(hull.start, point);
      require(balun_min(a.values[point], b.values[point]) >= start &&
                  balun_max(a.values[point], b.values[point]) < start + hull.extent,
              "the hull", a.index, point);
    }
  }
}

static void substituting_composes(void **state) {
  (void)state;
  for (int round = 0; round < N_ROUNDS; round++) {
    sample outer = random_sample(1 + round % 2), inner = random_sample(round % 2);
    const balun_index *second = balun_index_mod(inner.index, extents[1]);
    const balun_index *composed =
        balun_index_substitute(outer.index, LIST(const balun_index *, NULL, second, NULL));
    for (int point = 0; point < N_POINTS; point++) {
      int64_t moved =
          balun_floor_mod(inner.values[point], extents[1]) - point / extents[0] % extents[1];
      require(value_at(composed, point) == outer.values[point + moved * extents[0]], "the value",
              composed, point);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      GRAPH_TEST(simplifying_keeps_values_and_ranges_hold_them),
      GRAPH_TEST(spans_hold_every_value),
      GRAPH_TEST(substituting_composes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
