// What a command needs to know of its own process.
#ifndef BALUN_CLI_PROCESS_H
#define BALUN_CLI_PROCESS_H

#include <limits.h>
#include <stdbool.h>

// For measuring intervals.
double balun_cli_seconds_now(void);

// The path of something that was built or installed with this program, from the program's folder.
// False if nothing is there.
bool balun_cli_find_nearby(const char *relative, char path[PATH_MAX]);

#endif
