// One call of an engine: borrow the arguments, make room for the results, and queue the run with
// the GIL released. The call waits for the run only where an argument's owner could otherwise
// change it too early; on a CPU that is always.
#include "array.h"
#include "engine.h"
#include "profile.h"

#define DEVICE_ALIGNMENT 16
#define MAX_RUNS_IN_FLIGHT 64 // bounds the arguments kept alive when the host runs ahead

typedef struct call {
  balun_py_lane *lane;
  int n_borrowed;
  PyObject *results;
  balun_py_array **outputs; // the same, to be read without the GIL
  bool waits;
} call;

static balun_py_lane *claim_lane(balun_py_engine *engine) {
  for (Py_ssize_t i = 0; i < PyList_Size(engine->lanes); i++) {
    balun_py_lane *lane = (balun_py_lane *)PyList_GetItem(engine->lanes, i);
    if (lane->users == 0) {
      lane->users++;
      return lane;
    }
  }

  balun_py_lane *lane = balun_py_lane_create(engine->engine);
  if (!lane)
    return NULL;
  lane->users++;
  int failed = PyList_Append(engine->lanes, (PyObject *)lane);
  Py_DECREF((PyObject *)lane);
  return failed ? NULL : lane;
}

static bool needs_staging(const balun_py_lane *lane, int input) {
  const balun_py_argument *argument = &lane->arguments[input];
  bool host_engine = balun_py_is_host(lane->info->device);
  size_t alignment =
      host_engine ? balun_dtype_size(lane->info->inputs[input].dtype) : DEVICE_ALIGNMENT;
  return argument->on_host != host_engine || (uintptr_t)argument->memory % alignment != 0 ||
         !argument->memory;
}

static bool borrow_arguments(balun_py_engine *engine, PyObject *values, call *c) {
  if (PyTuple_Size(values) != engine->info->n_inputs) {
    if (!PyErr_Occurred())
      PyErr_Format(balun_py.error, "expected %d arrays, got %zd", engine->info->n_inputs,
                   PyTuple_Size(values));
    return false;
  }

  for (; c->n_borrowed < engine->info->n_inputs; c->n_borrowed++) {
    int input = c->n_borrowed;
    if (!balun_py_argument_borrow(engine, c->lane, input, PyTuple_GetItem(values, input)))
      return false;

    // Only CUDA has read the host's memory by the time that a copy is queued.
    const balun_py_argument *argument = &c->lane->arguments[input];
    c->waits |= argument->guard == BALUN_GUARD_WAIT ||
                (argument->on_host && !balun_py_is_cuda(engine->info->device));
  }
  return true;
}

// Takes each run-time size from the axes that have it.
static bool find_sizes(const balun_py_lane *lane, int64_t *values) {
  const balun_engine_info *info = lane->info;
  const char *found_in[BALUN_MAX_SIZES] = {0};
  for (int s = 0; s < info->n_sizes; s++)
    values[s] = info->sizes[s].bound;

  for (int i = 0; i < info->n_inputs; i++) {
    const balun_port *port = &info->inputs[i];
    for (int k = 0; k < port->shape.rank; k++) {
      int s = port->sizes[k];
      if (s < 0)
        continue;

      int64_t length = lane->arguments[i].shape.dims[k];
      if (found_in[s] && values[s] != length) {
        PyErr_Format(balun_py.error, "argument '%s': expected %s = %lld as in '%s', got %lld",
                     port->name, info->sizes[s].name, (long long)values[s], found_in[s],
                     (long long)length);
        return false;
      }
      values[s] = length;
      found_in[s] = port->name;
    }
  }
  return true;
}

static bool set_sizes(balun_py_lane *lane) {
  int64_t values[BALUN_MAX_SIZES] = {0};
  if (lane->info->n_sizes == 0)
    return true;
  if (!find_sizes(lane, values))
    return false;

  balun_error err;
  balun_status status = BALUN_OK;
  pthread_mutex_lock(&lane->mutex);
  for (int s = 0; s < lane->info->n_sizes && status == BALUN_OK; s++)
    status = balun_context_set_size(lane->context, s, values[s], &err);
  pthread_mutex_unlock(&lane->mutex);
  return status == BALUN_OK || balun_py_raise(&err);
}

