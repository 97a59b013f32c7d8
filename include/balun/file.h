// Writing a front end's own files as Balun writes engines.
#ifndef BALUN_FILE_H
#define BALUN_FILE_H

#include <stdio.h>

#include "balun/status.h"

// The stream can seek. Its faults are found afterwards, so a writer need not look for them.
typedef balun_status balun_file_writer(FILE *stream, void *user, balun_error *err);

// Readers see the old file or the whole new one, whatever fails and whenever the process is killed.
// The path must be free, or be that of a regular file.
BALUN_API balun_status balun_file_replace(const char *path, balun_file_writer *write, void *user,
                                          balun_error *err);

#endif
