// Small integer helpers.
#ifndef BALUN_BASE_NUMBERS_H
#define BALUN_BASE_NUMBERS_H

#include <stdint.h>

#define BALUN_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t balun_min(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t balun_max(int64_t a, int64_t b) {
  return a > b ? a : b;
}

// In the next four, the divisor is positive.
static inline int64_t balun_floor_div(int64_t a, int64_t divisor) {
  return a / divisor - (a % divisor < 0);
}

static inline int64_t balun_floor_mod(int64_t a, int64_t divisor) {
  return a - balun_floor_div(a, divisor) * divisor;
}

static inline int64_t balun_ceil_div(int64_t a, int64_t divisor) {
  return -balun_floor_div(-a, divisor);
}

static inline int64_t balun_round_up(int64_t a, int64_t divisor) {
  return balun_ceil_div(a, divisor) * divisor;
}

static inline int64_t balun_gcd(int64_t a, int64_t b) {
  while (b) {
    int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a < 0 ? -a : a;
}

#endif
