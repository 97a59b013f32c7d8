// pthread_once passes no argument, but it calls on the caller's own thread.
#include "base/once.h"

static _Thread_local balun_once *starting;

static void start(void) {
  balun_once *once = starting;
  once->fault.status = once->start(&once->fault);
}

balun_status balun_call_once(balun_once *once, balun_error *err) {
  starting = once;
  pthread_once(&once->control, start);
  if (once->fault.status != BALUN_OK && err)
    *err = once->fault;
  return once->fault.status;
}
