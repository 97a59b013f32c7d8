// The type that wraps a balun_stream. Its owner, in balun/_stream.py, checks the arrays' types and
// lets one thread in at a time.
#include "stream.h"

#include <string.h>

#include "engine.h"

typedef struct handle {
  PyObject ob_base;
  balun_stream *stream;
} handle;

static balun_stream *stream_of(PyObject *self) {
  return ((handle *)self)->stream;
}

// ---- Class methods that make one

static PyObject *wrap(PyObject *type, balun_status status, balun_stream *stream,
                      const balun_error *err) {
  if (status != BALUN_OK)
    return balun_py_raise(err);

  handle *self = (handle *)PyType_GenericAlloc((PyTypeObject *)type, 0);
  if (self)
    self->stream = stream;
  else
    balun_stream_destroy(stream);
  return (PyObject *)self;
}

static PyObject *create(PyObject *type, PyObject *args) {
  PyObject *module = PyImport_ImportModule("balun._core");
  PyObject *engine_type = module ? PyObject_GetAttrString(module, "Engine") : NULL;
  balun_py_engine *engine;
  balun_stream_config config = {0};
  bool parsed =
      engine_type && PyArg_ParseTuple(args, "O!LLy#", engine_type, &engine, &config.history,
                                      &config.step, &config.state, &config.state_bytes);
  Py_XDECREF(engine_type);
  Py_XDECREF(module);
  if (!parsed)
    return NULL;

  balun_stream *stream = NULL;
  balun_error err;
  balun_status status = balun_stream_create(engine->engine, &config, &stream, &err);
  return wrap(type, status, stream, &err);
}

static PyObject *chain(PyObject *type, PyObject *args) {
  PyObject *first, *second;
  if (!PyArg_ParseTuple(args, "O!O!", type, &first, type, &second))
    return NULL;

  balun_stream *parts[] = {stream_of(first), stream_of(second)}, *stream = NULL;
  balun_error err;
  balun_status status = balun_stream_chain(2, parts, &stream, &err);
  return wrap(type, status, stream, &err);
}

// A saved stream, or a block with its parameters in the order of its C function.
typedef struct request {
  const char *name, *device;
  int real;
  int64_t bound, counts[2];
  double numbers[4];
  const void *array;
  Py_ssize_t array_bytes;
} request;

typedef balun_status opener(const request *r, balun_device *device, balun_stream **out,
                            balun_error *err);

static balun_status open_file(const request *r, balun_device *device, balun_stream **out,
                              balun_error *err) {
  return balun_stream_load(r->name, device, out, err);
}

static balun_status open_block(const request *r, balun_device *device, balun_stream **out,
                               balun_error *err) {
  const balun_block_config *config = &(balun_block_config){device, r->real, r->bound};
  const int64_t *n = r->counts, floats = r->array_bytes / (int64_t)sizeof(float);
  const double *x = r->numbers;

  if (!strcmp(r->name, "fir"))
    return balun_fir_block(config, r->array, n[0] ? floats / 2 : floats, n[0], n[1], out, err);
  if (!strcmp(r->name, "resampler"))
    return balun_resampler_block(config, r->array, floats, n[0], n[1], out, err);
  if (!strcmp(r->name, "moving_average"))
    return balun_moving_average_block(config, n[0], out, err);
  if (!strcmp(r->name, "delay"))
    return balun_delay_block(config, n[0], out, err);
  if (!strcmp(r->name, "rotator"))
    return balun_rotator_block(config, x[0], x[1], out, err);
  if (!strcmp(r->name, "signal_source"))
    return balun_signal_source_block(config, x[0], x[1], x[2], out, err);
  if (!strcmp(r->name, "quadrature_demodulator"))
    return balun_quadrature_demodulator_block(config, x[0], out, err);
  if (!strcmp(r->name, "iir"))
    return balun_iir_block(config, r->array, r->array_bytes / (int64_t)sizeof(double[6]), out, err);
  if (!strcmp(r->name, "agc"))
    return balun_agc_block(config, x[0], x[1], x[2], x[3], out, err);

  *err = (balun_error){BALUN_INVALID, "there is no such block"};
  return err->status;
}

static PyObject *open_with(opener *open, PyObject *type, const request *r) {
  balun_device *device;
  balun_stream *stream = NULL;
  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_device_open(r->device, &device, &err);
  if (status == BALUN_OK)
    status = open(r, device, &stream, &err);
  PyEval_RestoreThread(thread);
  return wrap(type, status, stream, &err);
}

