// A block of device memory that a run fills, and the ways to wait for it and to get at it. The
// block returns to its lane's pool when the last reference, view or DLPack consumer is gone.
#include "array.h"

#include <assert.h>

#include "dlpack.h"

static size_t size_bytes(const balun_py_array *array) {
  return balun_array_bytes(array->dtype, &array->shape);
}

// Lengths chosen at run time are rounded up to a power of two, so that blocks fit other lengths.
static size_t capacity_for(size_t needed, size_t bound) {
  size_t capacity = 256;
  while (capacity < needed)
    capacity *= 2;
  return capacity < bound ? capacity : bound;
}

balun_py_array *balun_py_array_create(PyTypeObject *type, balun_py_lane *lane, int output,
                                      const balun_shape *shape) {
  balun_py_array *array = (balun_py_array *)PyType_GenericAlloc(type, 0);
  if (!array)
    return NULL;

  const balun_port *port = &lane->info->outputs[output];
  array->lane = (balun_py_lane *)Py_NewRef((PyObject *)lane);
  array->run = lane->started + 1;
  array->dtype = port->dtype;
  array->shape = *shape;

  size_t bound = balun_array_bytes(port->dtype, &port->shape);
  array->block = balun_py_pool_take(&lane->pool, capacity_for(size_bytes(array), bound));
  if (!array->block) {
    Py_DECREF((PyObject *)array);
    return NULL;
  }
  return array;
}

static void array_dealloc(PyObject *self) {
  balun_py_array *array = (balun_py_array *)self;
  balun_py_lane *lane = array->lane;
  if (array->block)
    balun_py_pool_give(&lane->pool, array->block);
  if (lane->users == 0 && lane->finished == lane->started)
    balun_py_pool_trim(&lane->pool);

  Py_DECREF((PyObject *)lane);
  balun_py_free(self);
}

static PyObject *array_block_until_ready(PyObject *self, PyObject *Py_UNUSED(args)) {
  const balun_py_array *array = (balun_py_array *)self;
  return balun_py_lane_wait(array->lane, array->run) ? Py_NewRef(self) : NULL;
}

static PyObject *array_is_ready(PyObject *self, PyObject *Py_UNUSED(args)) {
  const balun_py_array *array = (balun_py_array *)self;
  balun_py_lane_poll(array->lane);
  return PyBool_FromLong(array->run <= array->lane->finished);
}

static PyObject *array_read_into(PyObject *self, PyObject *destination) {
  const balun_py_array *array = (balun_py_array *)self;
  Py_buffer buffer;
  if (!balun_py_lane_wait(array->lane, array->run) ||
      PyObject_GetBuffer(destination, &buffer, PyBUF_WRITABLE) != 0)
    return NULL;
  assert((size_t)buffer.len == size_bytes(array));

  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_memory_read(array->lane->info->device, array->block->memory,
                                          buffer.buf, (size_t)buffer.len, &err);
  PyEval_RestoreThread(thread);

  PyBuffer_Release(&buffer);
  return balun_py_none_or_raise(status, &err);
}

static PyObject *array_signal_stream(PyObject *self, PyObject *handle) {
  const balun_py_array *array = (balun_py_array *)self;
  void *stream = PyLong_AsVoidPtr(handle);
  if (PyErr_Occurred())
    return NULL;
  if (array->run <= array->lane->finished)
    Py_RETURN_NONE;

  balun_error err;
  PyThreadState *thread = balun_py_lane_lock(array->lane);
  balun_status status = balun_context_signal_stream(array->lane->context, stream, &err);
  balun_py_lane_unlock(array->lane, thread);
  return balun_py_none_or_raise(status, &err);
}

static PyObject *array_export(PyObject *self, PyObject *Py_UNUSED(args)) {
  return balun_py_dlpack_export((balun_py_array *)self);
}

// Gives plain bytes, which is all that Array.__array__ needs. Runs on a CPU are over by now.
static int array_get_buffer(PyObject *self, Py_buffer *view, int flags) {
  const balun_py_array *array = (balun_py_array *)self;
  if (!balun_py_is_host(array->lane->info->device) || (flags & (PyBUF_FORMAT | PyBUF_ND))) {
    PyErr_SetString(PyExc_BufferError, "pass this array through numpy.asarray first");
    view->obj = NULL;
    return -1;
  }
  return PyBuffer_FillInfo(view, self, array->block->memory, (Py_ssize_t)size_bytes(array), 1,
                           flags);
}

static PyObject *array_shape(PyObject *self, void *Py_UNUSED(closure)) {
  return balun_py_shape_tuple(&((balun_py_array *)self)->shape);
}

static PyObject *array_dtype_name(PyObject *self, void *Py_UNUSED(closure)) {
  return PyUnicode_FromString(balun_dtype_name(((balun_py_array *)self)->dtype));
}

static PyObject *array_device(PyObject *self, void *Py_UNUSED(closure)) {
  const balun_device *device = ((balun_py_array *)self)->lane->info->device;
  return PyUnicode_FromString(balun_device_describe(device)->name);
}

static PyMethodDef methods[] = {
    {"block_until_ready", array_block_until_ready, METH_NOARGS,
     "Wait until the array has been computed, and return it."},
    {"is_ready", array_is_ready, METH_NOARGS, "Whether the array has been computed."},
    {"_read_into", array_read_into, METH_O, NULL},
    {"_signal_stream", array_signal_stream, METH_O, NULL},
    {"_export", array_export, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "shape", .get = array_shape},
    {.name = "device", .get = array_device},
    {.name = "_dtype_name", .get = array_dtype_name},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, array_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {Py_bf_getbuffer, array_get_buffer},
    {0},
};

PyType_Spec balun_py_array_spec = {
    .name = "balun._core.Array",
    .basicsize = sizeof(balun_py_array),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};
