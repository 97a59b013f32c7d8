// The ops that one lane computes a block at a time, fully unrolled. The expansion pass leaves only
// small ones.
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "schedule/lower/value.h"

uint32_t balun_coupled_axes(const balun_node *x, int operand) {
  uint32_t last = x->shape.rank ? 1U << (x->shape.rank - 1) : 0, rows = last >> 1;
  switch (x->op) {
  case BALUN_OP_BUTTERFLY:
    return 1U << x->attr.number;
  case BALUN_OP_CUMULATIVE:
    return last;
  case BALUN_OP_CHOLESKY:
  case BALUN_OP_LU:
    return rows | last;
  case BALUN_OP_SOLVE:
    return operand == 0 ? rows | last : rows;
  default:
    return 0;
  }
}

int64_t balun_block_elements(const balun_shape *shape, uint32_t axes) {
  int64_t count = 1;
  for (int k = 0; k < shape->rank; k++)
    count *= axes >> k & 1 ? shape->dims[k] : 1;
  return count;
}

static balun_value real_number(balun_kernel *k, balun_value like, double number) {
  return (balun_value){balun_number(k, like.re->dtype, number), NULL};
}

static balun_value minus_product(balun_kernel *k, balun_value total, balun_value a, balun_value b) {
  return balun_value_combine(k, BALUN_OP_ADD, total, balun_value_neg(k, balun_value_mul(k, a, b)));
}

static void cholesky(balun_kernel *k, int n, const balun_value *a, balun_value *l) {
  balun_value zero = real_number(k, a[0], 0);
  balun_instr *positive = NULL;
  for (int j = 0; j < n; j++) {
    balun_value scale = {0};
    for (int i = 0; i < j; i++)
      l[i * n + j] = zero;
    for (int i = j; i < n; i++) {
      balun_value rest = a[i * n + j];
      for (int m = 0; m < j; m++)
        rest = minus_product(k, rest, l[i * n + m], balun_value_conj(k, l[j * n + m]));
      if (i > j) {
        l[i * n + j] = balun_value_mul(k, rest, scale);
        continue;
      }
      // A bad pivot makes all later ones NaN, so the last one speaks for all.
      positive = balun_compute(k, BALUN_OP_LT, zero.re, rest.re);
      scale.re = balun_compute(k, BALUN_OP_RSQRT, rest.re, NULL);
      l[j * n + j] = (balun_value){balun_compute_loosely(k, BALUN_OP_SQRT, rest.re, NULL), NULL};
    }
  }
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++)
      l[i * n + j] = balun_value_pick(k, positive, l[i * n + j], real_number(k, zero, NAN));
}

static void solve(balun_kernel *k, int n, bool unit_diagonal, const balun_value *a,
                  const balun_value *b, balun_value *x) {
  for (int i = 0; i < n; i++) {
    x[i] = b[i];
    for (int j = 0; j < i; j++)
      x[i] = minus_product(k, x[i], a[i * n + j], x[j]);
    if (unit_diagonal)
      continue;
    // A complex reciprocal is long, and does not have to wait for the rows above.
    balun_value diagonal = a[i * n + i];
    x[i] = diagonal.im
               ? balun_value_mul(k, x[i], balun_value_div(k, real_number(k, x[i], 1), diagonal))
               : balun_value_div(k, x[i], diagonal);
  }
}

static balun_instr *pivot_size(balun_kernel *k, balun_value x) {
  balun_instr *im = balun_compute(k, BALUN_OP_ABS, balun_imaginary(k, x), NULL);
  return balun_compute(k, BALUN_OP_ADD, balun_compute(k, BALUN_OP_ABS, x.re, NULL), im);
}

// Swaps row j with the best pivot's, the permutation included, and notes which that was.
static void swap_in_pivot(balun_kernel *k, int rows, int columns, int j, balun_value *lu) {
  int width = columns + 2;
  balun_value pivot = real_number(k, lu[0], j);
  balun_instr *largest = pivot_size(k, lu[j * width + j]);
  for (int i = j + 1; i < rows; i++) {
    balun_instr *size = pivot_size(k, lu[i * width + j]);
    balun_instr *better = balun_compute(k, BALUN_OP_LT, largest, size);
    largest = balun_pick(k, better, size, largest);
    pivot = balun_value_pick(k, better, real_number(k, pivot, i), pivot);
  }
  for (int i = j + 1; i < rows; i++) {
    balun_instr *chosen = balun_compute(k, BALUN_OP_EQ, pivot.re, real_number(k, pivot, i).re);
    for (int c = 0; c < width; c++) {
      balun_value upper = lu[j * width + c], lower = lu[i * width + c];
      lu[j * width + c] = balun_value_pick(k, chosen, lower, upper);
      lu[i * width + c] = balun_value_pick(k, chosen, upper, lower);
    }
  }
  lu[j * width + columns] = pivot;
}

static void factor_lu(balun_kernel *k, int rows, int columns, const balun_value *a,
                      balun_value *lu) {
  int width = columns + 2;
  balun_value zero = real_number(k, a[0], 0), one = real_number(k, a[0], 1);
  for (int i = 0; i < rows; i++) {
    memcpy(&lu[(ptrdiff_t)i * width], &a[(ptrdiff_t)i * columns], (size_t)columns * sizeof *a);
    lu[i * width + columns] = zero;
    lu[i * width + columns + 1] = real_number(k, zero, i);
  }
  for (int j = 0; j < rows && j < columns; j++) {
    swap_in_pivot(k, rows, columns, j, lu);
    balun_value pivot = lu[j * width + j];
    balun_instr *singular = balun_compute(k, BALUN_OP_EQ, pivot_size(k, pivot), zero.re);
    balun_value scale = balun_value_div(k, one, balun_value_pick(k, singular, one, pivot));
    for (int i = j + 1; i < rows; i++) {
      balun_value factor = lu[i * width + j] = balun_value_mul(k, lu[i * width + j], scale);
      for (int c = j + 1; c < columns; c++)
        lu[i * width + c] = minus_product(k, lu[i * width + c], factor, lu[j * width + c]);
    }
  }
}

static void accumulate(balun_kernel *k, const balun_node *x, int n, balun_value *values) {
  for (int i = 1; i < n; i++)
    values[i] = balun_value_combine(k, (balun_op)x->attr.variant, values[i - 1], values[i]);
}

void balun_compute_block(balun_kernel *k, const balun_node *x, balun_value *const *in,
                         balun_value *out) {
  const balun_shape *shape = &x->in[0]->shape;
  int count = (int)balun_block_elements(&x->shape, balun_coupled_axes(x, -1));
  int columns = (int)shape->dims[shape->rank - 1];
  if (x->op == BALUN_OP_CHOLESKY) {
    cholesky(k, columns, in[0], out);
  } else if (x->op == BALUN_OP_SOLVE) {
    solve(k, columns, x->attr.variant, in[0], in[1], out);
  } else if (x->op == BALUN_OP_LU) {
    factor_lu(k, (int)shape->dims[shape->rank - 2], columns, in[0], out);
  } else {
    memcpy(out, in[0], (size_t)count * sizeof *out);
    if (x->op == BALUN_OP_BUTTERFLY)
      balun_butterfly(k, count, x->attr.variant, out);
    else
      accumulate(k, x, count, out);
  }
}
