// Running a compiler of the system's. It is started with no shell, and its files live in a private
// temporary folder: in TMPDIR, or elsewhere if that is full or cannot be written.
#ifndef BALUN_DEVICE_TOOL_H
#define BALUN_DEVICE_TOOL_H

#include "base/file.h"

typedef struct balun_tool {
  const char *title;        // "the C compiler"
  const char *advice;       // what to do if it is not there
  const char *const *words; // the program and its arguments, then NULL; "-o FILE" is added
} balun_tool;

// Gives the tool `input` on its standard input, and reads the file that it writes. `job` ends the
// sentence "could not build ...".
balun_status balun_run_tool(const balun_tool *tool, const char *job, balun_blob input,
                            balun_blob *output, balun_error *err);

#endif
