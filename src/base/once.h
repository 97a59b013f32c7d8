// Work that a process does once, and whose failure every later caller hears of.
#ifndef BALUN_BASE_ONCE_H
#define BALUN_BASE_ONCE_H

#include <pthread.h>

#include "base/error.h"

// Start with {.start = function}.
typedef struct balun_once {
  balun_status (*start)(balun_error *err);
  pthread_once_t control;
  balun_error fault;
} balun_once;

balun_status balun_call_once(balun_once *once, balun_error *err);

#endif
