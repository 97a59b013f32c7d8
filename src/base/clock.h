// The time, for measuring intervals.
#ifndef BALUN_BASE_CLOCK_H
#define BALUN_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t balun_now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline double balun_us_since(int64_t start_ns) {
  return (double)(balun_now_ns() - start_ns) / 1e3;
}

#endif
