#include "model.h"

#include <stdio.h>

#include "fuse/plan.h"

enum { MOST_FRAME = 1 << 20, STREAM_FRAME = 4096, MOST_CHANNELS = 256, MAGIC_BYTES = 8 };

static void check(balun_pd_model *m, balun_status status) {
  balun_pd_check(&m->arena, status);
}

// ---- Streams

static int channels_of(balun_pd_model *m, const balun_sample_type *type) {
  int64_t count = balun_shape_elements(&type->shape);
  if (type->dtype != BALUN_F32 || count > MOST_CHANNELS)
    balun_pd_fail(&m->arena, "its samples are %lld of %s: expected up to %d of float32",
                  (long long)count, balun_dtype_name(type->dtype), MOST_CHANNELS);
  return (int)count;
}

static void open_stream(balun_pd_model *m, const char *path) {
  balun_pd_arena *arena = &m->arena;
  check(m, balun_stream_load(path, m->device, &m->stream, &arena->error));
  m->step = 1;
  while (m->step <= MOST_FRAME && !balun_stream_push_yields(m->stream, m->step))
    m->step++;
  int64_t yield = balun_stream_push_yields(m->stream, m->step);
  if (yield != m->step)
    balun_pd_fail(arena, "it gives %lld samples for %d: expected as many as it takes",
                  (long long)yield, m->step);
  m->most = (STREAM_FRAME + m->step - 1) / m->step * m->step;

  const balun_stream_info *info = balun_stream_describe(m->stream);
  int n_in = channels_of(m, &info->in), n_out = channels_of(m, &info->out);
  float *in = BALUN_PD_NEW(arena, float, n_in * m->most);
  float *out = BALUN_PD_NEW(arena, float, n_out * m->most);
  for (int i = 0; i < n_in; i++)
    BALUN_PD_PUSH(arena, m->inputs, (balun_pd_row){in + i, n_in});
  for (int i = 0; i < n_out; i++)
    BALUN_PD_PUSH(arena, m->outputs, (balun_pd_row){out + i, n_out});
}

// ---- Engines

static balun_pd_port *add_port(balun_pd_model *m, const balun_port *port) {
  size_t size_bytes = balun_port_bytes(port);
  int number = BALUN_PD_PUSH(&m->arena, m->ports, (balun_pd_port){.size_bytes = size_bytes});
  balun_pd_port *p = &m->ports.items[number];
  check(m,
        balun_memory_allocate_host(m->device, size_bytes + 1, (void **)&p->host, &m->arena.error));
  check(m, balun_memory_allocate(m->device, size_bytes + 1, &p->memory, &m->arena.error));
  return p;
}

static balun_pd_row signal_of(balun_pd_model *m, const balun_port *port, float *samples) {
  int64_t length = port->shape.dims[0];
  if (port->dtype != BALUN_F32 || port->shape.rank != 1 || length < 1 || length > MOST_FRAME)
    balun_pd_fail(&m->arena, "'%s' is not a float32 vector; if it is state, say so with -state",
                  port->name);
  if (m->most && length != m->most)
    balun_pd_fail(&m->arena, "'%s' has %lld samples, but other signals have %d", port->name,
                  (long long)length, m->most);
  m->most = (int)length;
  return (balun_pd_row){samples, 1};
}

static void add_inputs(balun_pd_model *m, const balun_engine_info *info) {
  for (int i = 0; i < info->n_inputs; i++) {
    const balun_port *port = &info->inputs[i];
    balun_pd_port *p = add_port(m, port);
    if (i < m->n_states)
      check(m, balun_memory_allocate(m->device, p->size_bytes + 1, &p->spare, &m->arena.error));
    else if (port->dtype == BALUN_F32 && port->shape.rank == 0)
      BALUN_PD_PUSH(&m->arena, m->controls, p->host);
    else
      BALUN_PD_PUSH(&m->arena, m->inputs, signal_of(m, port, p->host));
  }
}

static void add_outputs(balun_pd_model *m, const balun_engine_info *info) {
  for (int i = 0; i < info->n_outputs; i++) {
    const balun_port *port = &info->outputs[i];
    const balun_pd_port *p = add_port(m, port);
    if (i >= m->n_states)
      BALUN_PD_PUSH(&m->arena, m->outputs, signal_of(m, port, p->host));
    else if (port->dtype != info->inputs[i].dtype || p->size_bytes != m->ports.items[i].size_bytes)
      balun_pd_fail(&m->arena, "state '%s' comes out with another type or size",
                    info->inputs[i].name);
  }
}

