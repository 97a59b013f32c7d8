// Moving samples through a stream. After each run of a stage, the later ones take all that they
// can, so less than a step ever waits in a ring and there is always room for the next run.
#include <inttypes.h>

#include "base/numbers.h"
#include "stream/stream.h"

// A call in progress.
typedef struct call {
  balun_stream *stream;
  char *out; // where the next result goes
  balun_error *err;
  bool warms; // the caller's arrays, a block at a time
} call;

static bool is_on_cpu(const call *c) {
  return c->stream->info.device->info.kind == BALUN_DEVICE_CPU;
}

static size_t held_bytes(const balun_stream_stage *s) {
  return (s->config.history + s->waiting) * s->in.size_bytes;
}

static char *end_of_ring(const balun_stream_stage *s) {
  size_t end = s->start_bytes + held_bytes(s);
  return s->ring.memory + (s->ring.is_mirrored ? end % s->ring.size_bytes : end);
}

// Drops the oldest samples. In a ring that is not mirrored, the rest moves back to the first half.
static balun_status advance(call *c, balun_stream_stage *s, int64_t count) {
  s->start_bytes += count * s->in.size_bytes;
  s->waiting -= count;
  if (s->start_bytes < s->ring.size_bytes)
    return BALUN_OK;

  s->start_bytes -= s->ring.size_bytes;
  if (s->ring.is_mirrored)
    return BALUN_OK;
  char *start = s->ring.memory + s->start_bytes;
  return balun_queue_copy(s->machine->queue, start, start + s->ring.size_bytes, held_bytes(s),
                          c->err);
}

// NULL stands for zeros.
static balun_status append(call *c, balun_stream_stage *s, const void *samples, int64_t count) {
  size_t size_bytes = count * s->in.size_bytes;
  balun_queue *queue = c->stream->info.queue;
  BALUN_TRY(samples ? balun_queue_copy(queue, end_of_ring(s), samples, size_bytes, c->err)
                    : balun_queue_fill(queue, end_of_ring(s), 0, size_bytes, c->err));
  s->waiting += count;
  return BALUN_OK;
}

// ---- Long pushes
//
// A kernel is planned for a block that is in the cache, and goes through it in an order that no
// prefetcher follows. So each line is first touched in order, and not by hints, which a busy core
// drops. Many cores need none of this, as their misses overlap.

enum { LINE_BYTES = 64, FEW_CORES = 2 };

static bool is_worth_warming(const call *c, int64_t count, int64_t results) {
  const balun_stream_info *info = &c->stream->info;
  const balun_target *target = &info->device->target;
  double size_bytes =
      (double)count * (double)info->in.size_bytes + (double)results * (double)info->out.size_bytes;
  return is_on_cpu(c) && target->cores <= FEW_CORES && size_bytes > (double)target->own_cache_bytes;
}

static void warm_input(const call *c, const volatile char *memory, size_t size_bytes) {
  for (size_t at = 0; c->warms && at < size_bytes; at += LINE_BYTES)
    (void)memory[at];
}

static void warm_output(const call *c, volatile char *memory, size_t size_bytes) {
  for (size_t at = 0; c->warms && at < size_bytes; at += LINE_BYTES)
    memory[at] = 0;
}

// ---- One run

static balun_status bind_clock(call *c, balun_stream_stage *s, int64_t count) {
  balun_machine *m = s->machine;
  size_t size_bytes = sizeof s->clock_words;
  BALUN_TRY(balun_queue_wait(m->queue, c->err)); // for the copy of the last run's words
  s->clock_words[0] = s->position;
  s->clock_words[1] = count;
  BALUN_TRY(balun_queue_copy(m->queue, m->spares[1], s->clock_words, size_bytes, c->err));
  return balun_machine_bind_input(m, 1, m->spares[1], size_bytes, size_bytes, c->err);
}

static balun_status bind_block(call *c, balun_stream_stage *s, const char *block, int64_t count) {
  balun_machine *m = s->machine;
  int64_t length = s->config.history + count;
  if (s->resizes)
    BALUN_TRY(balun_context_set_size(m->context, 0, length, c->err));
  if (s->config.clocked)
    BALUN_TRY(bind_clock(c, s, count));

  size_t bound_bytes = balun_port_bytes(&m->engine->info.inputs[m->n_states]);
  return balun_machine_bind_input(m, 0, block, length * s->in.size_bytes, bound_bytes, c->err);
}

// Runs `steps` steps of a block, and passes on the first `kept` results.
static balun_status run_on(call *c, int number, const char *block, int64_t steps, int64_t kept) {
  balun_stream_stage *s = &c->stream->stages[number];
  balun_stream_stage *next = number + 1 < c->stream->n_stages ? s + 1 : NULL;
  int64_t written = (s->resizes ? steps : s->most_steps) * s->results_per_step;

  // The caller's array may be on the host, and has no room for results that are not kept.
  char *to = next ? end_of_ring(next) : c->out, *results;
  bool direct = next || (is_on_cpu(c) && written == kept);
  if (direct && !next)
    warm_output(c, to, kept * s->out.size_bytes);

  BALUN_TRY(bind_block(c, s, block, steps * s->config.step));
  BALUN_TRY(balun_machine_bind_output(s->machine, 0, direct ? to : NULL, &results, c->err));
  BALUN_TRY(balun_machine_run(s->machine, c->err));
  if (results != to)
    BALUN_TRY(balun_queue_copy(s->machine->queue, to, results, kept * s->out.size_bytes, c->err));

  s->position += steps * s->config.step;
  if (next)
    next->waiting += kept;
  else
    c->out += kept * s->out.size_bytes;
  return BALUN_OK;
}

