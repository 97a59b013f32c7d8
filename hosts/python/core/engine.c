// The type that wraps a balun_engine: making one from StableHLO or a file, describing it to the
// Python subclass, saving it, and the entry of a call.
#include "engine.h"

#include <stdlib.h>

#include "ffi.h"

typedef struct source {
  const char *text; // NULL to load the file `name`
  Py_ssize_t length;
  const char *name, *device;
  int is_saved; // `text` is the bytes of an engine
} source;

static balun_status open_engine(const source *from, balun_engine **out, balun_error *err) {
  balun_device *device;
  BALUN_TRY(balun_device_open(from->device, &device, err));
  if (!from->text)
    return balun_engine_load(from->name, device, out, err);
  if (from->is_saved)
    return balun_engine_from_bytes(from->text, (size_t)from->length, device, out, err);

  balun_graph *graph;
  BALUN_TRY(balun_stablehlo_read(from->text, (size_t)from->length, from->name, &graph, err));
  balun_status status = balun_compile(graph, device, out, err);
  balun_graph_destroy(graph);
  return status;
}

PyObject *balun_py_wrap_engine(PyTypeObject *type, PyTypeObject *array_type, balun_engine *engine) {
  balun_py_engine *self = (balun_py_engine *)PyType_GenericAlloc(type, 0);
  if (!self) {
    balun_engine_destroy(engine);
    return NULL;
  }
  self->engine = engine;
  self->info = balun_engine_describe(engine);
  self->array_type = (PyTypeObject *)Py_NewRef((PyObject *)array_type);
  self->lanes = PyList_New(0);
  self->memos = PyMem_Calloc(self->info->n_inputs, sizeof *self->memos);
  if (!self->lanes || !self->memos) {
    Py_DECREF((PyObject *)self);
    return PyErr_NoMemory();
  }
  return (PyObject *)self;
}

// _open(text or None, name, device or None, array type[, whether saved]), a class method.
static PyObject *engine_open(PyObject *type, PyObject *args) {
  source from = {0};
  PyTypeObject *array_type;
  if (!PyArg_ParseTuple(args, "z#yzO!|p", &from.text, &from.length, &from.name, &from.device,
                        &PyType_Type, &array_type, &from.is_saved))
    return NULL;
  if (!PyType_IsSubtype(array_type, balun_py.array_type))
    return PyErr_Format(PyExc_TypeError, "%R is not a kind of array", array_type);

  balun_engine *engine;
  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = open_engine(&from, &engine, &err);
  PyEval_RestoreThread(thread);
  if (status != BALUN_OK)
    return balun_py_raise(&err);

  return balun_py_wrap_engine((PyTypeObject *)type, array_type, engine);
}

// A lane may hold one of its own results as an argument in use. Waiting breaks that cycle.
static void drain_lanes(PyObject *lanes) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  for (Py_ssize_t i = 0; i < PyList_Size(lanes); i++) {
    balun_py_lane *lane = (balun_py_lane *)PyList_GetItem(lanes, i);
    if (balun_py_lane_wait(lane, lane->started))
      continue;
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
      PyErr_SetInterrupt();
    PyErr_Clear(); // whoever holds a result hears of it
  }
  PyErr_Restore(type, value, traceback);
}

static void engine_dealloc(PyObject *object) {
  balun_py_engine *self = (balun_py_engine *)object;
  if (self->lanes)
    drain_lanes(self->lanes);
  Py_XDECREF(self->lanes);

  for (int i = 0; self->memos && i < self->info->n_inputs; i++)
    Py_XDECREF(self->memos[i].array);
  PyMem_Free(self->memos);
  Py_DECREF((PyObject *)self->array_type);
  balun_engine_destroy(self->engine);
  balun_py_free(object);
}

static PyObject *engine_call(PyObject *object, PyObject *args, PyObject *kwargs) {
  const balun_py_engine *self = (balun_py_engine *)object;
  bool flat = self->flat_arguments && PyTuple_Size(args) == self->info->n_inputs &&
              (!kwargs || PyDict_Size(kwargs) == 0);
  PyObject *values =
      flat ? Py_NewRef(args)
           : PyObject_CallMethod(object, "_flatten", "OO", args, kwargs ? kwargs : Py_None);
  PyObject *results = values ? balun_py_run(object, values) : NULL;
  Py_XDECREF(values);
  if (!results)
    return NULL;

  PyObject *answer = self->single_result
                         ? PySequence_GetItem(results, 0)
                         : PyObject_CallMethod(object, "_unflatten", "(O)", results);
  Py_DECREF(results);
  return answer;
}

static PyObject *engine_set_shortcuts(PyObject *object, PyObject *args) {
  balun_py_engine *self = (balun_py_engine *)object;
  int flat_arguments, single_result;
  if (!PyArg_ParseTuple(args, "pp", &flat_arguments, &single_result))
    return NULL;

  self->flat_arguments = flat_arguments;
  self->single_result = single_result;
  Py_RETURN_NONE;
}