static void open_engine(balun_pd_model *m, const char *path) {
  check(m, balun_engine_load(path, m->device, &m->engine, &m->arena.error));
  const balun_engine_info *info = balun_engine_describe(m->engine);
  if (m->n_states < 0 || m->n_states > info->n_inputs || m->n_states >= info->n_outputs)
    balun_pd_fail(&m->arena, "it cannot have %d states: it has %d inputs and %d outputs",
                  m->n_states, info->n_inputs, info->n_outputs);
  if (info->n_sizes > 1)
    balun_pd_fail(&m->arena, "it has %d run-time sizes: expected only the signals' length",
                  info->n_sizes);

  check(m, balun_context_create(m->engine, &m->context, &m->arena.error));
  add_inputs(m, info);
  add_outputs(m, info);
  m->step = info->n_sizes && info->sizes->least <= 1 ? 1 : m->most;
  check(m, balun_pd_model_reset(m, &m->arena.error));
}

static balun_status run_engine(balun_pd_model *m, balun_error *err) {
  int n_inputs = balun_engine_describe(m->engine)->n_inputs;
  balun_pd_port *inputs = m->ports.items, *outputs = inputs + n_inputs;
  int n_outputs = m->ports.count - n_inputs;
  for (int i = 0; i < n_inputs; i++) {
    balun_pd_port *p = &inputs[i];
    BALUN_TRY(balun_context_bind_input(m->context, i, p->memory, p->size_bytes, err));
    if (i >= m->n_states)
      BALUN_TRY(balun_context_write(m->context, p->memory, p->host, p->size_bytes, err));
  }
  for (int i = 0; i < n_outputs; i++)
    BALUN_TRY(balun_context_bind_output(m->context, i,
                                        i < m->n_states ? inputs[i].spare : outputs[i].memory,
                                        outputs[i].size_bytes, err));

  BALUN_TRY(balun_context_run(m->context, err));

  for (int i = 0; i < m->n_states; i++) {
    void *next = inputs[i].spare;
    inputs[i].spare = inputs[i].memory;
    inputs[i].memory = next;
  }
  for (const balun_pd_port *p = outputs + m->n_states; p < outputs + n_outputs; p++)
    BALUN_TRY(balun_context_read(m->context, p->memory, p->host, p->size_bytes, err));
  return balun_context_wait(m->context, err);
}

// ---- Either

static bool is_stream(const char *path) {
  char start[MAGIC_BYTES];
  FILE *file = fopen(path, "rbe");
  size_t count = file ? fread(start, 1, sizeof start, file) : 0;
  if (file)
    fclose(file);
  return balun_is_saved_stream(start, count);
}

bool balun_pd_model_open(balun_pd_model *m, const char *path, const char *device, int n_states) {
  if (BALUN_PD_FAILED(&m->arena))
    return false;
  m->n_states = n_states;
  check(m, balun_pd_open_device(device, &m->device, &m->arena.error));
  if (is_stream(path))
    open_stream(m, path);
  else
    open_engine(m, path);
  return true;
}

void balun_pd_model_close(balun_pd_model *m) {
  balun_stream_destroy(m->stream);
  balun_context_destroy(m->context);
  balun_engine_destroy(m->engine);
  BALUN_EACH (p, m->ports) {
    balun_memory_free_host(m->device, p->host);
    balun_memory_free(m->device, p->memory);
    balun_memory_free(m->device, p->spare);
  }
  balun_pd_release(&m->arena);
}

balun_status balun_pd_model_fit(balun_pd_model *m, int block, balun_error *err) {
  m->frame = (block < m->most ? block : m->most) / m->step * m->step;
  while (m->frame && block % m->frame)
    m->frame -= m->step;
  m->frame = m->frame ? m->frame : m->step;
  if (m->engine && balun_engine_describe(m->engine)->n_sizes)
    return balun_context_set_size(m->context, 0, m->frame, err);
  return BALUN_OK;
}

// A state's memory on the host is never written, and so holds zeros.
balun_status balun_pd_model_reset(balun_pd_model *m, balun_error *err) {
  if (m->stream)
    return balun_stream_reset(m->stream, err);
  for (const balun_pd_port *p = m->ports.items; p < m->ports.items + m->n_states; p++)
    BALUN_TRY(balun_memory_write(m->device, p->memory, p->host, p->size_bytes, err));
  return BALUN_OK;
}

balun_status balun_pd_model_run(balun_pd_model *m, balun_error *err) {
  int64_t produced;
  if (!m->stream)
    return run_engine(m, err);
  return balun_stream_push(m->stream, m->inputs.items->data, m->frame, m->outputs.items->data,
                           m->frame, &produced, err);
}
