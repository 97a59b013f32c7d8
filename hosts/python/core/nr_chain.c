// Making, saving and asking receivers and transmitters.
#include "nr_chain.h"

#include <string.h>

#include "engine.h"

static const char chain_name[] = "balun.nr.chain";

int balun_py_nr_to_chain(PyObject *capsule, void *out) {
  return (*(balun_py_nr_chain **)out = PyCapsule_GetPointer(capsule, chain_name)) != NULL;
}

balun_engine *balun_py_nr_engine(const balun_py_nr_chain *c) {
  return c->receiver ? balun_nr_receiver_engine(c->receiver)
                     : balun_nr_transmitter_engine(c->transmitter);
}

static void free_chain(balun_py_nr_chain *c) {
  balun_nr_receiver_destroy(c->receiver);
  balun_nr_transmitter_destroy(c->transmitter);
  PyMem_Free(c);
}

static void destroy_chain(PyObject *capsule) {
  free_chain(PyCapsule_GetPointer(capsule, chain_name));
}

// Borrows a tuple of bytes. Free the result with PyMem_Free.
static balun_nr_weights *list_weights(PyObject *tuple, int *count) {
  *count = (int)PyTuple_Size(tuple);
  balun_nr_weights *weights = PyMem_Calloc(*count, sizeof *weights);
  if (!weights)
    return (balun_nr_weights *)PyErr_NoMemory();

  for (int i = 0; i < *count; i++) {
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, i), (char **)&weights[i].data, &size) != 0) {
      PyMem_Free(weights);
      return NULL;
    }
    weights[i].size_bytes = size;
  }
  return weights;
}

typedef struct source {
  int receives;
  const char *device, *path; // without a path, the next two say what to build
  balun_nr_bounds bounds;
  balun_nr_inner inner;
} source;

static balun_status open_chain(const source *s, balun_py_nr_chain *c, balun_error *err) {
  balun_device *device;
  BALUN_TRY(balun_device_open(s->device, &device, err));
  if (s->path)
    return s->receives ? balun_nr_receiver_load(s->path, device, &c->receiver, err)
                       : balun_nr_transmitter_load(s->path, device, &c->transmitter, err);
  return s->receives
             ? balun_nr_receiver_create(&s->bounds, &s->inner, device, &c->receiver, err)
             : balun_nr_transmitter_create(&s->bounds, &s->inner, device, &c->transmitter, err);
}

static PyObject *wrap_chain(const source *from) {
  balun_py_nr_chain *c = PyMem_Calloc(1, sizeof *c);
  if (!c)
    return PyErr_NoMemory();

  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = open_chain(from, c, &err);
  PyEval_RestoreThread(thread);

  PyObject *capsule =
      status == BALUN_OK ? PyCapsule_New(c, chain_name, destroy_chain) : balun_py_raise(&err);
  if (!capsule)
    free_chain(c);
  return capsule;
}

// nr_create(receives, device, bounds, text, weights)
static PyObject *create(PyObject *Py_UNUSED(module), PyObject *args) {
  source from = {0};
  Py_ssize_t length;
  PyObject *tuple;
  if (!PyArg_ParseTuple(args, "pzO&y#O!", &from.receives, &from.device, balun_py_nr_to_bounds,
                        &from.bounds, &from.inner.text, &length, &PyTuple_Type, &tuple))
    return NULL;

  from.inner.length = length;
  from.inner.weights = list_weights(tuple, &from.inner.n_weights);
  PyObject *capsule = from.inner.weights ? wrap_chain(&from) : NULL;
  PyMem_Free((void *)from.inner.weights);
  return capsule;
}

// nr_load(receives, device, path)
static PyObject *load(PyObject *Py_UNUSED(module), PyObject *args) {
  source from = {0};
  if (!PyArg_ParseTuple(args, "pzy", &from.receives, &from.device, &from.path))
    return NULL;
  return wrap_chain(&from);
}

// nr_save(chain, path)
static PyObject *save(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_py_nr_chain *c;
  const char *path;
  if (!PyArg_ParseTuple(args, "O&y", balun_py_nr_to_chain, &c, &path))
    return NULL;

  balun_error err;
  return balun_py_none_or_raise(c->receiver ? balun_nr_receiver_save(c->receiver, path, &err)
                                            : balun_nr_transmitter_save(c->transmitter, path, &err),
                                &err);
}

