// Short DFTs in registers, written as their mathematics. The kernel builder folds the signs and
// forms the FMAs.
#include <math.h>

#include "base/numbers.h"
#include "schedule/lower/value.h"

static balun_value times_i(balun_kernel *k, balun_value x) {
  return (balun_value){balun_compute(k, BALUN_OP_NEG, balun_imaginary(k, x), NULL), x.re};
}

static balun_value scaled(balun_kernel *k, balun_value x, double factor) {
  return balun_value_mul(k, x, (balun_value){balun_number(k, x.re->dtype, factor), NULL});
}

// With w = c (1 + i t), the factor c is left for the next sum to take into an FMA.
static balun_value rotate(balun_kernel *k, balun_value x, int64_t turns, int64_t n) {
  balun_element w = balun_root_of_unity(turns, n);
  if (fabs(w.im) > fabs(w.re)) {
    x = times_i(k, x);
    w = (balun_element){.re = w.im, .im = -w.re};
  }
  if (w.im != 0)
    x = balun_value_add(k, x, scaled(k, times_i(k, x), w.im / w.re));
  return scaled(k, x, w.re);
}

// Outputs j and n - j share their products, since their roots are conjugates.
static void prime_butterfly(balun_kernel *k, int n, int direction, balun_value *x) {
  balun_value *sums = BALUN_NEW(k->arena, balun_value, n), *differences = sums + n / 2;
  balun_value first = x[0];
  for (int i = 1; i <= n / 2; i++) {
    sums[i] = balun_value_add(k, x[i], x[n - i]);
    differences[i] = balun_value_sub(k, x[i], x[n - i]);
    x[0] = balun_value_add(k, x[0], sums[i]);
  }
  for (int j = 1; j <= n / 2; j++) {
    balun_value even = first, odd = {0};
    for (int i = 1; i <= n / 2; i++) {
      balun_element w = balun_root_of_unity((int64_t)direction * i * j, n);
      even = balun_value_add(k, even, scaled(k, sums[i], w.re));
      balun_value term = scaled(k, differences[i], w.im);
      odd = i == 1 ? term : balun_value_add(k, odd, term);
    }
    x[j] = balun_value_add(k, even, times_i(k, odd));
    x[n - j] = balun_value_sub(k, even, times_i(k, odd));
  }
}

static int smallest_factor(int n) {
  int factor = 2;
  while (n % factor)
    factor++;
  return factor;
}

void balun_butterfly(balun_kernel *k, int n, bool inverse, balun_value *x) {
  int direction = inverse ? 1 : -1, radix = smallest_factor(n), rest = n / radix;
  if (n == 2) {
    balun_value difference = balun_value_sub(k, x[0], x[1]);
    x[0] = balun_value_add(k, x[0], x[1]);
    x[1] = difference;
    return;
  }
  if (rest == 1) {
    prime_butterfly(k, n, direction, x);
    return;
  }

  // Coprime factors need no twiddles (Good and Thomas); others decimate in time.
  int power = radix;
  while (n / power % radix == 0)
    power *= radix;
  bool coprime = power < n;
  radix = coprime ? power : radix;
  rest = n / radix;

  balun_value *parts = BALUN_NEW(k->arena, balun_value, n + radix), *column = parts + n;
  for (int r = 0; r < radix; r++) {
    balun_value *part = &parts[(ptrdiff_t)r * rest];
    for (int i = 0; i < rest; i++)
      part[i] = x[(i * radix + (coprime ? r * rest : r)) % n];
    balun_butterfly(k, rest, inverse, part);
  }
  for (int j = 0; j < rest; j++) {
    for (int r = 0; r < radix; r++)
      column[r] = rotate(k, parts[r * rest + j], coprime ? 0 : direction * r * j, n);
    balun_butterfly(k, radix, inverse, column);
    for (int at = j; at < n; at += rest)
      x[at] = column[coprime ? at % radix : at / rest];
  }
}
