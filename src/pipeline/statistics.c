// Latencies go in and percentiles come out, in fixed memory. The bins are spaced like
// floating-point numbers, so each is less than 1% wide.
#include "pipeline/statistics.h"

#include <math.h>

#include "base/numbers.h"

static int bin_of(uint64_t ns) {
  int shift = (int)balun_max(0, 63 - __builtin_clzll(ns | 1) - BALUN_BIN_BITS);
  return (shift << BALUN_BIN_BITS) + (int)(ns >> shift);
}

static uint64_t top_of_bin_ns(int bin) {
  int shift = (int)balun_max(0, (bin >> BALUN_BIN_BITS) - 1);
  return ((uint64_t)(bin - (shift << BALUN_BIN_BITS) + 1) << shift) - 1;
}

void balun_tally_latency(balun_tally *tally, int64_t latency_ns) {
  if ((uint64_t)latency_ns > tally->max_ns)
    tally->max_ns = (uint64_t)latency_ns;
  tally->bins[bin_of((uint64_t)latency_ns)]++;
}

static double percentile_us(const balun_tally *tally, uint64_t total, double fraction) {
  uint64_t rank = (uint64_t)ceil(fraction * (double)total), seen = 0;
  int bin = 0;
  while (bin < BALUN_BINS - 1 && (seen += tally->bins[bin]) < rank)
    bin++;
  return fmin((double)top_of_bin_ns(bin), (double)tally->max_ns) / 1e3;
}

balun_statistics balun_tally_read(const balun_tally *tally) {
  uint64_t total = 0;
  for (int bin = 0; bin < BALUN_BINS; bin++)
    total += tally->bins[bin];

  balun_statistics result = {
      .failed = tally->failed,
      .late = tally->late,
      .skipped = tally->skipped,
      .median_us = percentile_us(tally, total, 0.5),
      .p99_us = percentile_us(tally, total, 0.99),
      .p999_us = percentile_us(tally, total, 0.999),
  };
  // Read last, so that neither is less than what it bounds.
  result.slots = tally->slots;
  result.max_us = (double)tally->max_ns / 1e3;
  return result;
}
