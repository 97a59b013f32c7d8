// Pipelines and runners as capsules, with a function for each call on them. Ports arrive as tuples
// of a name, a type's name and a shape. A module's function is a callable that gets addresses.
#include "pipeline.h"

#include <stdio.h>
#include <string.h>

#include "engine.h"

static const char pipeline_tag[] = "balun.pipeline", runner_tag[] = "balun.runner";

// ---- Converters, for "O&"

static int to_pipeline(PyObject *capsule, balun_pipeline **out) {
  return (*out = PyCapsule_GetPointer(capsule, pipeline_tag)) != NULL;
}

static int to_runner(PyObject *capsule, balun_runner **out) {
  return (*out = PyCapsule_GetPointer(capsule, runner_tag)) != NULL;
}

// A type or a rank that is out of range stays so, for the library to refuse.
static int to_port(PyObject *fields, balun_port *port) {
  const char *dtype;
  PyObject *shape;
  *port = (balun_port){0};
  if (!PyArg_ParseTuple(fields, "ssO!", &port->name, &dtype, &PyTuple_Type, &shape))
    return 0;

  while (port->dtype < BALUN_DTYPE_COUNT && strcmp(balun_dtype_name(port->dtype), dtype) != 0)
    port->dtype++;
  port->shape.rank = (int)PyTuple_Size(shape);
  for (int k = 0; k < port->shape.rank && k < BALUN_MAX_RANK && !PyErr_Occurred(); k++)
    port->shape.dims[k] = PyLong_AsLongLong(PyTuple_GetItem(shape, k));
  return !PyErr_Occurred();
}

// ---- Building

static void destroy_pipeline(PyObject *capsule) {
  balun_pipeline *pipeline = PyCapsule_GetPointer(capsule, pipeline_tag);
  PyThreadState *thread = PyEval_SaveThread();
  balun_pipeline_destroy(pipeline);
  PyEval_RestoreThread(thread);
}

static PyObject *open_pipeline(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path, *device_name;
  if (!PyArg_ParseTuple(args, "yz", &path, &device_name))
    return NULL;

  balun_device *device;
  balun_pipeline *pipeline = NULL;
  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_device_open(device_name, &device, &err);
  if (status == BALUN_OK)
    status = *path ? balun_pipeline_load(path, device, &pipeline, &err)
                   : balun_pipeline_create(device, &pipeline, &err);
  PyEval_RestoreThread(thread);
  if (status != BALUN_OK)
    return balun_py_raise(&err);
  return Py_BuildValue("NN", PyCapsule_New(pipeline, pipeline_tag, destroy_pipeline),
                       balun_py_describe_device(balun_device_describe(device)));
}

static PyObject *add_input(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_pipeline *p;
  balun_port port;
  int place;
  balun_error err;
  if (!PyArg_ParseTuple(args, "O&O&i", to_pipeline, &p, to_port, &port, &place))
    return NULL;
  return balun_py_none_or_raise(
      balun_pipeline_add_input(p, port.name, port.dtype, port.shape, place, &err), &err);
}

static PyObject *add_output(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_pipeline *p;
  const char *name, *port;
  int place;
  balun_error err;
  if (!PyArg_ParseTuple(args, "O&ssi", to_pipeline, &p, &name, &port, &place))
    return NULL;
  return balun_py_none_or_raise(balun_pipeline_add_output(p, name, port, place, &err), &err);
}

// The caller has checked that the last argument is an engine.
static PyObject *add_engine(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_pipeline *p;
  const char *name;
  balun_py_engine *engine;
  balun_error err;
  if (!PyArg_ParseTuple(args, "O&sO", to_pipeline, &p, &name, &engine))
    return NULL;
  return balun_py_none_or_raise(balun_pipeline_add_engine(p, name, engine->engine, &err), &err);
}

