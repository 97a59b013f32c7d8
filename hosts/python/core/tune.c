// The tuner, run with the GIL released. Its progress reports take the GIL back, which is also when
// Python's signal handlers run: an exception from either stops the tuner and goes to the caller.
#include "engine.h"

typedef struct listener {
  PyObject *show;
  PyThreadState *thread;
} listener;

static bool pass_on_progress(const balun_tune_progress *progress, void *user) {
  listener *l = user;
  PyEval_RestoreThread(l->thread);
  if (PyErr_CheckSignals() == 0)
    Py_XDECREF(PyObject_CallFunction(l->show, "s", progress->summary));
  bool go_on = !PyErr_Occurred();
  l->thread = PyEval_SaveThread();
  return go_on;
}

// From None, or from a tuple of bytes and a shape. The example points into those bytes.
static bool parse_example(PyObject *item, const balun_port *port, balun_example *out) {
  if (item == Py_None)
    return true;

  Py_ssize_t size_bytes;
  PyObject *shape;
  if (!PyArg_ParseTuple(item, "y#O!", &out->data, &size_bytes, &PyTuple_Type, &shape))
    return false;

  out->shape.rank = port->shape.rank;
  for (int k = 0; k < port->shape.rank && !PyErr_Occurred(); k++)
    out->shape.dims[k] = PyLong_AsLongLong(PyTuple_GetItem(shape, k));
  if (!PyErr_Occurred() && (size_t)size_bytes != balun_array_bytes(port->dtype, &out->shape))
    PyErr_Format(balun_py.error, "the example for '%s' does not have its shape", port->name);
  return !PyErr_Occurred();
}

static PyObject *tune(balun_py_engine *self, const balun_example *examples, double seconds,
                      PyObject *show) {
  balun_engine *tuned = NULL;
  balun_error err;
  listener l = {show, PyEval_SaveThread()};
  balun_tune_options options = {seconds, examples, pass_on_progress, &l};
  balun_status status = balun_engine_tune(self->engine, &options, &tuned, &err);
  PyEval_RestoreThread(l.thread);

  if (status != BALUN_OK)
    return status == BALUN_CANCELLED ? NULL : balun_py_raise(&err);
  return balun_py_wrap_engine(Py_TYPE((PyObject *)self), self->array_type, tuned);
}

// _tune(an example for each input, seconds or 0, a function to show a line) gives a new engine.
PyObject *balun_py_tune(PyObject *self, PyObject *args) {
  balun_py_engine *engine = (balun_py_engine *)self;
  PyObject *items, *show;
  double seconds;
  if (!PyArg_ParseTuple(args, "O!dO", &PyTuple_Type, &items, &seconds, &show))
    return NULL;

  balun_example *examples = PyMem_Calloc(engine->info->n_inputs, sizeof *examples);
  if (!examples)
    return PyErr_NoMemory();

  bool parsed = true;
  for (int i = 0; parsed && i < engine->info->n_inputs; i++) {
    PyObject *item = PyTuple_GetItem(items, i);
    parsed = item && parse_example(item, &engine->info->inputs[i], &examples[i]);
  }
  PyObject *tuned = parsed ? tune(engine, examples, seconds, show) : NULL;
  PyMem_Free(examples);
  return tuned;
}
