// The interpreter's factorizations: the unblocked textbook algorithms with LAPACK's conventions,
// and Jacobi rotations for eigenvalues. A real matrix is a complex one that stays real.
#include <math.h>

#include "base/numbers.h"
#include "graph/interpret/transforms.h"

enum { MAX_SWEEPS = 60 };

typedef struct matrix {
  double complex *data;
  int64_t rows, columns;
} matrix;

#define AT(m, i, j) ((m).data[(i) * (m).columns + (j)])

static void swap(double complex *a, double complex *b) {
  double complex first = *a;
  *a = *b;
  *b = first;
}

static void copy_into(matrix out, matrix a) {
  for (int64_t i = 0; i < a.rows; i++)
    for (int64_t j = 0; j < a.columns; j++)
      AT(out, i, j) = AT(a, i, j);
}

static void fill_lower(matrix l, double complex value) {
  for (int64_t i = 0; i < l.rows; i++)
    for (int64_t j = 0; j <= i; j++)
      AT(l, i, j) = value;
}

static void cholesky(matrix a, matrix l) {
  for (int64_t j = 0; j < a.rows; j++)
    for (int64_t i = j; i < a.rows; i++) {
      double complex rest = AT(a, i, j);
      for (int64_t k = 0; k < j; k++)
        rest -= AT(l, i, k) * conj(AT(l, j, k));
      if (i == j && !(creal(rest) > 0)) {
        fill_lower(l, __builtin_complex((double)NAN, (double)NAN));
        return;
      }
      AT(l, i, j) = i == j ? sqrt(creal(rest)) : rest / creal(AT(l, j, j));
    }
}

// Dividing by a real number as a complex one would turn an infinite result into NaN.
static double complex quotient(double complex x, double complex y) {
  return cimag(x) == 0 && cimag(y) == 0 ? creal(x) / creal(y) : x / y;
}

static void solve(matrix a, matrix b, bool unit_diagonal, matrix x) {
  for (int64_t i = 0; i < b.rows; i++)
    for (int64_t j = 0; j < b.columns; j++) {
      double complex rest = AT(b, i, j);
      for (int64_t k = 0; k < i; k++)
        rest -= AT(a, i, k) * AT(x, k, j);
      AT(x, i, j) = unit_diagonal ? rest : quotient(rest, AT(a, i, i));
    }
}

static double pivot_size(double complex x) {
  return fabs(creal(x)) + fabs(cimag(x));
}

static void lu(matrix a, matrix out) {
  int64_t m = a.rows, n = a.columns;
  copy_into(out, a);
  for (int64_t i = 0; i < m; i++)
    AT(out, i, n + 1) = (double)i;

  for (int64_t k = 0; k < balun_min(m, n); k++) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < m; i++)
      if (pivot_size(AT(out, i, k)) > pivot_size(AT(out, pivot, k)))
        pivot = i;
    for (int64_t j = 0; j < n + 2; j++)
      swap(&AT(out, k, j), &AT(out, pivot, j));
    AT(out, k, n) = (double)pivot;

    for (int64_t i = k + 1; i < m && AT(out, k, k) != 0; i++) {
      AT(out, i, k) = quotient(AT(out, i, k), AT(out, k, k));
      for (int64_t j = k + 1; j < n; j++)
        AT(out, i, j) -= AT(out, i, k) * AT(out, k, j);
    }
  }
}

// Turns column k, from the diagonal down to row m, into its reflector. Returns tau.
static double complex make_reflector(matrix a, int64_t m, int64_t k) {
  double complex alpha = AT(a, k, k);
  double below = 0;
  for (int64_t i = k + 1; i < m; i++)
    below = hypot(below, cabs(AT(a, i, k)));
  if (below == 0 && cimag(alpha) == 0)
    return 0;

  double beta = -copysign(hypot(cabs(alpha), below), creal(alpha));
  for (int64_t i = k + 1; i < m; i++)
    AT(a, i, k) /= alpha - beta;
  AT(a, k, k) = beta;
  return (beta - alpha) / beta;
}

// Applies I - tau v v^H to column j of b, where v is reflector k.
static void reflect_column(matrix packed, int64_t k, double complex tau, matrix b, int64_t j) {
  int64_t m = packed.rows - 1;
  double complex overlap = AT(b, k, j);
  for (int64_t i = k + 1; i < m; i++)
    overlap += conj(AT(packed, i, k)) * AT(b, i, j);
  overlap *= tau;
  AT(b, k, j) -= overlap;
  for (int64_t i = k + 1; i < m; i++)
    AT(b, i, j) -= AT(packed, i, k) * overlap;
}

