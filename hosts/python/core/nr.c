// Configurations, bounds and plans for balun.nr. Every rule is the library's; this only converts.
#include "nr.h"

#include <stdlib.h>

#define MAX_NUMBERS (2 * BALUN_NR_MAX_ANTENNAS * BALUN_NR_MAX_LAYERS)
#define N_BOUNDS ((Py_ssize_t)(sizeof(balun_nr_bounds) / sizeof(int32_t)))

int balun_py_nr_to_configs(PyObject *bytes, void *configs) {
  char *data;
  Py_ssize_t size;
  if (PyBytes_AsStringAndSize(bytes, &data, &size) != 0)
    return 0;
  *(balun_py_nr_configs *)configs =
      (balun_py_nr_configs){(int)(size / sizeof(balun_nr_config)), (balun_nr_config *)data};
  return 1;
}

int balun_py_nr_to_bounds(PyObject *tuple, void *bounds) {
  for (Py_ssize_t i = 0; i < N_BOUNDS; i++) {
    PyObject *item = PyTuple_GetItem(tuple, i);
    if (!item || !PyArg_Parse(item, "i", (int32_t *)bounds + i))
      return 0;
  }
  return 1;
}

static PyObject *integer_tuple(Py_ssize_t count, const int32_t *values) {
  PyObject *tuple = PyTuple_New(count);
  for (Py_ssize_t i = 0; tuple && i < count; i++)
    balun_py_set_item(&tuple, i, PyLong_FromLong(values[i]));
  return tuple;
}

PyObject *balun_py_nr_from_bounds(const balun_nr_bounds *bounds) {
  return integer_tuple(N_BOUNDS, (const int32_t *)bounds);
}

// Appends the numbers of `value`, which is None, a number, or tuples of them to any depth.
static bool flatten(PyObject *value, double *numbers, int *count) {
  if (PyTuple_Check(value)) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(value); i++)
      if (!flatten(PyTuple_GetItem(value, i), numbers, count))
        return false;
    return true;
  }
  if (value == Py_None)
    return true;

  double number = PyFloat_AsDouble(value);
  if (*count < MAX_NUMBERS)
    numbers[*count] = number;
  ++*count;
  return !PyErr_Occurred();
}

static bool set_field(balun_nr_config *config, PyObject *key, PyObject *value) {
  const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
  if (!name)
    return false;

  balun_error err;
  balun_status status;
  double numbers[MAX_NUMBERS];
  int count = 0;
  if (PyUnicode_Check(value)) {
    const char *text = PyUnicode_AsUTF8AndSize(value, NULL);
    if (!text)
      return false;
    status = balun_nr_config_set_text(config, name, text, &err);
  } else if (flatten(value, numbers, &count)) {
    status = balun_nr_config_set(config, name, count, numbers, &err);
  } else {
    PyErr_Format(balun_py.error, "%U: cannot be %R", key, value);
    return false;
  }

  if (status != BALUN_OK)
    balun_py_raise(&err);
  return status == BALUN_OK;
}

// nr_pack({path: value}) -> bytes, unchecked but for each field by itself
static PyObject *pack(PyObject *Py_UNUSED(module), PyObject *fields) {
  balun_nr_config config = balun_nr_config_default();
  PyObject *key, *value;
  for (Py_ssize_t at = 0; PyDict_Next(fields, &at, &key, &value);)
    if (!set_field(&config, key, value))
      return NULL;
  return PyBytes_FromStringAndSize((const char *)&config, sizeof config);
}

// nr_grant(config) -> the fields of balun.nr.Grant
static PyObject *grant(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_py_nr_configs configs;
  if (!PyArg_ParseTuple(args, "O&", balun_py_nr_to_configs, &configs))
    return NULL;
  if (configs.count != 1)
    return PyErr_Format(PyExc_ValueError, "expected one configuration, not %d", configs.count);

  balun_error err;
  balun_nr_grant g;
  if (balun_nr_config_check(configs.items, &g, &err) != BALUN_OK)
    return balun_py_raise(&err);
  return Py_BuildValue("iiiiidiiiINN", g.grid_n_prb, g.prb_start, g.n_prb, g.n_antenna_ports,
                       g.bits_per_symbol, g.code_rate, g.tb_size, g.tb_size_lbrm, g.coded_bits,
                       g.scrambler_seed, integer_tuple(g.n_dmrs_symbols, g.dmrs_symbols),
                       integer_tuple(configs.items->num_layers, g.dmrs_ports));
}

