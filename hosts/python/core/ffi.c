// The handler that XLA calls, on its own threads and without the GIL. A call names its engine by a
// key, since a compiled program may outlive the process that made it. On a GPU the run is queued
// between two events on XLA's stream, so the host waits for nothing.
#include "ffi.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine.h"
#include "xla.h"

enum { HOST = -1 }; // in place of a GPU's ordinal

typedef struct worker {
  balun_context *context;
  struct worker *next;
} worker;

typedef struct target {
  uint64_t key;
  int ordinal;
  balun_engine *engine;
  worker *idle;
  struct target *next;
} target;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; // guards both kinds of list
static target *targets;

static balun_status fail(balun_error *err, balun_status status, const char *message) {
  snprintf(err->message, sizeof err->message, "%s", message);
  return err->status = status;
}

static target *find_target(const xla_attributes *attributes, int ordinal) {
  if (attributes->count != 1 || attributes->kinds[0] != XLA_ATTRIBUTE_SCALAR)
    return NULL;
  const xla_scalar *key = attributes->items[0];
  if (key->dtype != XLA_TYPE_U64)
    return NULL;

  pthread_mutex_lock(&mutex);
  target *t = targets;
  while (t && (t->key != *(const uint64_t *)key->value || t->ordinal != ordinal))
    t = t->next;
  pthread_mutex_unlock(&mutex);
  return t;
}

// Leaves `out` NULL if it fails.
static balun_status claim_worker(target *t, worker **out, balun_error *err) {
  pthread_mutex_lock(&mutex);
  *out = t->idle;
  if (t->idle)
    t->idle = t->idle->next;
  pthread_mutex_unlock(&mutex);
  if (*out)
    return BALUN_OK;

  balun_context *context;
  BALUN_TRY(balun_context_create(t->engine, &context, err));
  *out = malloc(sizeof **out);
  if (!*out) {
    balun_context_destroy(context);
    return fail(err, BALUN_NO_MEMORY, "out of memory");
  }
  (*out)->context = context;
  return BALUN_OK;
}

// Its run may still be queued: the next one follows it on the context's stream.
static void release_worker(target *t, worker *w) {
  pthread_mutex_lock(&mutex);
  w->next = t->idle;
  t->idle = w;
  pthread_mutex_unlock(&mutex);
}

static size_t bytes_of(const xla_buffer *buffer, const balun_port *port) {
  size_t size_bytes = balun_dtype_size(port->dtype);
  for (int k = 0; k < buffer->rank; k++)
    size_bytes *= (size_t)buffer->dims[k];
  return size_bytes;
}

static balun_status run(const xla_call *call, const target *t, balun_context *context, void *stream,
                        balun_error *err) {
  const balun_engine_info *info = balun_engine_describe(t->engine);
  if (call->arguments.count != info->n_inputs || call->results.count != info->n_outputs)
    return fail(err, BALUN_INVALID, "the call does not have the engine's inputs and outputs");

  for (int i = 0; i < info->n_inputs; i++) {
    const xla_buffer *x = call->arguments.items[i];
    BALUN_TRY(balun_context_bind_input(context, i, x->data, bytes_of(x, &info->inputs[i]), err));
  }
  for (int o = 0; o < info->n_outputs; o++) {
    const xla_buffer *y = call->results.items[o];
    BALUN_TRY(balun_context_bind_output(context, o, y->data, bytes_of(y, &info->outputs[o]), err));
  }

  BALUN_TRY(balun_context_wait_for_stream(context, stream, err));
  BALUN_TRY(balun_context_run(context, err));
  if (t->ordinal == HOST)
    return balun_context_wait(context, err);
  return balun_context_signal_stream(context, stream, err);
}

static xla_error *report(const xla_call *call, const char *message) {
  xla_error_request request = {{sizeof request, NULL}, message, XLA_ERROR_INTERNAL};
  return call->api->create_error(&request);
}

static xla_error *execute(const xla_call *call, int ordinal, void *stream) {
  target *t = find_target(&call->attributes, ordinal);
  if (!t)
    return report(call, "this process has no Balun engine for the call on this device: "
                        "trace the function here instead of loading a compiled one");

  worker *w;
  balun_error err;
  if (claim_worker(t, &w, &err) != BALUN_OK)
    return report(call, err.message);
  balun_status status = run(call, t, w->context, stream, &err);
  release_worker(t, w);
  return status == BALUN_OK ? NULL : report(call, err.message);
}

// XLA asks a handler for its version by calling it.
static bool answer_query(const xla_call *call) {
  const xla_extension *extension = call->header.extension;
  if (!extension || extension->type != XLA_EXTENSION_METADATA)
    return false;
  extension->metadata->version =
      (xla_version){{sizeof(xla_version), NULL}, XLA_API_MAJOR, XLA_API_MINOR};
  extension->metadata->traits = 0;
  return true;
}

static xla_error *handle_on_cpu(xla_call *call) {
  return answer_query(call) ? NULL : execute(call, HOST, NULL);
}

static xla_error *handle_on_gpu(xla_call *call) {
  if (answer_query(call))
    return NULL;

  xla_stream_request stream = {{sizeof stream, NULL}, .execution = call->execution};
  xla_ordinal_request ordinal = {{sizeof ordinal, NULL}, .execution = call->execution};
  xla_error *error = call->api->get_stream(&stream);
  if (!error)
    error = call->api->get_ordinal(&ordinal);
  return error ? error : execute(call, ordinal.ordinal, stream.stream);
}

PyObject *balun_py_ffi_handler(PyObject *Py_UNUSED(module), PyObject *on_gpu) {
  return PyCapsule_New((void *)(on_gpu == Py_True ? handle_on_gpu : handle_on_cpu), NULL, NULL);
}

PyObject *balun_py_publish(PyObject *self, PyObject *key) {
  const balun_py_engine *engine = (balun_py_engine *)self;
  uint64_t number = PyLong_AsUnsignedLongLong(key);
  if (PyErr_Occurred())
    return NULL;
  target *t = malloc(sizeof *t);
  if (!t)
    return PyErr_NoMemory();

  const balun_device *device = engine->info->device;
  int ordinal = balun_py_is_host(device) ? HOST : balun_device_describe(device)->ordinal;
  Py_INCREF(self);
  pthread_mutex_lock(&mutex);
  *t = (target){number, ordinal, engine->engine, .next = targets};
  targets = t;
  pthread_mutex_unlock(&mutex);
  Py_RETURN_NONE;
}