static PyObject *load(PyObject *type, PyObject *args) {
  request r = {0};
  return PyArg_ParseTuple(args, "yz", &r.name, &r.device) ? open_with(open_file, type, &r) : NULL;
}

static PyObject *block(PyObject *type, PyObject *args) {
  request r = {0};
  int64_t *n = r.counts;
  double *x = r.numbers;
  if (!PyArg_ParseTuple(args, "szpL(LL)(dddd)y#", &r.name, &r.device, &r.real, &r.bound, n, n + 1,
                        x, x + 1, x + 2, x + 3, &r.array, &r.array_bytes))
    return NULL;
  return open_with(open_block, type, &r);
}

// ---- Methods

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(args)) {
  const balun_stream_info *info = balun_stream_describe(stream_of(self));
  return Py_BuildValue("N(sN)(sN)KK", balun_py_describe_device(balun_device_describe(info->device)),
                       balun_dtype_name(info->in.dtype), balun_py_shape_tuple(&info->in.shape),
                       balun_dtype_name(info->out.dtype), balun_py_shape_tuple(&info->out.shape),
                       (unsigned long long)info->samples_in, (unsigned long long)info->samples_out);
}

// A count of None stands for finishing.
static PyObject *yields(PyObject *self, PyObject *count) {
  if (count == Py_None)
    return PyLong_FromLongLong(balun_stream_finish_yields(stream_of(self)));
  int64_t n = PyLong_AsLongLong(count);
  return PyErr_Occurred() ? NULL
                          : PyLong_FromLongLong(balun_stream_push_yields(stream_of(self), n));
}

// push(out, count, samples), push(out, count) for zeros, or push(out) to finish.
static PyObject *push(PyObject *self, PyObject *args) {
  Py_buffer out, in = {0};
  int64_t count = 0;
  if (!PyArg_ParseTuple(args, "w*|Ly*", &out, &count, &in))
    return NULL;

  balun_stream *stream = stream_of(self);
  const balun_stream_info *info = balun_stream_describe(stream);
  int64_t capacity = out.len / (int64_t)info->out.size_bytes, produced;
  bool finishing = PyTuple_Size(args) == 1;
  balun_error err = {BALUN_INVALID, "the array is shorter than its count"};
  balun_status status = err.status;

  PyThreadState *thread = PyEval_SaveThread();
  if (finishing)
    status = balun_stream_finish(stream, out.buf, capacity, &produced, &err);
  else if (!in.obj || count <= in.len / (int64_t)info->in.size_bytes)
    status = balun_stream_push(stream, in.buf, count, out.buf, capacity, &produced, &err);
  PyEval_RestoreThread(thread);

  PyBuffer_Release(&out);
  PyBuffer_Release(&in);
  return status == BALUN_OK ? Py_NewRef(Py_None) : balun_py_raise(&err);
}

static PyObject *reset(PyObject *self, PyObject *Py_UNUSED(args)) {
  balun_error err;
  balun_status status = balun_stream_reset(stream_of(self), &err);
  return status == BALUN_OK ? Py_NewRef(Py_None) : balun_py_raise(&err);
}

static PyObject *save(PyObject *self, PyObject *args) {
  const char *path;
  if (!PyArg_ParseTuple(args, "y", &path))
    return NULL;

  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_stream_save(stream_of(self), path, &err);
  PyEval_RestoreThread(thread);
  return status == BALUN_OK ? Py_NewRef(Py_None) : balun_py_raise(&err);
}

static void dealloc(PyObject *self) {
  balun_stream_destroy(stream_of(self));
  balun_py_free(self);
}

static PyMethodDef methods[] = {
    {"create", create, METH_VARARGS | METH_CLASS, NULL},
    {"chain", chain, METH_VARARGS | METH_CLASS, NULL},
    {"load", load, METH_VARARGS | METH_CLASS, NULL},
    {"block", block, METH_VARARGS | METH_CLASS, NULL},
    {"describe", describe, METH_NOARGS, NULL},
    {"yields", yields, METH_O, NULL},
    {"push", push, METH_VARARGS, NULL},
    {"reset", reset, METH_NOARGS, NULL},
    {"save", save, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec balun_py_stream_spec = {
    .name = "balun._core.Stream",
    .basicsize = sizeof(handle),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};
