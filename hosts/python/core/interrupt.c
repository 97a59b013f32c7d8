#include "interrupt.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum {
  SECOND_NS = 1000000000,
  SPIN_NS = 2000000,          // a shorter wait is not lengthened by sleeping
  LONGEST_SLEEP_NS = 20000000 // between looks at signals, which another thread may have received
};

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * SECOND_NS + now.tv_nsec;
}

// ---- The main thread

static unsigned long main_thread;

static void become_main_thread(void) {
  main_thread = PyThread_get_thread_ident();
}

bool balun_py_note_main_thread(void) {
  PyObject *threading = PyImport_ImportModule("threading");
  PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
  PyObject *number = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
  main_thread = number ? PyLong_AsUnsignedLong(number) : 0;
  Py_XDECREF(number);
  Py_XDECREF(thread);
  Py_XDECREF(threading);

  pthread_atfork(NULL, NULL, become_main_thread);
  return !PyErr_Occurred();
}

bool balun_py_is_main_thread(void) {
  return PyThread_get_thread_ident() == main_thread;
}

// ---- Cancelling from a handler, which is set for each run: notebooks and asyncio replace it.

static struct sigaction usual;
static balun_context *_Atomic running; // until the handler or the run's end takes it
static atomic_bool has_cancelled;

static void on_sigint(int number, siginfo_t *info, void *state) {
  if (usual.sa_handler == SIG_IGN)
    return;
  if (usual.sa_handler == SIG_DFL) {
    sigaction(number, &usual, NULL);
    raise(number);
    return;
  }

  if (usual.sa_flags & SA_SIGINFO)
    usual.sa_sigaction(number, info, state);
  else
    usual.sa_handler(number);

  balun_context *context = atomic_exchange(&running, NULL);
  if (context) {
    balun_context_cancel(context, NULL); // on a CPU, two stores
    has_cancelled = true;
  }
}

void balun_py_cancel_on_sigint(balun_context *context) {
  has_cancelled = false;
  running = context;
  struct sigaction action = {.sa_sigaction = on_sigint, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  sigaction(SIGINT, &action, &usual);
}

bool balun_py_leave_sigint(void) {
  sigaction(SIGINT, &usual, NULL);
  if (atomic_exchange(&running, NULL))
    return false;
  while (!has_cancelled)
    sched_yield();
  return true;
}

// ---- Working on another thread

typedef struct errand {
  void (*task)(void *user), (*drop)(void *user);
  void *user;
  pthread_t thread;
  struct errand *next;
} errand;

static errand *given_up;

static void *do_errand(void *user) {
  errand *e = user;
  e->task(e->user);
  return NULL;
}

static void drop_ended_errands(void) {
  errand *rest = given_up;
  given_up = NULL;
  for (errand *e; (e = rest);) {
    rest = e->next;
    if (pthread_tryjoin_np(e->thread, NULL) == 0) {
      e->drop(e->user);
      PyMem_Free(e);
    } else {
      e->next = given_up;
      given_up = e;
    }
  }
}

static void forget_errands(void) {
  given_up = NULL;
}

__attribute__((constructor)) static void watch_for_forks(void) {
  pthread_atfork(NULL, NULL, forget_errands);
}

static bool ends_soon(const errand *e) {
  int64_t end_ns = now_ns() + LONGEST_SLEEP_NS;
  struct timespec end = {end_ns / SECOND_NS, end_ns % SECOND_NS};
  PyThreadState *state = PyEval_SaveThread();
  bool has_ended = pthread_clockjoin_np(e->thread, NULL, CLOCK_MONOTONIC, &end) == 0;
  PyEval_RestoreThread(state);
  return has_ended;
}

bool balun_py_call_apart(void (*task)(void *user), void (*drop)(void *user), void *user) {
  drop_ended_errands();
  errand *e = PyMem_Malloc(sizeof *e);
  if (e)
    *e = (errand){.task = task, .drop = drop, .user = user};

  if (e && pthread_create(&e->thread, NULL, do_errand, e) == 0) {
    while (!ends_soon(e)) {
      if (PyErr_CheckSignals() != 0) {
        e->next = given_up;
        given_up = e;
        return false;
      }
    }
  } else {
    PyThreadState *state = PyEval_SaveThread();
    task(user);
    PyEval_RestoreThread(state);
  }
  PyMem_Free(e);
  return true;
}

// ---- Waiting for a device

// A sleep lengthens the whole wait by a few parts in a hundred at most.
static bool is_done_soon(bool (*is_done)(void *user), void *user, int64_t start_ns) {
  for (int64_t end_ns = now_ns() + LONGEST_SLEEP_NS; !is_done(user);) {
    int64_t time_ns = now_ns(), sleep_ns = (time_ns - start_ns) / 64;
    if (time_ns > end_ns)
      return false;
    if (time_ns - start_ns < SPIN_NS)
      sched_yield();
    else
      nanosleep(&(struct timespec){0, sleep_ns < LONGEST_SLEEP_NS ? sleep_ns : LONGEST_SLEEP_NS},
                NULL);
  }
  return true;
}

bool balun_py_poll(bool (*is_done)(void *user), void *user) {
  for (int64_t start_ns = now_ns();;) {
    PyThreadState *state = PyEval_SaveThread();
    bool has_ended = is_done_soon(is_done, user, start_ns);
    PyEval_RestoreThread(state);
    if (has_ended || PyErr_CheckSignals() != 0)
      return has_ended;
  }
}