// nr_describe(chain, engine type, array type) -> bounds, engine
static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_py_nr_chain *c;
  PyTypeObject *engine_type, *array_type;
  if (!PyArg_ParseTuple(args, "O&O!O!", balun_py_nr_to_chain, &c, &PyType_Type, &engine_type,
                        &PyType_Type, &array_type))
    return NULL;

  const balun_nr_bounds *bounds = c->receiver ? balun_nr_receiver_bounds(c->receiver)
                                              : balun_nr_transmitter_bounds(c->transmitter);
  return Py_BuildValue(
      "NN", balun_py_nr_from_bounds(bounds),
      balun_py_wrap_engine(engine_type, array_type, balun_engine_retain(balun_py_nr_engine(c))));
}

// nr_engine_plan(chain, configs) -> bytearray
static PyObject *engine_plan(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_py_nr_chain *c;
  balun_py_nr_configs configs;
  if (!PyArg_ParseTuple(args, "O&O&", balun_py_nr_to_chain, &c, balun_py_nr_to_configs, &configs))
    return NULL;

  const balun_port *port = &balun_engine_describe(balun_py_nr_engine(c))->inputs[IN_PLAN];
  PyObject *buffer = PyByteArray_FromStringAndSize(NULL, 4 * port->shape.dims[0]);
  balun_nr_grant *grants = PyMem_Calloc(configs.count, sizeof *grants);
  balun_error err = {BALUN_NO_MEMORY, "out of memory"};
  balun_status status = err.status;
  if (buffer && grants) {
    int32_t *plan = memset(PyByteArray_AsString(buffer), 0, PyByteArray_Size(buffer));
    int n = configs.count;
    status = c->receiver
                 ? balun_nr_receiver_plan(c->receiver, n, configs.items, grants, plan, &err)
                 : balun_nr_transmitter_plan(c->transmitter, n, configs.items, grants, plan, &err);
  }

  PyMem_Free(grants);
  if (status == BALUN_OK)
    return buffer;
  Py_XDECREF(buffer);
  return balun_py_raise(&err);
}

// nr_weights(receiver) -> [bytes]
static PyObject *get_weights(PyObject *Py_UNUSED(module), PyObject *capsule) {
  balun_py_nr_chain *c;
  if (!balun_py_nr_to_chain(capsule, (void *)&c))
    return NULL;

  const balun_nr_weights *weights;
  int count = balun_nr_receiver_weights(c->receiver, &weights);
  PyObject *list = PyList_New(count);
  for (int i = 0; list && i < count; i++) {
    PyObject *item = PyBytes_FromStringAndSize(weights[i].data, (Py_ssize_t)weights[i].size_bytes);
    if (!item || PyList_SetItem(list, i, item) != 0)
      Py_CLEAR(list);
  }
  return list;
}

// nr_set_weights(receiver, tuple of bytes)
static PyObject *set_weights(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_py_nr_chain *c;
  PyObject *tuple;
  int count;
  if (!PyArg_ParseTuple(args, "O&O!", balun_py_nr_to_chain, &c, &PyTuple_Type, &tuple))
    return NULL;
  balun_nr_weights *weights = list_weights(tuple, &count);
  if (!weights)
    return NULL;

  balun_error err;
  balun_status status = balun_nr_receiver_set_weights(c->receiver, count, weights, &err);
  PyMem_Free(weights);
  return balun_py_none_or_raise(status, &err);
}

// nr_forget(receiver, cell, n_rnti)
static PyObject *forget(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_py_nr_chain *c;
  int cell, n_rnti;
  if (!PyArg_ParseTuple(args, "O&ii", balun_py_nr_to_chain, &c, &cell, &n_rnti))
    return NULL;
  balun_nr_receiver_forget(c->receiver, cell, n_rnti);
  Py_RETURN_NONE;
}

static PyObject *statistics(PyObject *Py_UNUSED(module), PyObject *capsule) {
  balun_py_nr_chain *c;
  if (!balun_py_nr_to_chain(capsule, (void *)&c))
    return NULL;
  balun_nr_harq_statistics s = balun_nr_receiver_statistics(c->receiver);
  return Py_BuildValue("LLLL", (long long)s.held, (long long)s.combined, (long long)s.missed,
                       (long long)s.evicted);
}

PyMethodDef balun_py_nr_chain_functions[] = {
    {"nr_create", create, METH_VARARGS, NULL},
    {"nr_load", load, METH_VARARGS, NULL},
    {"nr_save", save, METH_VARARGS, NULL},
    {"nr_describe", describe, METH_VARARGS, NULL},
    {"nr_engine_plan", engine_plan, METH_VARARGS, NULL},
    {"nr_weights", get_weights, METH_O, NULL},
    {"nr_set_weights", set_weights, METH_VARARGS, NULL},
    {"nr_forget", forget, METH_VARARGS, NULL},
    {"nr_statistics", statistics, METH_O, NULL},
    {0},
};
