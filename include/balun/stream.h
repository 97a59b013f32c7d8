// Streams: engines that keep their state on the device from one block of samples to the next.
//
// What comes out does not depend on how the input is cut into pushes, apart from rounding. One
// thread uses a stream at a time.
#ifndef BALUN_STREAM_H
#define BALUN_STREAM_H

#include "balun/flow.h"

typedef struct balun_stream balun_stream;

// The engine maps (state..., block) to (state..., out). Samples lie along the first axis of the
// block, which has a run-time size or is static, and along that of `out`. Zero gives the defaults.
typedef struct balun_stream_config {
  int64_t history; // earlier samples that each block starts with again; zeros at first
  // The new samples of a run are a multiple of this, and each step gives as many results. 0 means 1
  // for a run-time size, and all new samples for a static block.
  int64_t step;
  // One more input follows the block: uint64[2], the position in the stream of the first new sample
  // and how many there are. With it a static block may be partly filled, and its rest is undefined.
  bool clocked;
  bool flat_output;  // each element of `out` is a sample, whatever its rank
  const void *state; // the first values of all states, end to end in host memory; NULL for zeros
  size_t state_bytes;
  int n_parameters; // last inputs that no run changes; their values follow the states in `state`
} balun_stream_config;

typedef struct balun_sample_type {
  balun_dtype dtype;
  balun_shape shape; // of rank 0, unless a sample is a vector
  size_t size_bytes;
} balun_sample_type;

typedef struct balun_stream_info {
  balun_device *device;
  balun_sample_type in, out;
  uint64_t samples_in, samples_out; // since the start
  double rate;                      // results for each sample, in the long run
  int64_t burst;                    // the most results that one more sample, or finishing, can give
  balun_queue *queue;               // that all its work goes to
} balun_stream_info;

// The stream keeps the engine alive, and copies the state.
BALUN_API balun_status balun_stream_create(balun_engine *engine, const balun_stream_config *config,
                                           balun_stream **out, balun_error *err);
// Copies the description of a flow with one input and one output. A NULL device and a bound of 0
// give the defaults.
BALUN_API balun_status balun_stream_from_flow(const balun_flow *flow, balun_device *device,
                                              int64_t bound, balun_stream **out, balun_error *err);
// A new stream, at its start, that passes samples through what each of `parts` does, in turn and
// without leaving their device. Neighbours that were made of flows are fused into one engine. The
// parts are only read.
BALUN_API balun_status balun_stream_chain(int count, balun_stream *const *parts, balun_stream **out,
                                          balun_error *err);
BALUN_API void balun_stream_destroy(balun_stream *stream); // NULL is fine

// Valid, and kept up to date, as long as the stream.
BALUN_API const balun_stream_info *balun_stream_describe(const balun_stream *stream);

// The engines that samples pass through, from 0, or NULL past the last: to explain or profile them.
// They are the stream's, until it is destroyed or a setting changes.
BALUN_API balun_engine *balun_stream_engine(const balun_stream *stream, int number);

// Exactly how many samples come from a push of `count` now, and from finishing now. -1 if `count`
// is negative or the answer too large.
BALUN_API int64_t balun_stream_push_yields(const balun_stream *stream, int64_t count);
BALUN_API int64_t balun_stream_finish_yields(const balun_stream *stream);

// Takes any number of samples, or as many zeros if `in` is NULL. Those that do not fill a step wait
// for the next call. `out` has room for `capacity` samples: if that is too few, nothing is taken.
// Both arrays may be the host's or the device's, and must not overlap. It returns when `out` is
// complete, and allocates nothing. After a fault of the device, the stream is of no further use.
BALUN_API balun_status balun_stream_push(balun_stream *stream, const void *in, int64_t count,
                                         void *out, int64_t capacity, int64_t *produced,
                                         balun_error *err);
// The same, but it only queues the work. Both arrays are in use until the stream's queue is done.
BALUN_API balun_status balun_stream_enqueue(balun_stream *stream, const void *in, int64_t count,
                                            void *out, int64_t capacity, int64_t *produced,
                                            balun_error *err);
// Ends the input: fills the last step with zeros, gives the waiting samples' share of its results,
// rounded up, and resets.
BALUN_API balun_status balun_stream_finish(balun_stream *stream, void *out, int64_t capacity,
                                           int64_t *produced, balun_error *err);
BALUN_API balun_status balun_stream_reset(balun_stream *stream, balun_error *err);

// Changes settings of a block, from the next step on, as balun_flow_set does. Blocks count from 0
// through all the flows that the stream was made of; a loaded stream has none.
BALUN_API balun_status balun_stream_set(balun_stream *stream, int block, int count,
                                        const balun_setting *settings, balun_error *err);

// Writes atomically what the stream does, not where it is: a loaded one is at its start. As with
// engines, loading recompiles if it must, and is only for files that you would trust as a library.
BALUN_API balun_status balun_stream_save(const balun_stream *stream, const char *path,
                                         balun_error *err);
BALUN_API balun_status balun_stream_load(const char *path, balun_device *device, balun_stream **out,
                                         balun_error *err);
// Whether data that starts with these bytes is meant to be a saved stream.
BALUN_API bool balun_is_saved_stream(const void *start, size_t size_bytes);

#endif
