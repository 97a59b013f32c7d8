#include "base/error.h"

#include <stdio.h>

const char *balun_version(void) {
  return BALUN_VERSION;
}

balun_status balun_vfail(balun_error *err, balun_status status, const char *format, va_list args) {
  if (err) {
    // The arguments may quote the message that is being replaced.
    balun_error fresh = {.status = status};
    vsnprintf(fresh.message, sizeof fresh.message, format, args);
    *err = fresh;
  }
  return status;
}

balun_status balun_fail(balun_error *err, balun_status status, const char *format, ...) {
  va_list args;
  va_start(args, format);
  balun_vfail(err, status, format, args);
  va_end(args);
  return status;
}