static bool create_results(const balun_py_engine *engine, call *c) {
  int count = engine->info->n_outputs;
  c->results = PyTuple_New(count);
  c->outputs = (balun_py_array **)PyMem_Calloc(count, sizeof(balun_py_array *));
  if (!c->results || !c->outputs)
    return PyErr_NoMemory();

  for (int o = 0; o < count; o++) {
    balun_shape shape = balun_context_output_shape(c->lane->context, o);
    c->outputs[o] = balun_py_array_create(engine->array_type, c->lane, o, &shape);
    if (!c->outputs[o])
      return false;
    PyTuple_SetItem(c->results, o, (PyObject *)c->outputs[o]);
  }
  return true;
}

// After this the call has to end in finish(), whatever it returns.
static bool prepare(balun_py_engine *engine, PyObject *values, call *c) {
  *c = (call){.lane = claim_lane(engine)};
  if (!c->lane)
    return false;

  balun_py_lane_poll(c->lane);
  c->waits = balun_py_is_host(engine->info->device) ||
             c->lane->started - c->lane->finished >= MAX_RUNS_IN_FLIGHT;
  return borrow_arguments(engine, values, c) && set_sizes(c->lane) && create_results(engine, c);
}

// Passes `answer` on.
static PyObject *finish(call *c, PyObject *answer) {
  for (int i = 0; i < c->n_borrowed; i++)
    balun_py_argument_release(&c->lane->arguments[i]);
  Py_XDECREF(c->results);
  PyMem_Free((void *)c->outputs);
  if (c->lane)
    c->lane->users--;
  return answer;
}

// ---- Without the GIL

static balun_status bind_input(balun_py_lane *lane, int input, balun_error *err) {
  const balun_port *port = &lane->info->inputs[input];
  const balun_py_argument *argument = &lane->arguments[input];
  size_t size_bytes = balun_array_bytes(port->dtype, &argument->shape);
  if (argument->producer && (input == 0 || argument->producer != argument[-1].producer))
    BALUN_TRY(balun_context_wait_for_stream(lane->context, argument->producer, err));
  if (!needs_staging(lane, input))
    return balun_context_bind_input(lane->context, input, argument->memory, size_bytes, err);

  void **staging = &lane->staging[input];
  size_t bound = balun_array_bytes(port->dtype, &port->shape);
  if (!*staging)
    BALUN_TRY(balun_memory_allocate(lane->info->device, bound ? bound : 1, staging, err));
  if (size_bytes > 0)
    BALUN_TRY((argument->on_host ? balun_context_write : balun_context_copy)(
        lane->context, *staging, argument->memory, size_bytes, err));
  return balun_context_bind_input(lane->context, input, *staging, size_bytes, err);
}

static balun_status bind_all(const call *c, balun_error *err) {
  for (int i = 0; i < c->n_borrowed; i++)
    BALUN_TRY(bind_input(c->lane, i, err));

  for (int o = 0; o < c->lane->info->n_outputs; o++) {
    const balun_py_block *block = c->outputs[o]->block;
    BALUN_TRY(balun_context_bind_output(c->lane->context, o, block->memory, block->capacity, err));
  }
  return BALUN_OK;
}

static balun_status launch(const call *c, balun_error *err) {
  balun_context *context = c->lane->context;
  BALUN_TRY(bind_all(c, err));
  BALUN_TRY(balun_context_run(context, err));
  if (c->waits)
    return balun_context_wait(context, err);

  const balun_py_argument *last = NULL;
  for (int i = 0; i < c->n_borrowed; i++) {
    const balun_py_argument *argument = &c->lane->arguments[i];
    if (argument->guard != BALUN_GUARD_STREAM || (last && last->stream == argument->stream))
      continue;
    BALUN_TRY(balun_context_signal_stream(context, argument->stream, err));
    last = argument;
  }
  return BALUN_OK;
}

