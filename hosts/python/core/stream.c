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

static PyObject *load(PyObject *type, PyObject *args) {
  const char *path, *device_name;
  if (!PyArg_ParseTuple(args, "yz", &path, &device_name))
    return NULL;

  balun_device *device;
  balun_stream *stream = NULL;
  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_device_open(device_name, &device, &err);
  if (status == BALUN_OK)
    status = balun_stream_load(path, device, &stream, &err);
  PyEval_RestoreThread(thread);
  return wrap(type, status, stream, &err);
}

// ---- Blocks. Settings are a tuple of (name, bytes of doubles, whether they are complex).

enum { MOST_SETTINGS = 16 };

// Gives their number, or -1. They point into the tuple.
static int read_settings(PyObject *tuple, balun_setting *settings) {
  Py_ssize_t count = PyTuple_Size(tuple);
  if (count > MOST_SETTINGS) {
    PyErr_SetString(PyExc_ValueError, "no block has so many settings");
    return -1;
  }

  for (Py_ssize_t i = 0; i < count; i++) {
    balun_setting *s = &settings[i];
    Py_ssize_t size_bytes;
    int is_complex;
    if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "sy#p", &s->name, &s->values, &size_bytes,
                          &is_complex))
      return -1;
    s->is_complex = is_complex;
    s->count = size_bytes / (Py_ssize_t)sizeof(double) / (1 + is_complex);
  }
  return (int)count;
}

// A row of blocks, from a tuple of (kind, settings). NULL if that raises.
static balun_flow *read_flow(const char *dtype_name, PyObject *blocks) {
  balun_flow *flow;
  if (balun_flow_create(&flow, NULL) != BALUN_OK)
    return (balun_flow *)PyErr_NoMemory();

  balun_dtype dtype = 0;
  while (dtype < BALUN_C128 && strcmp(balun_dtype_name(dtype), dtype_name) != 0)
    dtype++;

  int wire = balun_flow_input(flow, dtype, 1);
  for (Py_ssize_t i = 0; i < PyTuple_Size(blocks); i++) {
    const char *kind;
    PyObject *tuple;
    balun_setting settings[MOST_SETTINGS];
    int count = PyArg_ParseTuple(PyTuple_GetItem(blocks, i), "sO", &kind, &tuple)
                    ? read_settings(tuple, settings)
                    : -1;
    if (count < 0) {
      balun_flow_destroy(flow);
      return NULL;
    }
    wire = balun_flow_add(flow, balun_block_kind_named(kind), 1, &wire, count, settings);
  }
  balun_flow_output(flow, wire, 1, 1);
  return flow;
}

// Gives the device, the type of the output and the longest step, without compiling.
static PyObject *check_blocks(PyObject *Py_UNUSED(type), PyObject *args) {
  const char *dtype, *device_name;
  PyObject *blocks;
  if (!PyArg_ParseTuple(args, "sO!z", &dtype, &PyTuple_Type, &blocks, &device_name))
    return NULL;

  Py_ssize_t last = PyTuple_Size(blocks);
  balun_wire *wires = PyMem_Calloc(last + 1, sizeof *wires);
  balun_flow *flow = wires ? read_flow(dtype, blocks) : (balun_flow *)PyErr_NoMemory();
  balun_device *device;
  balun_error err;
  PyObject *result = NULL;
  if (flow &&
      (balun_flow_check(flow, wires, &err) || balun_device_open(device_name, &device, &err))) {
    balun_py_raise(&err);
  } else if (flow) {
    int64_t longest = 0;
    for (Py_ssize_t i = 0; i <= last; i++)
      longest = wires[i].per_step > longest ? wires[i].per_step : longest;
    result = Py_BuildValue("NsL", balun_py_describe_device(balun_device_describe(device)),
                           balun_dtype_name(wires[last].dtype), (long long)longest);
  }

  balun_flow_destroy(flow);
  PyMem_Free(wires);
  return result;
}

static PyObject *from_blocks(PyObject *type, PyObject *args) {
  const char *dtype, *device_name;
  PyObject *blocks;
  int64_t bound;
  if (!PyArg_ParseTuple(args, "sO!zL", &dtype, &PyTuple_Type, &blocks, &device_name, &bound))
    return NULL;
  balun_flow *flow = read_flow(dtype, blocks);
  if (!flow)
    return NULL;

  balun_device *device;
  balun_stream *stream = NULL;
  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_device_open(device_name, &device, &err);
  if (status == BALUN_OK)
    status = balun_stream_from_flow(flow, device, bound, &stream, &err);
  PyEval_RestoreThread(thread);
  balun_flow_destroy(flow);
  return wrap(type, status, stream, &err);
}

static PyObject *set(PyObject *self, PyObject *args) {
  int block;
  PyObject *tuple;
  balun_setting settings[MOST_SETTINGS];
  int count = PyArg_ParseTuple(args, "iO", &block, &tuple) ? read_settings(tuple, settings) : -1;
  if (count < 0)
    return NULL;

  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_stream_set(stream_of(self), block, count, settings, &err);
  PyEval_RestoreThread(thread);
  return balun_py_none_or_raise(status, &err);
}

// ---- Methods

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(args)) {
  const balun_stream_info *info = balun_stream_describe(stream_of(self));
  return Py_BuildValue("N(sN)(sN)KK", balun_py_describe_device(balun_device_describe(info->device)),
                       balun_dtype_name(info->in.dtype), balun_py_shape_tuple(&info->in.shape),
                       balun_dtype_name(info->out.dtype), balun_py_shape_tuple(&info->out.shape),
                       (unsigned long long)info->samples_in, (unsigned long long)info->samples_out);
}

// engine(number, type, array_type) gives None past the last.
static PyObject *engine_at(PyObject *self, PyObject *args) {
  int number;
  PyTypeObject *type, *array_type;
  if (!PyArg_ParseTuple(args, "iO!O!", &number, &PyType_Type, &type, &PyType_Type, &array_type))
    return NULL;

  balun_engine *engine = balun_stream_engine(stream_of(self), number);
  return engine ? balun_py_wrap_engine(type, array_type, balun_engine_retain(engine))
                : Py_NewRef(Py_None);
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
  return balun_py_none_or_raise(status, &err);
}

static PyObject *reset(PyObject *self, PyObject *Py_UNUSED(args)) {
  balun_error err;
  balun_status status = balun_stream_reset(stream_of(self), &err);
  return balun_py_none_or_raise(status, &err);
}

static PyObject *save(PyObject *self, PyObject *args) {
  const char *path;
  if (!PyArg_ParseTuple(args, "y", &path))
    return NULL;

  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_stream_save(stream_of(self), path, &err);
  PyEval_RestoreThread(thread);
  return balun_py_none_or_raise(status, &err);
}

static void dealloc(PyObject *self) {
  balun_stream_destroy(stream_of(self));
  balun_py_free(self);
}

static PyMethodDef methods[] = {
    {"create", create, METH_VARARGS | METH_CLASS, NULL},
    {"chain", chain, METH_VARARGS | METH_CLASS, NULL},
    {"load", load, METH_VARARGS | METH_CLASS, NULL},
    {"check_blocks", check_blocks, METH_VARARGS | METH_CLASS, NULL},
    {"from_blocks", from_blocks, METH_VARARGS | METH_CLASS, NULL},
    {"set", set, METH_VARARGS, NULL},
    {"describe", describe, METH_NOARGS, NULL},
    {"engine", engine_at, METH_VARARGS, NULL},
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
