// The commands that share the options of main.c, and the two that start another program.
#ifndef BALUN_CLI_COMMANDS_H
#define BALUN_CLI_COMMANDS_H

#include "files/files.h"

// What the input files hold.
typedef struct balun_cli_inputs {
  int count;
  struct balun_host_array *arrays;
  const char *size_from[BALUN_MAX_SIZES]; // the file that gave each run-time size, or NULL
  int64_t sizes[BALUN_MAX_SIZES];
} balun_cli_inputs;

typedef struct balun_options {
  const char *device; // NULL for the default
  const char *format; // of raw samples, or NULL
  bool json, no_source, strict, test;
  int jobs;
  double seconds;
  double tune_seconds; // 0 without --tune
  int n_inputs, n_outputs;
  const char *program;
  char **inputs, **outputs;
  balun_cli_inputs files; // read before the command starts
} balun_options;

// A command is given the engine of `options->program`, if it takes one.
typedef balun_status balun_cli_command(const balun_options *options, balun_engine *engine,
                                       balun_error *err);

balun_cli_command balun_devices_command, balun_compile_command, balun_explain_command;
balun_cli_command balun_run_command, balun_bench_command, balun_check_command;
balun_cli_command balun_export_command, balun_profile_command;

// Takes the words from "cuda" on, and returns an exit status unless it becomes the program.
int balun_cli_cuda_main(int argc, char **argv);
// Takes the words from "gnuradio" on, and returns only if it fails.
balun_status balun_cli_run_gnuradio(char **argv, balun_error *err);

bool balun_cli_is_stream(const char *path);
// Ctrl-C makes it finish what it has read, and then fail with BALUN_CANCELLED.
balun_status balun_cli_run_stream(const balun_options *options, balun_error *err);
// Does for a stream what any other command does for an engine, or refuses.
balun_status balun_cli_study_stream(balun_cli_command *command, const balun_options *options,
                                    balun_error *err);
// How many samples to push at a time.
int64_t balun_cli_stream_piece(const balun_stream *stream);

// Compiles StableHLO text or loads a saved engine, whichever the file holds.
balun_status balun_cli_open_program(const char *path, const char *device, balun_engine **out,
                                    balun_error *err);

balun_status balun_cli_check_count(const char *what, const balun_port *ports, int expected,
                                   int given, balun_error *err);
// Free the result even if this fails.
balun_status balun_cli_read_inputs(const balun_options *options, const balun_engine_info *info,
                                   balun_cli_inputs *out, balun_error *err);
void balun_cli_free_inputs(const balun_cli_inputs *inputs);
// Gives made-up data to an array that has its type and shape.
balun_status balun_cli_invent_array(balun_host_array *array, balun_error *err);

// Whether its name, or a `format` that is not NULL, says that a file is raw samples or SigMF.
bool balun_cli_is_raw_input(const char *path, const char *format);
// The result may still not suit the port. Free it even if this fails.
balun_status balun_cli_read_raw_input(const char *path, const char *format, const balun_port *port,
                                      balun_host_array *out, balun_error *err);

// Replaces the engine by a tuned one. Ctrl-C makes it fail with BALUN_CANCELLED.
balun_status balun_cli_tune(const balun_options *options, balun_engine **engine, balun_error *err);
// For an engine that was not tuned, these print nothing and give NULL.
void balun_cli_print_tuning(const balun_tuning *tuning);
json_t *balun_cli_json_tuning(const balun_tuning *tuning);

#endif
