// The interpreter's Fourier transforms: radix 2 for powers of two, and for any other length
// Bluestein's convolution with a chirp.
#include "graph/interpret/transforms.h"

typedef struct plan {
  int64_t length, padded; // the power of two that is transformed
  double complex *roots;
  double complex *chirp, *chirp_spectrum; // NULL if the length is a power of two
  double complex *row;                    // transformed in place
} plan;

// exp(-2 pi i k / n)
static double complex root(int64_t k, int64_t n) {
  balun_element w = balun_root_of_unity(-k, n);
  return __builtin_complex(w.re, w.im);
}

static void radix_two(const plan *p, double complex *x) {
  int64_t n = p->padded;
  for (int64_t i = 1, mirrored = 0; i < n; i++) {
    int64_t bit = n / 2;
    for (; mirrored & bit; bit /= 2)
      mirrored ^= bit;
    mirrored |= bit;
    if (i < mirrored) {
      double complex swapped = x[i];
      x[i] = x[mirrored];
      x[mirrored] = swapped;
    }
  }
  for (int64_t half = 1, stride = n / 2; half < n; half *= 2, stride /= 2)
    for (double complex *low = x; low < x + n; low += 2 * half)
      for (int64_t k = 0; k < half; k++) {
        double complex turned = low[half + k] * p->roots[k * stride];
        low[half + k] = low[k] - turned;
        low[k] += turned;
      }
}

static plan make_plan(balun_arena *arena, int64_t length) {
  bool direct = (length & (length - 1)) == 0;
  plan p = {.length = length, .padded = 1};
  while (p.padded < (direct ? length : 2 * length - 1))
    p.padded *= 2;
  p.row = BALUN_NEW(arena, double complex, p.padded);
  p.roots = BALUN_NEW(arena, double complex, p.padded / 2);
  for (int64_t k = 0; k < p.padded / 2; k++)
    p.roots[k] = root(k, p.padded);
  if (direct)
    return p;

  p.chirp = BALUN_NEW(arena, double complex, length);
  p.chirp_spectrum = BALUN_NEW(arena, double complex, p.padded);
  for (int64_t k = 0; k < length; k++) {
    p.chirp[k] = root(k * k, 2 * length);
    p.chirp_spectrum[k] = p.chirp_spectrum[(p.padded - k) % p.padded] = conj(p.chirp[k]);
  }
  radix_two(&p, p.chirp_spectrum);
  return p;
}

static void forward(const plan *p) {
  double complex *x = p->row;
  if (!p->chirp) {
    radix_two(p, x);
    return;
  }
  for (int64_t k = 0; k < p->padded; k++)
    x[k] = k < p->length ? x[k] * p->chirp[k] : 0;
  radix_two(p, x);
  for (int64_t k = 0; k < p->padded; k++)
    x[k] = conj(x[k] * p->chirp_spectrum[k]);
  radix_two(p, x);
  for (int64_t k = 0; k < p->length; k++)
    x[k] = conj(x[k]) * p->chirp[k] / (double)p->padded;
}

// Completes the spectrum of a real signal from its first half.
static void mirror(double complex *x, int64_t length) {
  x[0] = creal(x[0]);
  for (int64_t k = 1; 2 * k <= length; k++)
    x[length - k] = 2 * k == length ? creal(x[k]) : conj(x[k]);
}

void balun_interpret_transform(balun_arena *arena, const balun_node *x, const double complex *in,
                               double complex *out) {
  bool is_fft = x->op == BALUN_OP_FFT, to_real = is_fft && x->attr.variant == BALUN_IRFFT;
  bool inverse = is_fft ? to_real || x->attr.variant == BALUN_IFFT : x->attr.variant;
  int axis = is_fft ? x->shape.rank - 1 : x->attr.number;
  int64_t n_in = x->in[0]->shape.dims[axis], n_out = x->shape.dims[axis], stride = 1;
  for (int k = axis + 1; k < x->shape.rank; k++)
    stride *= x->shape.dims[k];

  plan p = make_plan(arena, is_fft ? x->attr.number : n_in);
  double divisor = is_fft && inverse ? (double)p.length : 1;
  for (int64_t row = 0; row < balun_node_elements(x) / n_out; row++) {
    int64_t outer = row / stride * stride, inner = row % stride;
    for (int64_t k = 0; k < n_in; k++)
      p.row[k] = in[outer * n_in + k * stride + inner];
    if (to_real)
      mirror(p.row, p.length);
    forward(&p);

    // The inverse is the forward transform read backwards.
    for (int64_t k = 0; k < n_out; k++)
      out[outer * n_out + k * stride + inner] = p.row[inverse && k ? p.length - k : k] / divisor;
  }
}
