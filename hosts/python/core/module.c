// The module itself: its exception, its types, the list of devices, and small shared conversions.
#include <string.h>

#include "array.h"
#include "coding.h"
#include "engine.h"
#include "ffi.h"
#include "interrupt.h"
#include "nr.h"
#include "pipeline.h"
#include "profile.h"
#include "stream.h"

#define MAX_DEVICES 64

balun_py_globals balun_py;

PyObject *balun_py_text(const char *text) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

void *balun_py_raise(const balun_error *err) {
  PyObject *message = balun_py_text(err->message);
  if (message)
    PyErr_SetObject(balun_py.error, message);
  Py_XDECREF(message);
  return NULL;
}

PyObject *balun_py_shape_tuple(const balun_shape *shape) {
  PyObject *tuple = PyTuple_New(shape->rank);
  for (int k = 0; tuple && k < shape->rank; k++)
    balun_py_set_item(&tuple, k, PyLong_FromLongLong(shape->dims[k]));
  return tuple;
}

PyObject *balun_py_describe_device(const balun_device_info *info) {
  return Py_BuildValue("ssNinNiinNNN", info->name, info->target, balun_py_text(info->model),
                       info->cores, (Py_ssize_t)info->memory_bytes, balun_py_text(info->driver),
                       info->subgroup_lanes, info->max_group_lanes, (Py_ssize_t)info->local_bytes,
                       PyBool_FromLong(info->is_gpu), PyBool_FromLong(info->has_float64),
                       PyBool_FromLong(info->untried));
}

void balun_py_free(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  freefunc free_object = (freefunc)PyType_GetSlot(type, Py_tp_free);
  free_object(self);
  Py_DECREF((PyObject *)type);
}

static PyObject *list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
  balun_device_info infos[MAX_DEVICES];
  PyThreadState *thread = PyEval_SaveThread();
  int count = balun_device_list(MAX_DEVICES, infos);
  PyEval_RestoreThread(thread);
  count = count < MAX_DEVICES ? count : MAX_DEVICES;

  PyObject *devices = PyTuple_New(count);
  for (int i = 0; devices && i < count; i++)
    balun_py_set_item(&devices, i, balun_py_describe_device(&infos[i]));
  return devices;
}

static balun_status write_buffer(FILE *stream, void *user, balun_error *Py_UNUSED(err)) {
  const Py_buffer *data = user;
  fwrite(data->buf, 1, (size_t)data->len, stream);
  return BALUN_OK;
}

// replace_file(path, data)
static PyObject *replace_file(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *path;
  Py_buffer data;
  if (!PyArg_ParseTuple(args, "yy*", &path, &data))
    return NULL;

  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_file_replace(path, write_buffer, &data, &err);
  PyEval_RestoreThread(thread);
  PyBuffer_Release(&data);
  return balun_py_none_or_raise(status, &err);
}

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
  PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
  return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static bool add_types(PyObject *module) {
  balun_py.lane_type = add_type(module, &balun_py_lane_spec);
  if (!balun_py.lane_type || !add_type(module, &balun_py_stream_spec))
    return false;
  balun_py.array_type = add_type(module, &balun_py_array_spec);
  return balun_py.array_type && add_type(module, &balun_py_engine_spec);
}

static bool look_up_names(void) {
  PyObject *numpy = PyImport_ImportModule("numpy");
  if (!numpy)
    return false;
  balun_py.numpy_scalar_type = (PyTypeObject *)PyObject_GetAttrString(numpy, "generic");
  if (balun_py.numpy_scalar_type)
    balun_py.numpy_array_type = (PyTypeObject *)PyObject_GetAttrString(numpy, "ndarray");
  Py_DECREF(numpy);

  balun_py.is_deleted = PyUnicode_InternFromString("is_deleted");
  balun_py.unsafe_buffer_pointer = PyUnicode_InternFromString("unsafe_buffer_pointer");
  return balun_py.numpy_array_type && balun_py.is_deleted && balun_py.unsafe_buffer_pointer;
}

static bool add_error(PyObject *module) {
  const char *doc = "A program, argument, file or device that Balun cannot use.";
  balun_py.error = PyErr_NewExceptionWithDoc("balun.Error", doc, NULL, NULL);
  return PyModule_AddObjectRef(module, "Error", balun_py.error) == 0;
}

PyMODINIT_FUNC PyInit__core(void) { // NOLINT(bugprone-reserved-identifier): Python's naming
  static PyMethodDef functions[] = {
      {"devices", list_devices, METH_NOARGS, NULL},
      {"save_trace", balun_py_save_trace, METH_VARARGS, NULL},
      {"replace_file", replace_file, METH_VARARGS, NULL},
      {"ffi_handler", balun_py_ffi_handler, METH_O, NULL},
      {0},
  };
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "balun._core", .m_size = -1,
                                   .m_methods = functions};

  PyObject *module = PyModule_Create(&definition);
  if (module &&
      !(look_up_names() && balun_py_note_main_thread() && add_error(module) && add_types(module) &&
        PyModule_AddFunctions(module, balun_py_pipeline_functions) == 0 &&
        PyModule_AddFunctions(module, balun_py_coding_functions) == 0 && balun_py_nr_add(module) &&
        PyModule_AddStringConstant(module, "version", balun_version()) == 0))
    Py_CLEAR(module);
  return module;
}