static void qr(matrix a, matrix out) {
  int64_t m = a.rows, n = a.columns;
  copy_into(out, a);
  for (int64_t k = 0; k < balun_min(m, n); k++) {
    double complex tau = AT(out, m, k) = make_reflector(out, m, k);
    for (int64_t j = k + 1; j < n; j++)
      reflect_column(out, k, conj(tau), out, j);
  }
}

static void reflect(matrix packed, matrix b, matrix out) {
  copy_into(out, b);
  for (int64_t k = packed.columns - 1; k >= 0; k--)
    for (int64_t j = 0; j < b.columns; j++)
      reflect_column(packed, k, AT(packed, b.rows, k), out, j);
}

static void rotate(double complex *x, double complex *y, double c, double complex s) {
  double complex first = *x;
  *x = c * first - conj(s) * *y;
  *y = s * first + c * *y;
}

// Zeroes a[p][q], unless it is negligible, by a rotation that also goes into `vectors`.
static bool annihilate(matrix a, matrix vectors, int64_t p, int64_t q) {
  double off = cabs(AT(a, p, q)), first = creal(AT(a, p, p)), second = creal(AT(a, q, q));
  if (off <= 1e-18 * (fabs(first) + fabs(second)))
    return false;

  double theta = (second - first) / (2 * off);
  double t = copysign(1, theta) / (fabs(theta) + hypot(theta, 1)), c = 1 / hypot(t, 1);
  double complex s = t * c * (AT(a, p, q) / off);
  for (int64_t k = 0; k < a.rows; k++) {
    rotate(&AT(a, k, p), &AT(a, k, q), c, s);
    rotate(&AT(vectors, k, p), &AT(vectors, k, q), c, s);
  }
  for (int64_t k = 0; k < a.rows; k++)
    rotate(&AT(a, p, k), &AT(a, q, k), c, conj(s));
  AT(a, p, q) = AT(a, q, p) = 0;
  return true;
}

static void sort_columns_by_last_row(matrix m) {
  int64_t last = m.rows - 1;
  for (int64_t j = 0; j < m.columns; j++) {
    int64_t lowest = j;
    for (int64_t k = j + 1; k < m.columns; k++)
      if (creal(AT(m, last, k)) < creal(AT(m, last, lowest)))
        lowest = k;
    for (int64_t i = 0; i <= last; i++)
      swap(&AT(m, i, j), &AT(m, i, lowest));
  }
}

static void eigh(matrix a, matrix out) {
  int64_t n = a.rows;
  for (int64_t i = 0; i < n; i++) {
    AT(out, i, i) = 1;
    AT(a, i, i) = creal(AT(a, i, i));
    for (int64_t j = 0; j < i; j++)
      AT(a, j, i) = conj(AT(a, i, j));
  }

  bool rotated = true;
  for (int sweep = 0; rotated && sweep < MAX_SWEEPS; sweep++) {
    rotated = false;
    for (int64_t p = 0; p < n; p++)
      for (int64_t q = p + 1; q < n; q++)
        rotated |= annihilate(a, out, p, q);
  }
  for (int64_t i = 0; i < n; i++)
    AT(out, n, i) = creal(AT(a, i, i));
  sort_columns_by_last_row(out);
}

static matrix matrix_of(const balun_node *x, double complex *data, int64_t number) {
  int64_t rows = x->shape.dims[x->shape.rank - 2], columns = x->shape.dims[x->shape.rank - 1];
  return (matrix){data + number * rows * columns, rows, columns};
}

void balun_interpret_matrices(const balun_node *x, double complex *const *in, double complex *out) {
  int64_t count = 1;
  for (int k = 0; k < x->shape.rank - 2; k++)
    count *= x->shape.dims[k];

  for (int64_t i = 0; i < count; i++) {
    matrix a = matrix_of(x->in[0], in[0], i), result = matrix_of(x, out, i);
    if (x->op == BALUN_OP_CHOLESKY)
      cholesky(a, result);
    else if (x->op == BALUN_OP_SOLVE)
      solve(a, matrix_of(x, in[1], i), x->attr.variant, result);
    else if (x->op == BALUN_OP_LU)
      lu(a, result);
    else if (x->op == BALUN_OP_QR)
      qr(a, result);
    else if (x->op == BALUN_OP_REFLECT)
      reflect(a, matrix_of(x, in[1], i), result);
    else
      eigh(a, result);
  }
}
