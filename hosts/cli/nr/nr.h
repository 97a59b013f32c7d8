// What the commands of `balun nr` share, with each other and with those that run a whole PHY.
#ifndef BALUN_CLI_NR_H
#define BALUN_CLI_NR_H

#include "balun/nr_slot.h"
#include "files/files.h"

// Takes the words after `balun`, and gives the exit status.
int balun_nr_main(int argc, char **argv);

// ---- Configurations (config.c)

typedef struct balun_cli_nr_slot {
  int count;
  balun_nr_config *configs; // the caller frees them, even after a failure
} balun_cli_nr_slot;

balun_status balun_cli_nr_read_slot(const char *path, balun_cli_nr_slot *out, balun_error *err);
// Sets the fields that `object` has: with `group` "carrier" those of one, with NULL those of a UE.
balun_status balun_cli_nr_read_fields(json_t *object, const char *group, balun_nr_config *config,
                                      balun_error *err);

// ---- The Python that has this build's `balun` (python.c)

// A program of balun.nr._print_module, and its arguments: some text, if not NULL, then numbers.
typedef struct balun_cli_built_in {
  const char *kind, *text;
  int n_numbers;
  const double *numbers;
} balun_cli_built_in;

// Gives its StableHLO. The caller frees `out->data`, even after a failure.
balun_status balun_cli_trace(const balun_cli_built_in *program, balun_cli_contents *out,
                             balun_error *err);
// Messages call it `name`.
balun_status balun_cli_trace_graph(const balun_cli_built_in *program, const char *name,
                                   balun_graph **out, balun_error *err);

// `words` follow `-m`, and end in NULL. It replaces this process, so it returns only if it fails.
balun_status balun_cli_become_python(const char *const *words, balun_error *err);

// ---- The built-in receiver and transmitter (built_in.c), traced once for any bounds

balun_status balun_cli_nr_receiver(const balun_nr_bounds *bounds, balun_device *device,
                                   balun_nr_receiver **out, balun_error *err);
balun_status balun_cli_nr_transmitter(const balun_nr_bounds *bounds, balun_device *device,
                                      balun_nr_transmitter **out, balun_error *err);

// ---- Commands

typedef struct balun_cli_nr_options {
  balun_device *device;
  const char *output, *saved; // or NULL
  bool json, profile;
  double carrier_hz;
  balun_nr_bounds bounds; // BALUN_NR_UNSET where no option gives one
  int n_words;            // after the command's name
  char **words;
} balun_cli_nr_options;

typedef balun_status balun_cli_nr_command(const balun_cli_nr_options *options, balun_error *err);

balun_cli_nr_command balun_nr_describe_command, balun_nr_build_command;
balun_cli_nr_command balun_nr_transmit_command, balun_nr_receive_command;

// Replaces the bounds that options give.
void balun_cli_nr_override(const balun_cli_nr_options *options, balun_nr_bounds *bounds);

// Reads a grid, or a slot of samples which it demodulates, as [cell, antenna, 14, 12 n_prb]:
// complex64, or float16 with one more axis. The caller frees the data, even after a failure.
balun_status balun_cli_nr_read_grid(const balun_cli_nr_options *options, const char *path,
                                    const balun_cli_nr_slot *slot, int n_prb, bool as_float16,
                                    balun_host_array *out, balun_error *err);

// Medians, as the host sees them. The last two are from starting a prepared slot to its results.
typedef struct balun_cli_nr_latency {
  double prepare_us, from_device_us, from_host_us;
} balun_cli_nr_latency;

balun_status balun_cli_nr_time_slots(balun_nr_receiver *receiver, const balun_cli_nr_slot *slot,
                                     const void *grid, double seconds, balun_cli_nr_latency *out,
                                     balun_error *err);

#endif
