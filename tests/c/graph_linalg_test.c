// Transforms against the definition of the DFT, and factorizations against the equations that they
// solve. All are in double precision and well conditioned, so 1e-11 is thousands of roundings.
#include "graph_fixture.h"

static const double tolerance = 1e-11;

static number *plain_dft(const number *x, int64_t rows, int64_t columns) {
  number *y = BALUN_NEW(&memory, number, rows * columns);
  for (int64_t k = 0; k < rows * columns; k++)
    for (int64_t i = 0; i < rows * columns; i++) {
      int64_t down = k / columns * (i / columns) % rows, across = k * i % columns;
      double turns = (double)down / (double)rows + (double)across / (double)columns;
      y[k] += x[i] * cexp(-2 * M_PI * turns * I);
    }
  return y;
}

static void transforms_have_any_lengths(void **state) {
  (void)state;
  static const int64_t shapes[][2] = {{1, 1}, {1, 2}, {1, 64}, {1, 97}, {3, 1}, {4, 6}, {5, 7}};
  for (int k = 0; k < BALUN_COUNT(shapes); k++) {
    int64_t rows = shapes[k][0], columns = shapes[k][1], half = columns / 2 + 1;
    balun_shape shape = SHAPE(rows, columns);
    number *z = random_numbers(BALUN_C128, rows * columns), *spectrum = plain_dft(z, rows, columns);
    balun_tensor *y = balun_fft(g, BALUN_FFT, input_of(BALUN_C128, shape, z), shape);
    EXPECT_NEAR(y, rows * columns, spectrum, tolerance);
    EXPECT_NEAR(balun_fft(g, BALUN_IFFT, y, shape), rows * columns, z, tolerance);

    number *x = random_numbers(BALUN_F64, rows * columns);
    spectrum = plain_dft(x, rows, columns);
    for (int64_t i = 0; i < rows * half; i++)
      spectrum[i] = spectrum[i / half * columns + i % half];
    y = balun_fft(g, BALUN_RFFT, input_of(BALUN_F64, shape, x), shape);
    EXPECT_NEAR(y, rows * half, spectrum, tolerance);
    EXPECT_NEAR(balun_fft(g, BALUN_IRFFT, y, shape), rows * columns, x, tolerance);
  }
  EXPECT(balun_fft(g, BALUN_IRFFT, INPUT(BALUN_C64, SHAPE(2), 3 + I, 1 + I), SHAPE(2)), 2, 1);
}

static void a_butterfly_is_an_unscaled_dft_along_its_axis(void **state) {
  (void)state;
  const balun_node *x = INPUT(BALUN_C64, SHAPE(4, 2), 0, 1, 1, 0, 0, 0, 0, 0)->node;
  balun_tensor y = {.node = balun_node_butterfly(g, x, 0, true)};
  EXPECT_NEAR(&y, 8, LIST(number, 1, 1, I, 1, -1, 1, -I, 1), 1e-7);
}

// The helpers below take batches of two matrices.

static balun_tensor *random_matrices(int64_t rows, int64_t columns) {
  return input_of(BALUN_C128, SHAPE(2, rows, columns),
                  random_numbers(BALUN_C128, 2 * rows * columns));
}

static balun_tensor *product(balun_tensor *x, balun_tensor *y) {
  return balun_dot(g, x, y, &(balun_dot_config){AXES(0), AXES(0), AXES(2), AXES(1)}, BALUN_C128);
}

static balun_tensor *transposed(balun_tensor *x) {
  return balun_transpose(g, x, LIST(int, 0, 2, 1));
}

static balun_tensor *adjoint(balun_tensor *x) {
  return balun_unary(g, BALUN_CONJ, transposed(x));
}

// x where `row comparison column` holds, and `elsewhere` in the rest.
static balun_tensor *keep(balun_tensor *x, balun_function comparison, double elsewhere) {
  balun_shape shape = *balun_tensor_shape(x);
  balun_tensor *kept = balun_binary(g, comparison, balun_iota(g, BALUN_I32, shape, 1),
                                    balun_iota(g, BALUN_I32, shape, 2));
  return balun_select(g, kept, x, balun_scalar(g, BALUN_C128, elsewhere));
}

static balun_tensor *triangle(balun_tensor *x, bool lower, double elsewhere) {
  return keep(x, lower ? BALUN_GREATER_EQUAL : BALUN_LESS_EQUAL, elsewhere);
}

static balun_tensor *corner(balun_tensor *x, int64_t rows, int64_t columns) {
  return balun_slice(g, x, NULL, LIST(int64_t, 2, rows, columns), NULL);
}

#define EXPECT_SAME(x, y) EXPECT_NEAR(x, elements_now(y), evaluate(y), tolerance)

static void cholesky_reads_and_gives_one_triangle(void **state) {
  (void)state;
  balun_tensor *b = random_matrices(4, 9), *a = product(b, adjoint(b));
  balun_tensor *l = balun_cholesky(g, triangle(a, true, NAN), true);
  EXPECT_SAME(product(l, adjoint(l)), a);
  EXPECT_SAME(triangle(l, true, 0), l);
  EXPECT_SAME(balun_cholesky(g, triangle(a, false, NAN), false), adjoint(l));
  EXPECT(balun_cholesky(g, INPUT(BALUN_F32, SHAPE(2, 2), 1, 2, 2, 1), true), NAN, 0, NAN, NAN);
}

