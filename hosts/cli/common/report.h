// What every command shares: the way it fails, and the pieces of its messages and its JSON.
#ifndef BALUN_CLI_REPORT_H
#define BALUN_CLI_REPORT_H

#include <jansson.h>

#include "balun/balun.h"

balun_status balun_cli_fail(balun_error *err, balun_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
balun_status balun_cli_no_memory(balun_error *err);
// Names the file, and the cause in errno.
balun_status balun_cli_fail_on(const char *path, balun_error *err);
// For the ':' or '?' that getopt_long has just returned.
balun_status balun_cli_refuse_option(int letter, char **argv, balun_error *err);

// For a `main`: these print what went wrong, and give the exit status. The second also checks that
// standard output was written, and ends a cancelled command by SIGINT.
int balun_cli_misuse(const char *command, const balun_error *err);
int balun_cli_exit_status(balun_status status, balun_error *err);

// A string, with any bytes that are not UTF-8 replaced.
json_t *balun_cli_json_text(const char *text);
json_t *balun_cli_json_port(const balun_engine_info *info, const balun_port *port, bool is_input);
// Takes the reference.
balun_status balun_cli_print_json(json_t *value, balun_error *err);

// As in "complex64[4,14,n<=3276]".
typedef struct balun_type_name {
  char text[400];
} balun_type_name;

balun_type_name balun_cli_name_type(balun_dtype dtype, const balun_shape *shape);
balun_type_name balun_cli_name_input_type(const balun_engine_info *info, const balun_port *port);

#endif
