// A block while its graph is being built. As with the graph's own builders, the first fault is
// remembered, and reported at the end.
#ifndef BALUN_BLOCKS_DRAFT_H
#define BALUN_BLOCKS_DRAFT_H

#include "balun/blocks.h"
#include "base/error.h"

typedef struct balun_draft {
  balun_graph *g;
  balun_dtype dtype; // of the input
  int64_t bound;
  balun_device *device;
  balun_stream_config stream;
} balun_draft;

// Refuses a length or a factor below `least`, or past what any block takes.
balun_status balun_block_check(const char *what, int64_t value, int64_t least, balun_error *err);

balun_status balun_draft_start(const balun_block_config *config, balun_draft *out,
                               balun_error *err);
// Declares the block of samples, with a run-time length.
balun_tensor *balun_draft_samples(balun_draft *d, int64_t history, int64_t step);

typedef enum balun_clock_word { BALUN_CLOCK_POSITION, BALUN_CLOCK_COUNT } balun_clock_word;

// Declares the clock, after the samples, and gives one of its words.
balun_tensor *balun_draft_clock(balun_draft *d, balun_clock_word word);
// Compiles a stream with this output, and frees the draft.
balun_status balun_draft_finish(balun_draft *d, balun_tensor *y, balun_stream **out,
                                balun_error *err);

// x, of one axis, without some samples at each end.
balun_tensor *balun_trim(balun_graph *g, balun_tensor *x, int64_t front, int64_t back);
// x times a real scalar, whether x is real or complex.
balun_tensor *balun_times(balun_graph *g, balun_tensor *x, balun_tensor *factor);
balun_tensor *balun_scaled(balun_graph *g, balun_tensor *x, double factor);

#endif