// The same with the samples that wait in the stage's ring.
static balun_status run(call *c, int number, int64_t steps, int64_t kept) {
  balun_stream_stage *s = &c->stream->stages[number];
  BALUN_TRY(run_on(c, number, s->ring.memory + s->start_bytes, steps, kept));
  return advance(c, s, steps * s->config.step);
}

// Runs the stages from `number` on until none has a whole step.
static balun_status drain(call *c, int number) {
  if (number == c->stream->n_stages)
    return BALUN_OK;

  const balun_stream_stage *s = &c->stream->stages[number];
  while (s->waiting >= s->config.step) {
    int64_t steps = balun_min(s->waiting / s->config.step, s->most_steps);
    BALUN_TRY(run(c, number, steps, steps * s->results_per_step));
    BALUN_TRY(drain(c, number + 1));
  }
  return BALUN_OK;
}

// ---- The public calls

static int64_t share_of_step(const balun_stream_stage *s, int64_t count) {
  return balun_ceil_div(count * s->results_per_step, s->config.step);
}

static int64_t yields(const balun_stream *stream, int64_t count, bool finishing) {
  for (int i = 0; i < stream->n_stages; i++) {
    const balun_stream_stage *s = &stream->stages[i];
    int64_t step = s->config.step, held;
    if (count < 0 || __builtin_add_overflow(count, s->waiting, &held) ||
        __builtin_mul_overflow(held / step, s->results_per_step, &count) ||
        __builtin_add_overflow(count, finishing ? share_of_step(s, held % step) : 0, &count))
      return -1;
  }
  return count;
}

int64_t balun_stream_push_yields(const balun_stream *stream, int64_t count) {
  return yields(stream, count, false);
}

int64_t balun_stream_finish_yields(const balun_stream *stream) {
  return yields(stream, 0, true);
}

static balun_status check_room(int64_t needed, const void *out, int64_t capacity,
                               balun_error *err) {
  if (needed < 0)
    return balun_fail(err, BALUN_INVALID, "stream: the number of samples is negative or too large");
  if (needed > (out ? capacity : 0))
    return balun_fail(err, BALUN_INVALID,
                      "stream: %" PRId64 " samples would come out, but there is room for %" PRId64,
                      needed, out ? capacity : 0);
  return BALUN_OK;
}

// Takes some of the samples into the first stage, and says how many. A CPU reads them where they
// lie, unless they have to follow others.
static balun_status take(call *c, const char *samples, int64_t count, int64_t *taken) {
  balun_stream_stage *s = &c->stream->stages[0];
  int64_t steps = balun_min(count / s->config.step, s->most_steps);
  if (is_on_cpu(c) && samples && (uintptr_t)samples % balun_dtype_size(s->in.dtype) == 0 &&
      s->resizes && !s->config.history && !s->waiting && steps) {
    *taken = steps * s->config.step;
    warm_input(c, samples, *taken * s->in.size_bytes);
    BALUN_TRY(run_on(c, 0, samples, steps, steps * s->results_per_step));
    return drain(c, 1);
  }

  *taken = balun_min(count, s->most_steps * s->config.step - s->waiting);
  BALUN_TRY(append(c, s, samples, *taken));
  return drain(c, 0);
}

balun_status balun_stream_enqueue(balun_stream *stream, const void *in, int64_t count, void *out,
                                  int64_t capacity, int64_t *produced, balun_error *err) {
  int64_t results = balun_stream_push_yields(stream, count);
  BALUN_TRY(check_room(results, out, capacity, err));

  call c = {stream, out, .err = err};
  c.warms = is_worth_warming(&c, count, results);
  for (int64_t done = 0, taken; done < count; done += taken)
    BALUN_TRY(take(&c, in ? (const char *)in + done * stream->info.in.size_bytes : NULL,
                   count - done, &taken));

  stream->info.samples_in += count;
  stream->info.samples_out += results;
  *produced = results;
  return BALUN_OK;
}

balun_status balun_stream_push(balun_stream *stream, const void *in, int64_t count, void *out,
                               int64_t capacity, int64_t *produced, balun_error *err) {
  BALUN_TRY(balun_stream_enqueue(stream, in, count, out, capacity, produced, err));
  return balun_queue_wait(stream->info.queue, err);
}

balun_status balun_stream_finish(balun_stream *stream, void *out, int64_t capacity,
                                 int64_t *produced, balun_error *err) {
  int64_t results = balun_stream_finish_yields(stream);
  BALUN_TRY(check_room(results, out, capacity, err));

  call c = {stream, out, .err = err};
  for (int i = 0; i < stream->n_stages; i++) {
    balun_stream_stage *s = &stream->stages[i];
    int64_t left = s->waiting;
    if (!left)
      continue;
    BALUN_TRY(append(&c, s, NULL, s->config.step - left));
    BALUN_TRY(run(&c, i, 1, share_of_step(s, left)));
    BALUN_TRY(drain(&c, i + 1));
  }

  *produced = results;
  return balun_stream_reset(stream, err);
}

balun_status balun_stream_reset(balun_stream *stream, balun_error *err) {
  balun_queue *queue = stream->info.queue;
  for (balun_stream_stage *s = stream->stages; s < stream->stages + stream->n_stages; s++) {
    s->start_bytes = s->waiting = 0;
    s->position = 0;
    BALUN_TRY(
        balun_queue_fill(queue, s->ring.memory, 0, s->config.history * s->in.size_bytes, err));
    for (int i = 0; i < s->machine->n_states; i++)
      BALUN_TRY(balun_machine_restart(s->machine, i, err));
  }

  stream->info.samples_in = stream->info.samples_out = 0;
  return balun_queue_wait(queue, err);
}
