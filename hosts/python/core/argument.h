// Borrowing the memory of a Python object for one run.
#ifndef BALUN_PYTHON_ARGUMENT_H
#define BALUN_PYTHON_ARGUMENT_H

#include "core.h"

// What keeps the owner from changing the memory under the run.
typedef enum balun_py_guard {
  BALUN_GUARD_NONE,   // it never changes
  BALUN_GUARD_STREAM, // the owner's `stream` is made to wait for the run
  BALUN_GUARD_WAIT,   // the call does not return until the run is over
} balun_py_guard;

typedef struct balun_py_argument {
  const void *memory; // dense, in row-major order
  balun_shape shape;
  bool on_host;

  void *producer; // a stream that the run has to wait for, or NULL
  balun_py_guard guard;
  void *stream;

  PyObject *owner; // keeps the memory alive
  Py_buffer buffer;
} balun_py_argument;

// What is known of the JAX array that an input had last time.
typedef struct balun_py_memo {
  PyObject *array; // a weak reference, or NULL
  const void *memory;
  balun_shape shape;
} balun_py_memo;

struct balun_py_engine;
struct balun_py_lane;

// Fills in the lane's argument `input`. Returns false with an exception set if `value` is unfit.
bool balun_py_argument_borrow(struct balun_py_engine *engine, struct balun_py_lane *lane, int input,
                              PyObject *value);
void balun_py_argument_release(balun_py_argument *argument);

#endif
