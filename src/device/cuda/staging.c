// Large copies between a GPU and ordinary host memory, which the GPU cannot reach itself.
//
// The driver passes them through pinned memory on one thread, at a fraction of the link's rate.
// Here the worker pool fills or empties one pinned buffer while the GPU moves the other. As with
// the driver, the host's memory has been read or written when the call returns.
#include <stdatomic.h>
#include <string.h>

#include "base/numbers.h"
#include "base/pool.h"
#include "device/cuda/cuda.h"

enum {
  MOST_DEVICES = 16,
  BUFFER_BYTES = 4 << 20,
  SHORTEST_PIECE = 512 << 10, // a smaller copy gains less than waking the pool costs
  SHARE_BYTES = 32 << 10,     // that a thread takes at a time
};

typedef struct staging {
  void *_Atomic context; // set once all else is
  char *buffers[2];
  void *events[2]; // after the last copy from or to each buffer
  void *stream;    // that they were recorded on
  atomic_flag is_taken;
} staging;

static staging stagings[MOST_DEVICES];

balun_status balun_cuda_create_staging(void *context, int ordinal, balun_error *err) {
  int n_threads;
  if (ordinal >= MOST_DEVICES || balun_pool_wanted_threads(&n_threads, NULL) || n_threads == 1)
    return BALUN_OK;
  balun_pool_start(n_threads);

  BALUN_CUDA_ENTER(context);
  staging *s = &stagings[ordinal];
  for (int i = 0; i < 2; i++) {
    if (!s->buffers[i])
      BALUN_CUDA_TRY(cuMemHostAlloc, (void **)&s->buffers[i], BUFFER_BYTES, 0);
    if (!s->events[i])
      BALUN_CUDA_TRY(cuEventCreate, &s->events[i], CU_EVENT_DISABLE_TIMING);
  }
  s->context = context;
  return BALUN_OK;
}

// ---- The host's part

typedef struct transfer {
  char *to;
  const char *from;
  size_t size_bytes;
} transfer;

static void copy_shares(void *user, int stage, int32_t first, int32_t end, int thread) {
  (void)stage, (void)thread;
  const transfer *t = user;
  size_t start = (size_t)first * SHARE_BYTES;
  size_t limit = (size_t)balun_min((int64_t)end * SHARE_BYTES, (int64_t)t->size_bytes);
  memcpy(t->to + start, t->from + start, limit - start);
}

static void copy_on_host(transfer t) {
  double bytes_per_us = 40e3;
  balun_pool_stage stage = {(int32_t)balun_ceil_div((int64_t)t.size_bytes, SHARE_BYTES),
                            (double)t.size_bytes / bytes_per_us};
  balun_pool_run(&(balun_pool_job){1, &stage, copy_shares, &t});
}

// ---- Pieces

// About four, so that the host and the GPU work at once most of the time.
static size_t piece_bytes(const transfer *t) {
  int64_t quarter = balun_round_up((int64_t)t->size_bytes / 4 + 1, SHARE_BYTES);
  return (size_t)balun_min(balun_max(quarter, SHORTEST_PIECE), BUFFER_BYTES);
}

static transfer piece_of(const transfer *t, size_t number) {
  size_t start = number * piece_bytes(t), left = t->size_bytes - start;
  return (transfer){t->to + start, t->from + start, left < piece_bytes(t) ? left : piece_bytes(t)};
}

static balun_status upload(staging *s, const transfer *t, size_t n_pieces, balun_error *err) {
  for (size_t i = 0; i < n_pieces; i++) {
    transfer piece = piece_of(t, i);
    BALUN_CUDA_TRY(cuEventSynchronize, s->events[i % 2]);
    copy_on_host((transfer){s->buffers[i % 2], piece.from, piece.size_bytes});
    BALUN_CUDA_TRY(cuMemcpyAsync, piece.to, s->buffers[i % 2], piece.size_bytes, s->stream);
    BALUN_CUDA_TRY(cuEventRecord, s->events[i % 2], s->stream);
  }
  return BALUN_OK;
}

// The GPU is a piece ahead of the host.
static balun_status download(staging *s, const transfer *t, size_t n_pieces, balun_error *err) {
  for (size_t i = 0; i <= n_pieces; i++) {
    if (i < n_pieces) {
      transfer piece = piece_of(t, i);
      BALUN_CUDA_TRY(cuMemcpyAsync, s->buffers[i % 2], piece.from, piece.size_bytes, s->stream);
      BALUN_CUDA_TRY(cuEventRecord, s->events[i % 2], s->stream);
    }
    if (i > 0) {
      transfer piece = piece_of(t, i - 1);
      BALUN_CUDA_TRY(cuEventSynchronize, s->events[(i - 1) % 2]);
      copy_on_host((transfer){piece.to, s->buffers[(i - 1) % 2], piece.size_bytes});
    }
  }
  return BALUN_OK;
}

// ---- The choice

// 0 for memory that the driver does not know.
static unsigned memory_type(const void *memory) {
  unsigned type = 0;
  int attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  balun_cuda.cuPointerGetAttributes(1, &attribute, (void *[]){&type}, memory);
  return type;
}

// Never waits for another thread or another stream, which may be waiting for this one.
static staging *take_staging(const void *context, void *stream) {
  for (staging *s = stagings; s < stagings + MOST_DEVICES; s++) {
    if (s->context != context || atomic_flag_test_and_set(&s->is_taken))
      continue;
    bool is_ours = s->stream == stream && stream != CU_STREAM_PER_THREAD;
    if (is_ours ||
        (!balun_cuda.cuEventQuery(s->events[0]) && !balun_cuda.cuEventQuery(s->events[1]))) {
      s->stream = stream;
      return s;
    }
    atomic_flag_clear(&s->is_taken);
  }
  return NULL;
}

balun_status balun_cuda_copy(void *context, void *stream, void *to, const void *from,
                             size_t size_bytes, balun_error *err) {
  bool is_large = size_bytes >= SHORTEST_PIECE;
  bool uploads = is_large && !memory_type(from) && memory_type(to) == CU_MEMORYTYPE_DEVICE;
  bool downloads = is_large && !memory_type(to) && memory_type(from) == CU_MEMORYTYPE_DEVICE;
  staging *s = uploads || downloads ? take_staging(context, stream) : NULL;
  if (!s) {
    BALUN_CUDA_TRY(cuMemcpyAsync, to, from, size_bytes, stream);
    return BALUN_OK;
  }

  transfer t = {to, from, size_bytes};
  size_t n_pieces = (size_bytes - 1) / piece_bytes(&t) + 1;
  balun_status status = (uploads ? upload : download)(s, &t, n_pieces, err);
  atomic_flag_clear(&s->is_taken);
  return status;
}