static PyObject *engine_save(PyObject *object, PyObject *args) {
  const char *path, *note;
  if (!PyArg_ParseTuple(args, "yz", &path, &note))
    return NULL;

  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_engine_save(((balun_py_engine *)object)->engine, path, note, &err);
  PyEval_RestoreThread(thread);
  return balun_py_none_or_raise(status, &err);
}

static PyObject *engine_to_bytes(PyObject *object, PyObject *args) {
  const char *note;
  if (!PyArg_ParseTuple(args, "z", &note))
    return NULL;

  void *data;
  size_t size_bytes;
  balun_error err;
  const balun_engine *engine = ((balun_py_engine *)object)->engine;
  if (balun_engine_to_bytes(engine, note, &data, &size_bytes, &err) != BALUN_OK)
    return balun_py_raise(&err);

  PyObject *bytes = PyBytes_FromStringAndSize(data, (Py_ssize_t)size_bytes);
  free(data);
  return bytes;
}

static PyObject *engine_export(PyObject *object, PyObject *args) {
  const char *folder;
  if (!PyArg_ParseTuple(args, "y", &folder))
    return NULL;

  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_engine_export(((balun_py_engine *)object)->engine, folder, &err);
  PyEval_RestoreThread(thread);
  return balun_py_none_or_raise(status, &err);
}

// ---- Description. Each tuple holds the fields of a class in balun/_info.py.

typedef PyObject *describer(const balun_engine_info *info, int index);

static PyObject *describe_all(const balun_engine_info *info, int count, describer *describe) {
  PyObject *items = PyTuple_New(count);
  for (int i = 0; items && i < count; i++)
    balun_py_set_item(&items, i, describe(info, i));
  return items;
}

static PyObject *describe_input(const balun_engine_info *info, int index) {
  const balun_port *port = &info->inputs[index];
  PyObject *sizes = PyTuple_New(port->shape.rank);
  for (int k = 0; sizes && k < port->shape.rank; k++) {
    const char *name = port->sizes[k] < 0 ? NULL : info->sizes[port->sizes[k]].name;
    balun_py_set_item(&sizes, k, name ? balun_py_text(name) : Py_NewRef(Py_None));
  }
  return Py_BuildValue("NsNN", balun_py_text(port->name), balun_dtype_name(port->dtype),
                       balun_py_shape_tuple(&port->shape), sizes);
}

static PyObject *describe_output(const balun_engine_info *info, int index) {
  const balun_port *port = &info->outputs[index];
  return Py_BuildValue("NsN()", balun_py_text(port->name), balun_dtype_name(port->dtype),
                       balun_py_shape_tuple(&port->shape));
}

static PyObject *describe_kernel(const balun_engine_info *info, int index) {
  const balun_kernel_info *kernel = &info->kernels[index];
  return Py_BuildValue("NLindiNN", balun_py_text(kernel->name), (long long)kernel->groups,
                       kernel->lanes, (Py_ssize_t)kernel->local_bytes, kernel->estimated_us,
                       kernel->runs, balun_py_text(kernel->explanation),
                       balun_py_text(kernel->source));
}

static PyObject *describe_tuning(const balun_tuning *tuning) {
  if (!tuning->tuned)
    Py_RETURN_NONE;
  return Py_BuildValue("ddNii", tuning->default_us, tuning->tuned_us,
                       balun_py_text(tuning->strategy), tuning->n_plans, tuning->n_rejected);
}

static PyObject *engine_describe(PyObject *object, PyObject *Py_UNUSED(args)) {
  const balun_engine_info *info = ((balun_py_engine *)object)->info;
  return Py_BuildValue("NNNNNN", balun_py_describe_device(balun_device_describe(info->device)),
                       describe_all(info, info->n_inputs, describe_input),
                       describe_all(info, info->n_outputs, describe_output),
                       describe_all(info, info->n_kernels, describe_kernel),
                       describe_tuning(&info->tuning), balun_py_text(info->note));
}

static PyMethodDef methods[] = {
    {"_open", engine_open, METH_VARARGS | METH_CLASS, NULL},
    {"_describe", engine_describe, METH_NOARGS, NULL},
    {"_set_shortcuts", engine_set_shortcuts, METH_VARARGS, NULL},
    {"_save", engine_save, METH_VARARGS, NULL},
    {"_to_bytes", engine_to_bytes, METH_VARARGS, NULL},
    {"_export", engine_export, METH_VARARGS, NULL},
    {"_run", balun_py_run, METH_O, NULL},
    {"_benchmark", balun_py_benchmark, METH_VARARGS, NULL},
    {"_profile", balun_py_profile, METH_VARARGS, NULL},
    {"_publish", balun_py_publish, METH_O, NULL},
    {"_tune", balun_py_tune, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, engine_dealloc},
    {Py_tp_call, engine_call},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec balun_py_engine_spec = {
    .name = "balun._core.Engine",
    .basicsize = sizeof(balun_py_engine),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};
