// Counters and a histogram of latencies, which one thread writes and any may read.
#ifndef BALUN_PIPELINE_STATISTICS_H
#define BALUN_PIPELINE_STATISTICS_H

#include <stdatomic.h>

#include "balun/pipeline.h"

// Each doubling of the latency is cut into 2 to the power of this many bins.
enum { BALUN_BIN_BITS = 7, BALUN_BINS = (64 - BALUN_BIN_BITS) << BALUN_BIN_BITS };

typedef struct balun_tally {
  _Atomic uint64_t slots, failed, late, skipped, max_ns;
  _Atomic uint64_t bins[BALUN_BINS];
} balun_tally;

void balun_tally_latency(balun_tally *tally, int64_t latency_ns);
balun_statistics balun_tally_read(const balun_tally *tally);

#endif