// nr_widen(bounds, configs) -> bounds
static PyObject *widen(PyObject *Py_UNUSED(module), PyObject *args) {
  balun_nr_bounds bounds;
  balun_py_nr_configs configs;
  if (!PyArg_ParseTuple(args, "O&O&", balun_py_nr_to_bounds, &bounds, balun_py_nr_to_configs,
                        &configs))
    return NULL;

  balun_error err;
  if (balun_nr_bounds_widen(&bounds, configs.count, configs.items, &err) != BALUN_OK)
    return balun_py_raise(&err);
  return balun_py_nr_from_bounds(&bounds);
}

static PyObject *most_streams(PyObject *Py_UNUSED(module), PyObject *tuple) {
  balun_nr_bounds bounds;
  if (!balun_py_nr_to_bounds(tuple, &bounds))
    return NULL;
  return PyLong_FromLong(balun_nr_most_streams(&bounds));
}

static bool parse_checked_bounds(PyObject *tuple, balun_nr_bounds *bounds) {
  balun_error err;
  if (!balun_py_nr_to_bounds(tuple, bounds))
    return false;
  if (balun_nr_bounds_check(bounds, &err) == BALUN_OK)
    return true;
  balun_py_raise(&err);
  return false;
}

// nr_layout(bounds) -> [(name, offset, shape)]. It also checks the bounds.
static PyObject *layout(PyObject *Py_UNUSED(module), PyObject *tuple) {
  balun_nr_bounds bounds;
  if (!parse_checked_bounds(tuple, &bounds))
    return NULL;

  PyObject *list = PyList_New(0);
  balun_nr_plan_field field;
  for (int i = 0; list && balun_nr_plan_describe(&bounds, i, &field); i++) {
    PyObject *item = Py_BuildValue("sLN", field.name, (long long)field.offset,
                                   balun_py_shape_tuple(&field.shape));
    if (!item || PyList_Append(list, item) != 0)
      Py_CLEAR(list);
    Py_XDECREF(item);
  }
  return list;
}

// nr_plan(bounds, configs) -> bytearray
static PyObject *plan(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *tuple;
  balun_nr_bounds bounds;
  balun_py_nr_configs configs;
  if (!PyArg_ParseTuple(args, "OO&", &tuple, balun_py_nr_to_configs, &configs) ||
      !parse_checked_bounds(tuple, &bounds))
    return NULL;

  balun_nr_grant *grants = PyMem_Calloc(configs.count, sizeof *grants);
  if (!grants)
    return PyErr_NoMemory();

  balun_error err;
  PyObject *buffer = PyByteArray_FromStringAndSize(NULL, 4 * balun_nr_plan_length(&bounds));
  if (buffer && balun_nr_plan_fill(&bounds, configs.count, configs.items, grants,
                                   (int32_t *)PyByteArray_AsString(buffer), &err) != BALUN_OK) {
    Py_CLEAR(buffer);
    balun_py_raise(&err);
  }
  PyMem_Free(grants);
  return buffer;
}

// cache_get(key) -> bytes or None
static PyObject *cache_get(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *key;
  void *data;
  size_t size_bytes;
  if (!PyArg_ParseTuple(args, "s", &key))
    return NULL;
  if (!balun_cache_get(key, &data, &size_bytes))
    Py_RETURN_NONE;

  PyObject *bytes = PyBytes_FromStringAndSize(data, (Py_ssize_t)size_bytes);
  free(data);
  return bytes;
}

// cache_put(key, bytes)
static PyObject *cache_put(PyObject *Py_UNUSED(module), PyObject *args) {
  const char *key, *data;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(args, "sy#", &key, &data, &size))
    return NULL;
  balun_cache_put(key, data, size);
  Py_RETURN_NONE;
}

bool balun_py_nr_add(PyObject *module) {
  static PyMethodDef functions[] = {
      {"nr_pack", pack, METH_O, NULL},
      {"nr_grant", grant, METH_VARARGS, NULL},
      {"nr_widen", widen, METH_VARARGS, NULL},
      {"nr_most_streams", most_streams, METH_O, NULL},
      {"nr_layout", layout, METH_O, NULL},
      {"nr_plan", plan, METH_VARARGS, NULL},
      {"cache_get", cache_get, METH_VARARGS, NULL},
      {"cache_put", cache_put, METH_VARARGS, NULL},
      {0},
  };
  return PyModule_AddFunctions(module, functions) == 0 &&
         PyModule_AddFunctions(module, balun_py_nr_chain_functions) == 0 &&
         PyModule_AddFunctions(module, balun_py_nr_slot_functions) == 0;
}