static PyObject *add_module(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_pipeline *p;
  const char *name;
  int launches, n_inputs;
  PyObject *fields;
  if (!PyArg_ParseTuple(args, "O&spiO!", to_pipeline, &p, &name, &launches, &n_inputs,
                        &PyTuple_Type, &fields))
    return NULL;

  int n_ports = (int)PyTuple_Size(fields), n_read = 0;
  balun_port *ports = PyMem_Calloc(n_ports, sizeof *ports);
  if (!ports)
    return PyErr_NoMemory();
  while (n_read < n_ports && to_port(PyTuple_GetItem(fields, n_read), &ports[n_read]))
    n_read++;

  balun_module module = {launches, n_inputs, n_ports - n_inputs, ports,
                         .outputs = ports + n_inputs};
  balun_error err;
  PyObject *result =
      n_read < n_ports
          ? NULL
          : balun_py_none_or_raise(balun_pipeline_add_module(p, name, &module, &err), &err);
  PyMem_Free(ports);
  return result;
}

// The callable gives None, or bytes that say why it failed.
static balun_status call_python(const balun_call *call, balun_error *err) {
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *result = PyObject_CallFunction(call->user, "nnn", (Py_ssize_t)call->stream,
                                           (Py_ssize_t)call->inputs, (Py_ssize_t)call->outputs);
  balun_status status = result == Py_None ? BALUN_OK : BALUN_FAILED;
  if (result && PyBytes_Check(result))
    snprintf(err->message, sizeof err->message, "%s", PyBytes_AsString(result));
  if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
    PyErr_SetInterrupt(); // it cannot be raised from here

  PyErr_Clear();
  Py_XDECREF(result);
  PyGILState_Release(gil);
  return status;
}

// The caller keeps the callable alive.
static PyObject *bind_function(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_pipeline *p;
  const char *name;
  PyObject *callable;
  balun_error err;
  if (!PyArg_ParseTuple(args, "O&sO", to_pipeline, &p, &name, &callable))
    return NULL;
  return balun_py_none_or_raise(balun_pipeline_bind(p, name, call_python, callable, &err), &err);
}

static PyObject *connect_ports(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_pipeline *p;
  const char *from, *to;
  balun_error err;
  if (!PyArg_ParseTuple(args, "O&ss", to_pipeline, &p, &from, &to))
    return NULL;
  return balun_py_none_or_raise(balun_pipeline_connect(p, from, to, &err), &err);
}

static PyObject *feed_back(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_pipeline *p;
  const char *from, *to, *initial;
  Py_ssize_t size_bytes;
  balun_error err;
  if (!PyArg_ParseTuple(args, "O&ssz#", to_pipeline, &p, &from, &to, &initial, &size_bytes))
    return NULL;
  return balun_py_none_or_raise(balun_pipeline_feed_back(p, from, to, initial, size_bytes, &err),
                                &err);
}

static PyObject *tap(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_pipeline *p;
  const char *port, *path;
  balun_error err;
  if (!PyArg_ParseTuple(args, "O&sy", to_pipeline, &p, &port, &path))
    return NULL;
  return balun_py_none_or_raise(balun_pipeline_tap(p, port, path, &err), &err);
}

static PyObject *save(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_pipeline *p;
  const char *path;
  balun_error err;
  if (!PyArg_ParseTuple(args, "O&y", to_pipeline, &p, &path))
    return NULL;
  return balun_py_none_or_raise(balun_pipeline_save(p, path, &err), &err);
}

// Gives a module's name, kind, place, number of inputs and ports, or None after the last.
static PyObject *describe_module(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_pipeline *p;
  int number;
  if (!PyArg_ParseTuple(args, "O&i", to_pipeline, &p, &number))
    return NULL;
  const balun_module_info *info = balun_pipeline_module(p, number);
  if (!info)
    return Py_NewRef(Py_None);

  PyObject *ports = PyTuple_New(info->n_inputs + info->n_outputs);
  for (int i = 0; ports && i < info->n_inputs + info->n_outputs; i++) {
    const balun_port *port = &info->ports[i];
    balun_py_set_item(&ports, i,
                      Py_BuildValue("NsN", balun_py_text(port->name), balun_dtype_name(port->dtype),
                                    balun_py_shape_tuple(&port->shape)));
  }
  return Py_BuildValue("siiiN", info->name, info->kind, info->place, info->n_inputs, ports);
}

// ---- Running. Functions of modules take the GIL, so whatever may wait for them gives it up.

