// Rules for the LAPACK and cuSOLVER calls in a module that JAX lowered for `cpu` or `cuda`.
//
// Each is the builder of the same factorization. JAX reads a call's last result, its status, only
// to put NaN in place of a failed factorization. The builders do that themselves, so it is always
// 0.
#include "stablehlo/lower.h"

static const balun_mlir_attribute *option(const balun_site *s, const char *name) {
  const balun_mlir_attribute *config = balun_site_attribute(
      s, balun_site_has(s, "mhlo.backend_config") ? "mhlo.backend_config" : "backend_config");
  return balun_mlir_find(config, name);
}

// LAPACK's options are the codes of letters, and cuSOLVER's are booleans.
static bool option_is(const balun_site *s, const char *name, int64_t value) {
  int64_t found;
  if (!option(s, name) || balun_integers_of(s, option(s, name), 1, &found) != 1)
    balun_site_invalid(s, "its configuration must give %s", name);
  return found == value;
}

static bool is_lower(const balun_site *s) {
  return option(s, "lower") ? option_is(s, "lower", true) : option_is(s, "uplo", 'L');
}

static void report_success(balun_site *s) {
  const balun_mlir_type *status = balun_site_result(s, s->n_out - 1);
  s->out[s->n_out - 1] = balun_filled(s->g, balun_scalar(s->g, BALUN_I32, 0), &status->shape);
}

static void lower_potrf(balun_site *s) {
  s->out[0] = balun_cholesky(s->g, s->in[0], is_lower(s));
  report_success(s);
}

static void lower_getrf(balun_site *s) {
  balun_tensor *pivots;
  s->out[0] = balun_lu(s->g, s->in[0], &pivots, NULL);
  s->out[1] = balun_with_number(s->g, BALUN_ADD, pivots, 1);
  report_success(s);
}

static void lower_geqrf(balun_site *s) {
  s->out[0] = balun_qr(s->g, s->in[0], &s->out[1]);
}

static void lower_orgqr(balun_site *s) {
  s->out[0] = balun_householder_product(s->g, s->in[0], s->in[1]);
}

static void lower_syevd(balun_site *s) {
  s->out[0] = balun_eigh(s->g, s->in[0], is_lower(s), &s->out[1]);
  report_success(s);
}

static void lower_trsm(balun_site *s) {
  balun_solve_config config = {
      .right_side = option_is(s, "side", 'R'),
      .lower = is_lower(s),
      .unit_diagonal = option_is(s, "diag", 'U'),
      .transpose = !option_is(s, "trans_x", 'N'),
      .conjugate = option_is(s, "trans_x", 'C'),
  };
  s->out[0] = balun_triangular_solve(s->g, s->in[0], s->in[1], config);
}

// ---- From pivots to a permutation: each row is followed back through the swaps, the last first.
// The carries are where the rows are, and the number of the swap.

static balun_tensor *swaps_remain(balun_graph *g, balun_tensor *const *carries, void *user) {
  (void)user;
  return balun_with_number(g, BALUN_GREATER_EQUAL, carries[1], 0);
}

static void undo_swap(balun_graph *g, balun_tensor *const *carries, balun_tensor **next,
                      void *user) {
  balun_tensor *pivots = user, *rows = carries[0], *swap = carries[1], *start[BALUN_MAX_RANK];
  balun_shape column = *balun_tensor_shape(pivots);
  int last = column.rank - 1, axes[BALUN_MAX_RANK];
  for (int k = 0; k <= last; k++) {
    start[k] = k == last ? swap : balun_scalar(g, BALUN_I32, 0);
    axes[k] = k;
  }
  column.dims[last] = 1;
  balun_tensor *pivot = balun_broadcast(g, balun_dynamic_slice(g, pivots, start, column.dims),
                                        *balun_tensor_shape(rows), axes);

  next[0] = balun_select(g, balun_binary(g, BALUN_EQUAL, rows, swap), pivot,
                         balun_select(g, balun_binary(g, BALUN_EQUAL, rows, pivot), swap, rows));
  next[1] = balun_with_number(g, BALUN_SUBTRACT, swap, 1);
}

static void lower_pivots_to_permutation(balun_site *s) {
  const balun_shape *shape = &balun_site_result(s, 0)->shape;
  int last = shape->rank - 1;
  if (last < 0 || balun_rank(s->in[0]) != shape->rank)
    balun_site_invalid(s, "its operand and result must have one rank, of at least 1");

  int64_t n_swaps = balun_tensor_shape(s->in[0])->dims[last];
  balun_tensor *carries[] = {balun_iota(s->g, BALUN_I32, *shape, last),
                             balun_scalar(s->g, BALUN_I32, (double)n_swaps - 1)};
  if (n_swaps > 0)
    balun_while(s->g, &(balun_loop_config){2, swaps_remain, undo_swap, s->in[0]}, carries);
  s->out[0] = carries[0];
}

#define ROUTINE(name, n_in, n_out, lower) \
  { "@lapack_" name "_ffi", n_in, n_out, lower, 0, false }
#define IN_ALL_TYPES(real, complex, ...)                          \
  ROUTINE("s" real, __VA_ARGS__), ROUTINE("d" real, __VA_ARGS__), \
      ROUTINE("c" complex, __VA_ARGS__), ROUTINE("z" complex, __VA_ARGS__)

const balun_rule balun_lapack_rules[] = {
    IN_ALL_TYPES("potrf", "potrf", 1, 2, lower_potrf),
    IN_ALL_TYPES("getrf", "getrf", 1, 3, lower_getrf),
    IN_ALL_TYPES("geqrf", "geqrf", 1, 2, lower_geqrf),
    IN_ALL_TYPES("orgqr", "ungqr", 2, 1, lower_orgqr),
    IN_ALL_TYPES("syevd", "heevd", 1, 3, lower_syevd),
    IN_ALL_TYPES("trsm", "trsm", 2, 1, lower_trsm),
    {"@cusolver_potrf_ffi", 1, 2, lower_potrf, 0, false},
    {"@cusolver_getrf_ffi", 1, 3, lower_getrf, 0, false},
    {"@cusolver_geqrf_ffi", 1, 2, lower_geqrf, 0, false},
    {"@cusolver_orgqr_ffi", 2, 1, lower_orgqr, 0, false},
    {"@cusolver_syevd_ffi", 1, 3, lower_syevd, 0, false},
    {"@cu_lu_pivots_to_permutation", 1, 1, lower_pivots_to_permutation, 0, false},

    // What JAX calls geqrf and orgqr for `tpu`.
    {"@Qr", 1, 2, lower_geqrf, 0, false},
    {"@ProductOfElementaryHouseholderReflectors", 2, 1, lower_orgqr, 0, false},
    {0},
};
