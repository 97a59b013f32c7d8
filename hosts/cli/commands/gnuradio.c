// `balun gnuradio`. The work is done in GNU Radio's Python, by a script that comes with the module.
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands/commands.h"

balun_status balun_cli_run_gnuradio(char **argv, balun_error *err) {
  static char script[] = "balun-gnuradio";
  char self[PATH_MAX] = "", beside[PATH_MAX + sizeof script];
  argv[0] = script;

  if (readlink("/proc/self/exe", self, sizeof self - 1) > 0) {
    *strrchr(self, '/') = '\0';
    snprintf(beside, sizeof beside, "%s/%s", self, script);
    execv(beside, argv);
  }
  execvp(script, argv);
  return balun_cli_fail(err, BALUN_UNAVAILABLE,
                        "cannot run %s: %s. It is built where gnuradio, gnuradio-dev and "
                        "pybind11-dev are installed",
                        script, strerror(errno));
}
