// Letting Ctrl-C end a run. Python handles a signal only when the main thread is back in its code,
// so either that thread must not be the one that runs, or the run must be cancelled for it.
#ifndef BALUN_PYTHON_INTERRUPT_H
#define BALUN_PYTHON_INTERRUPT_H

#include "core.h"

// When the module is imported. False with an exception set.
bool balun_py_note_main_thread(void);
// Needs no GIL. What follows is only for the main thread.
bool balun_py_is_main_thread(void);

// Between these two, which need no GIL, SIGINT also cancels a context on the CPU. The second tells
// whether it did.
void balun_py_cancel_on_sigint(balun_context *context);
bool balun_py_leave_sigint(void);

// Calls `task` without the GIL, on a thread of its own. False if a signal's handler raised an
// exception meanwhile: the task then goes on, and some time after its end `drop` gets `user`.
bool balun_py_call_apart(void (*task)(void *user), void (*drop)(void *user), void *user);

// Returns when `is_done`, which is called without the GIL, or false if a signal's handler raised.
bool balun_py_poll(bool (*is_done)(void *user), void *user);

#endif