static void every_triangular_solve_meets_its_equation(void **state) {
  (void)state;
  for (int flags = 0; flags < 32; flags++) {
    fresh_graph();
    balun_solve_config c = {flags & 1, flags & 2, flags & 4, flags & 8, flags & 16};
    balun_tensor *a = keep(random_matrices(3, 3), BALUN_NOT_EQUAL, 3);
    balun_tensor *b = c.right_side ? random_matrices(2, 3) : random_matrices(3, 2);
    balun_tensor *x = balun_triangular_solve(g, triangle(a, c.lower, NAN), b, c);

    a = triangle(c.unit_diagonal ? keep(a, BALUN_NOT_EQUAL, 1) : a, c.lower, 0);
    a = c.transpose ? transposed(a) : a;
    a = c.conjugate ? balun_unary(g, BALUN_CONJ, a) : a;
    EXPECT_SAME(c.right_side ? product(x, a) : product(a, x), b);
  }
}

static void lu_pivots_as_lapack_does(void **state) {
  (void)state;
  balun_tensor *pivots, *permutation;
  EXPECT(balun_lu(g, INPUT(BALUN_F32, SHAPE(3, 2), 1, 5, 2, 4, 4, 4), &pivots, &permutation), 4, 4,
         0.25, 4, 0.5, 0.5);
  EXPECT(pivots, 2, 2);
  EXPECT(permutation, 2, 0, 1);

  balun_tensor *a = random_matrices(4, 5), *packed = balun_lu(g, a, NULL, &permutation);
  balun_tensor *l = keep(triangle(corner(packed, 4, 4), true, 0), BALUN_NOT_EQUAL, 1);
  balun_gather_config rows = {AXES(2), AXES(1), AXES(1), AXES(0), AXES(0), 2, {1, 1, 5}};
  EXPECT_SAME(product(l, triangle(packed, false, 0)), balun_gather(g, a, permutation, &rows));
}

static void qr_and_its_reflectors_rebuild_the_matrix(void **state) {
  (void)state;
  balun_tensor *taus;
  EXPECT(balun_qr(g, INPUT(BALUN_F64, SHAPE(2, 1), 3, 4), &taus), -5, 0.5);
  EXPECT(taus, 1.6);

  for (int64_t columns = 1; columns <= 5; columns += 2) {
    balun_tensor *a = random_matrices(5, columns), *packed = balun_qr(g, a, &taus);
    balun_tensor *q = balun_householder_product(g, packed, taus), *gram = product(adjoint(q), q);
    EXPECT_SAME(product(q, triangle(corner(packed, columns, columns), false, 0)), a);
    EXPECT_SAME(gram, keep(keep(gram, BALUN_EQUAL, 0), BALUN_NOT_EQUAL, 1));
  }
}

static void eigenvectors_diagonalize_either_triangle(void **state) {
  (void)state;
  balun_tensor *values;
  balun_eigh(g, INPUT(BALUN_C64, SHAPE(2, 2), 2, I, -I, 2), true, &values);
  EXPECT(values, 1, 3);

  balun_tensor *b = random_matrices(6, 6), *a = balun_binary(g, BALUN_ADD, b, adjoint(b));
  for (int lower = 0; lower < 2; lower++) {
    balun_tensor *v = balun_eigh(g, triangle(a, lower, NAN), lower, &values);
    values =
        balun_broadcast(g, balun_convert(g, values, BALUN_C128), SHAPE(2, 6, 6), LIST(int, 0, 2));
    EXPECT_SAME(product(balun_binary(g, BALUN_MULTIPLY, v, values), adjoint(v)), a);
  }
}

static void empty_matrices_have_empty_factors(void **state) {
  (void)state;
  balun_tensor *pivots, *permutation;
  EXPECT_NEAR(balun_lu(g, counting(BALUN_F32, SHAPE(3, 0)), &pivots, &permutation), 0, NULL, 0);
  EXPECT_NEAR(pivots, 0, NULL, 0);
  EXPECT(permutation, 0, 1, 2);
  EXPECT_NEAR(balun_cholesky(g, counting(BALUN_F32, SHAPE(0, 2, 2)), false), 0, NULL, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      GRAPH_TEST(transforms_have_any_lengths),
      GRAPH_TEST(a_butterfly_is_an_unscaled_dft_along_its_axis),
      GRAPH_TEST(cholesky_reads_and_gives_one_triangle),
      GRAPH_TEST(every_triangular_solve_meets_its_equation),
      GRAPH_TEST(lu_pivots_as_lapack_does),
      GRAPH_TEST(qr_and_its_reflectors_rebuild_the_matrix),
      GRAPH_TEST(eigenvectors_diagonalize_either_triangle),
      GRAPH_TEST(empty_matrices_have_empty_factors),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