static balun_status measure(const call *c, double seconds, balun_timing *timing, double *kernel_us,
                            balun_error *err) {
  BALUN_TRY(bind_all(c, err));
  BALUN_TRY(balun_context_benchmark(c->lane->context, seconds, timing, err));
  return balun_context_benchmark_kernels(c->lane->context, seconds / 2, kernel_us, err);
}

// ---- With the GIL again

static bool keep_arguments(const call *c) {
  for (int i = 0; i < c->n_borrowed; i++)
    if (PyList_Append(c->lane->in_use, c->lane->arguments[i].owner) != 0)
      return false;
  return true;
}

PyObject *balun_py_run(PyObject *self, PyObject *values) {
  call c;
  if (!prepare((balun_py_engine *)self, values, &c))
    return finish(&c, NULL);

  balun_error err;
  PyThreadState *thread = balun_py_lane_lock(c.lane);
  balun_status status = launch(&c, &err);
  if (status != BALUN_OK)
    balun_context_wait(c.lane->context, NULL); // copies of the arguments may be under way
  balun_py_lane_unlock(c.lane, thread);
  if (status != BALUN_OK)
    return finish(&c, balun_py_raise(&err));

  uint64_t run = ++c.lane->started;
  if (c.waits) {
    balun_py_lane_retire(c.lane, run);
  } else if (!keep_arguments(&c)) {
    balun_py_lane_wait(c.lane, run);
    return finish(&c, NULL);
  }
  return finish(&c, Py_NewRef(c.results));
}

static PyObject *timing_tuple(const balun_timing *timing, int n_kernels, const double *kernel_us) {
  PyObject *kernels = PyTuple_New(n_kernels);
  for (int k = 0; kernels && k < n_kernels; k++)
    balun_py_set_item(&kernels, k, PyFloat_FromDouble(kernel_us[k]));
  return Py_BuildValue("ddddiN", timing->device_us, timing->call_us, timing->call_min_us,
                       timing->call_p99_us, timing->runs, kernels);
}

PyObject *balun_py_benchmark(PyObject *self, PyObject *args) {
  balun_py_engine *engine = (balun_py_engine *)self;
  PyObject *values;
  double seconds;
  if (!PyArg_ParseTuple(args, "O!d", &PyTuple_Type, &values, &seconds))
    return NULL;

  call c;
  if (!prepare(engine, values, &c))
    return finish(&c, NULL);
  double *kernel_us = PyMem_Calloc(engine->info->n_kernels, sizeof *kernel_us);
  if (!kernel_us)
    return finish(&c, PyErr_NoMemory());

  balun_error err;
  balun_timing timing;
  PyThreadState *thread = balun_py_lane_lock(c.lane);
  balun_status status = measure(&c, seconds, &timing, kernel_us, &err);
  balun_context_wait(c.lane->context, NULL);
  balun_py_lane_unlock(c.lane, thread);

  PyObject *answer = status == BALUN_OK ? timing_tuple(&timing, engine->info->n_kernels, kernel_us)
                                        : balun_py_raise(&err);
  PyMem_Free(kernel_us);
  return finish(&c, answer);
}

PyObject *balun_py_profile(PyObject *self, PyObject *args) {
  PyObject *values;
  double seconds;
  if (!PyArg_ParseTuple(args, "O!d", &PyTuple_Type, &values, &seconds))
    return NULL;

  call c;
  if (!prepare((balun_py_engine *)self, values, &c))
    return finish(&c, NULL);

  balun_error err;
  balun_profile *profile = NULL;
  PyThreadState *thread = balun_py_lane_lock(c.lane);
  balun_status status = bind_all(&c, &err);
  if (status == BALUN_OK)
    status = balun_context_profile(c.lane->context, seconds, &profile, &err);
  balun_context_wait(c.lane->context, NULL);
  balun_py_lane_unlock(c.lane, thread);
  return finish(&c, status == BALUN_OK ? balun_py_wrap_profile(profile) : balun_py_raise(&err));
}
