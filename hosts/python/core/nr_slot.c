// A receiver's slots for balun.nr, as capsules. The Python classes see to it that one thread at a
// time uses a receiver and its slots.
#include "engine.h"
#include "nr_chain.h"

typedef struct slot {
  PyObject *receiver; // its capsule
  balun_nr_reception *reception;
  int count;

  // Arrays are borrowed as for a call of the engine, by a lane that has only what that needs.
  balun_py_lane lane;
  balun_py_argument arguments[IN_ERASED + 1];
} slot;

static const char slot_name[] = "balun.nr.slot";

static int to_slot(PyObject *capsule, void *out) {
  return (*(slot **)out = PyCapsule_GetPointer(capsule, slot_name)) != NULL;
}

static void release_arrays(slot *s) {
  balun_py_argument_release(&s->arguments[IN_GRID]);
  balun_py_argument_release(&s->arguments[IN_ERASED]);
}

static void free_slot(slot *s) {
  balun_nr_reception_destroy(s->reception);
  release_arrays(s);
  Py_DECREF(s->receiver);
  PyMem_Free(s);
}

static void destroy_slot(PyObject *capsule) {
  free_slot(PyCapsule_GetPointer(capsule, slot_name));
}

// nr_slot(receiver)
static PyObject *create_slot(PyObject *Py_UNUSED(module), PyObject *receiver) {
  balun_py_nr_chain *c;
  if (!balun_py_nr_to_chain(receiver, (void *)&c))
    return NULL;
  slot *s = PyMem_Calloc(1, sizeof *s);
  if (!s)
    return PyErr_NoMemory();
  s->receiver = Py_NewRef(receiver);

  balun_error err;
  PyObject *capsule = balun_nr_reception_create(c->receiver, &s->reception, &err) == BALUN_OK
                          ? PyCapsule_New(s, slot_name, destroy_slot)
                          : balun_py_raise(&err);
  if (!capsule) {
    free_slot(s);
    return NULL;
  }

  s->lane.info = balun_engine_describe(balun_py_nr_engine(c));
  s->lane.context = balun_nr_reception_buffers(s->reception).context;
  s->lane.arguments = s->arguments;
  return capsule;
}

static balun_status start_prepared(const slot *s, balun_error *err) {
  const balun_py_argument *grid = &s->arguments[IN_GRID], *erased = &s->arguments[IN_ERASED];
  balun_nr_samples samples = {grid->memory, erased->owner ? erased->memory : NULL, !grid->on_host,
                              !erased->on_host};
  for (const balun_py_argument *a = grid; a <= erased; a++)
    if (a->producer)
      BALUN_TRY(balun_context_wait_for_stream(s->lane.context, a->producer, err));
  return balun_nr_reception_start(s->reception, &samples, err);
}

static balun_status start_slot(const slot *s, balun_py_nr_configs configs, balun_error *err) {
  BALUN_TRY(balun_nr_reception_prepare(s->reception, configs.count, configs.items, err));
  balun_status status = start_prepared(s, err);
  if (status != BALUN_OK) {
    balun_nr_reception_skip(s->reception, NULL);
    return status;
  }

  for (const balun_py_argument *a = s->arguments; a <= &s->arguments[IN_ERASED]; a++)
    if (a->guard == BALUN_GUARD_STREAM)
      BALUN_TRY(balun_context_signal_stream(s->lane.context, a->stream, err));
  return BALUN_OK;
}

// nr_start(slot, the receiver's engine, configs, grid, erased or None)
static PyObject *start(PyObject *Py_UNUSED(module), PyObject *args) {
  slot *s;
  balun_py_engine *engine;
  balun_py_nr_configs configs;
  PyObject *grid, *erased;
  if (!PyArg_ParseTuple(args, "O&OO&OO", to_slot, &s, &engine, balun_py_nr_to_configs, &configs,
                        &grid, &erased))
    return NULL;

  if (!balun_py_argument_borrow(engine, &s->lane, IN_GRID, grid) ||
      (erased != Py_None && !balun_py_argument_borrow(engine, &s->lane, IN_ERASED, erased))) {
    release_arrays(s);
    return NULL;
  }

  balun_error err;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = start_slot(s, configs, &err);
  PyEval_RestoreThread(thread);

  s->count = configs.count;
  if (status != BALUN_OK)
    release_arrays(s);
  return balun_py_none_or_raise(status, &err);
}

static PyObject *done(PyObject *Py_UNUSED(module), PyObject *capsule) {
  slot *s;
  return to_slot(capsule, (void *)&s) ? PyBool_FromLong(balun_nr_reception_done(s->reception))
                                      : NULL;
}

// nr_wait(slot) -> the bytes of the results, of the payloads and of the code blocks' outcomes
static PyObject *wait_for_slot(PyObject *Py_UNUSED(module), PyObject *capsule) {
  slot *s;
  if (!to_slot(capsule, (void *)&s))
    return NULL;

  balun_error err;
  const balun_nr_result *results;
  PyThreadState *thread = PyEval_SaveThread();
  balun_status status = balun_nr_reception_wait(s->reception, &results, &err);
  PyEval_RestoreThread(thread);
  release_arrays(s);
  if (status != BALUN_OK)
    return balun_py_raise(&err);
  if (s->count == 0)
    return Py_BuildValue("yyy", "", "", "");

  const balun_nr_result *last = &results[s->count - 1];
  Py_ssize_t payload_bytes = last->payload + last->tb_size / 8 - results->payload;
  Py_ssize_t n_blocks = last->blocks + last->n_blocks - results->blocks;
  return Py_BuildValue("y#y#y#", results, (Py_ssize_t)(s->count * sizeof *results),
                       results->payload, payload_bytes, results->blocks,
                       (Py_ssize_t)(n_blocks * sizeof *results->blocks));
}

PyMethodDef balun_py_nr_slot_functions[] = {
    {"nr_slot", create_slot, METH_O, NULL},
    {"nr_start", start, METH_VARARGS, NULL},
    {"nr_done", done, METH_O, NULL},
    {"nr_wait", wait_for_slot, METH_O, NULL},
    {0},
};