static void destroy_runner(PyObject *capsule) {
  balun_runner *runner = PyCapsule_GetPointer(capsule, runner_tag);
  PyThreadState *thread = PyEval_SaveThread();
  balun_runner_destroy(runner);
  PyEval_RestoreThread(thread);
  Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

// The last argument is kept alive for as long as the runner.
static PyObject *create_runner(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_pipeline *p;
  balun_runner_options options;
  PyObject *callables;
  if (!PyArg_ParseTuple(args, "O&iidO", to_pipeline, &p, &options.mode, &options.depth,
                        &options.timeout_us, &callables))
    return NULL;

  balun_runner *runner;
  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_runner_create(p, &options, &runner, &err);
  PyEval_RestoreThread(thread);
  if (status != BALUN_OK)
    return balun_py_raise(&err);

  PyObject *capsule = PyCapsule_New(runner, runner_tag, destroy_runner);
  if (capsule)
    PyCapsule_SetContext(capsule, Py_NewRef(callables));
  return capsule;
}

// Takes a step, and gives the address of the slot that it yields.
static PyObject *step_to_slot(PyObject *capsule,
                              balun_status (*step)(balun_runner *, balun_slot **, balun_error *)) {
  balun_runner *runner;
  if (!to_runner(capsule, &runner))
    return NULL;

  balun_slot *slot;
  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = step(runner, &slot, &err);
  PyEval_RestoreThread(thread);
  return status == BALUN_OK ? PyLong_FromVoidPtr(slot) : balun_py_raise(&err);
}

static PyObject *begin_slot(PyObject *Py_UNUSED(module), PyObject *capsule) {
  return step_to_slot(capsule, balun_runner_begin);
}

static PyObject *wait_for_slot(PyObject *Py_UNUSED(module), PyObject *capsule) {
  return step_to_slot(capsule, balun_runner_wait);
}

static PyObject *submit_slot(PyObject *Py_UNUSED(module), PyObject *address) {
  balun_slot *slot = PyLong_AsVoidPtr(address);
  if (PyErr_Occurred())
    return NULL;

  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_slot_submit(slot, &err);
  PyEval_RestoreThread(thread);
  return balun_py_none_or_raise(status, &err);
}

static PyObject *slot_memory(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *address;
  const char *name;
  if (!PyArg_ParseTuple(args, "O!s", &PyLong_Type, &address, &name))
    return NULL;
  return PyLong_FromVoidPtr(balun_slot_memory(PyLong_AsVoidPtr(address), name));
}

static PyObject *cancel(PyObject *Py_UNUSED(module), PyObject *capsule) {
  balun_runner *runner;
  if (!to_runner(capsule, &runner))
    return NULL;
  balun_runner_cancel(runner);
  return Py_NewRef(Py_None);
}

static PyObject *statistics(PyObject *Py_UNUSED(module), PyObject *capsule) {
  balun_runner *runner;
  if (!to_runner(capsule, &runner))
    return NULL;
  balun_statistics s = balun_runner_statistics(runner);
  return Py_BuildValue("KKdddd", (unsigned long long)s.slots, (unsigned long long)s.failed,
                       s.median_us, s.p99_us, s.p999_us, s.max_us);
}

PyMethodDef balun_py_pipeline_functions[] = {
    {"pipeline_open", open_pipeline, METH_VARARGS, NULL},
    {"pipeline_add_input", add_input, METH_VARARGS, NULL},
    {"pipeline_add_output", add_output, METH_VARARGS, NULL},
    {"pipeline_add_engine", add_engine, METH_VARARGS, NULL},
    {"pipeline_add_module", add_module, METH_VARARGS, NULL},
    {"pipeline_bind", bind_function, METH_VARARGS, NULL},
    {"pipeline_connect", connect_ports, METH_VARARGS, NULL},
    {"pipeline_feed_back", feed_back, METH_VARARGS, NULL},
    {"pipeline_tap", tap, METH_VARARGS, NULL},
    {"pipeline_save", save, METH_VARARGS, NULL},
    {"pipeline_module", describe_module, METH_VARARGS, NULL},
    {"runner_create", create_runner, METH_VARARGS, NULL},
    {"runner_begin", begin_slot, METH_O, NULL},
    {"runner_wait", wait_for_slot, METH_O, NULL},
    {"runner_cancel", cancel, METH_O, NULL},
    {"runner_statistics", statistics, METH_O, NULL},
    {"slot_submit", submit_slot, METH_O, NULL},
    {"slot_memory", slot_memory, METH_VARARGS, NULL},
    {0},
};
