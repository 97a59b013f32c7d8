// A lane is a context with all that calls through it need. An engine has as many lanes as threads
// have ever used it at once, and a result keeps the lane that made it.
#ifndef BALUN_PYTHON_LANE_H
#define BALUN_PYTHON_LANE_H

#include <pthread.h>

#include "argument.h"
#include "pool.h"

typedef struct balun_py_lane {
  PyObject ob_base;
  const balun_engine_info *info;
  balun_context *context;
  pthread_mutex_t mutex; // guards the context; its holder never waits for the GIL
  pid_t process;         // in whose child the mutex may be held by a thread that is gone
  int users;             // threads inside a call or a wait; a call picks a lane with none

  // What decides how Ctrl-C can end a run. A context that was cancelled serves no further calls.
  double estimated_us;
  bool has_while_loops, is_cancelled;

  uint64_t started, finished; // runs are numbered from 1
  PyObject *in_use;           // a list of what unfinished runs read
  balun_py_pool pool;

  balun_py_argument *arguments; // of the call in progress
  void **staging; // for each input, made when first needed: device memory to copy it to
} balun_py_lane;

// A run that is estimated to take this long is worth some time to keep it interruptible.
#define BALUN_PY_SLOW_US 20e3

extern PyType_Spec balun_py_lane_spec;

balun_py_lane *balun_py_lane_create(balun_engine *engine);

// Whether this thread should heed signals while it waits for a run.
bool balun_py_lane_may_be_slow(const balun_py_lane *lane);

// Bracket the use of the context, and release the GIL between them.
PyThreadState *balun_py_lane_lock(balun_py_lane *lane);
void balun_py_lane_unlock(balun_py_lane *lane, PyThreadState *thread);

// Records that the runs up to `run` are over.
void balun_py_lane_retire(balun_py_lane *lane, uint64_t run);
// Retires what is over, without blocking.
void balun_py_lane_poll(balun_py_lane *lane);
// Returns false with an exception set if the device failed, or a signal's handler raised one.
bool balun_py_lane_wait(balun_py_lane *lane, uint64_t run);

#endif
