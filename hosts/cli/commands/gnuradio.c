// `balun gnuradio`. The work is done in GNU Radio's Python, by a script that comes with the module.
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "commands/commands.h"
#include "common/process.h"

balun_status balun_cli_run_gnuradio(char **argv, balun_error *err) {
  static char script[] = "balun-gnuradio";
  char beside[PATH_MAX];
  argv[0] = script;

  if (balun_cli_find_nearby(script, beside))
    execv(beside, argv);
  execvp(script, argv);
  return balun_cli_fail(err, BALUN_UNAVAILABLE,
                        "cannot run %s: %s. It is built where gnuradio, gnuradio-dev and "
                        "pybind11-dev are installed",
                        script, strerror(errno));
}
