// The clock, and the place of this program.
#include "common/process.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

double balun_cli_seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool balun_cli_find_nearby(const char *relative, char path[PATH_MAX]) {
  char program[PATH_MAX];
  return realpath("/proc/self/exe", program) &&
         snprintf(path, PATH_MAX, "%s/%s", dirname(program), relative) < PATH_MAX &&
         access(path, F_OK) == 0;
}
