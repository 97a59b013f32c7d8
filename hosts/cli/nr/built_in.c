// The built-in receiver and transmitter, whose inner parts come from Python's cache or are traced
// there, and `balun nr build`.
#include <stdlib.h>
#include <string.h>

#include "nr/nr.h"

enum { N_BOUNDS = sizeof(balun_nr_bounds) / sizeof(int32_t) };

static balun_status trace(const char *kind, const balun_nr_bounds *bounds, balun_nr_inner *out,
                          balun_error *err) {
  BALUN_TRY(balun_nr_bounds_check(bounds, err));
  double numbers[N_BOUNDS];
  for (int i = 0; i < N_BOUNDS; i++)
    numbers[i] = ((const int32_t *)bounds)[i];

  balun_cli_contents text;
  balun_status status =
      balun_cli_trace(&(balun_cli_built_in){kind, NULL, N_BOUNDS, numbers}, &text, err);
  *out = (balun_nr_inner){.text = text.data, .length = text.size_bytes};
  return status;
}

balun_status balun_cli_nr_receiver(const balun_nr_bounds *bounds, balun_device *device,
                                   balun_nr_receiver **out, balun_error *err) {
  balun_nr_inner inner = {0};
  balun_status status = trace("receiver", bounds, &inner, err);
  if (status == BALUN_OK)
    status = balun_nr_receiver_create(bounds, &inner, device, out, err);
  free((void *)inner.text);
  return status;
}

balun_status balun_cli_nr_transmitter(const balun_nr_bounds *bounds, balun_device *device,
                                      balun_nr_transmitter **out, balun_error *err) {
  balun_nr_inner inner = {0};
  balun_status status = trace("transmitter", bounds, &inner, err);
  if (status == BALUN_OK)
    status = balun_nr_transmitter_create(bounds, &inner, device, out, err);
  free((void *)inner.text);
  return status;
}

void balun_cli_nr_override(const balun_cli_nr_options *options, balun_nr_bounds *bounds) {
  const balun_nr_bounds *given = &options->bounds;
  if (given->ues != BALUN_NR_UNSET || given->layers != BALUN_NR_UNSET)
    bounds->streams = 0;
  for (int i = 0; i < N_BOUNDS; i++)
    if (((const int32_t *)given)[i] != BALUN_NR_UNSET)
      ((int32_t *)bounds)[i] = ((const int32_t *)given)[i];
  if (bounds->streams == 0)
    bounds->streams = balun_nr_most_streams(bounds);
}

// ---- balun nr build

static balun_status choose_bounds(const balun_cli_nr_options *options, bool receives,
                                  balun_nr_bounds *bounds, balun_error *err) {
  const balun_nr_bounds usual = balun_nr_bounds_default();
  *bounds = options->n_words > 1 ? (balun_nr_bounds){0} : usual;
  for (int i = 1; i < options->n_words; i++) {
    balun_cli_nr_slot slot;
    balun_status status = balun_cli_nr_read_slot(options->words[i], &slot, err);
    if (status == BALUN_OK)
      status = balun_nr_bounds_widen(bounds, slot.count, slot.configs, err);
    free(slot.configs);
    BALUN_TRY(status);
  }

  // A configuration does not say how many antennas receive it.
  if (receives)
    bounds->antennas = usual.antennas;
  balun_cli_nr_override(options, bounds);
  return BALUN_OK;
}

static balun_status save(const balun_cli_nr_options *options, bool receives,
                         const balun_nr_bounds *bounds, balun_error *err) {
  balun_nr_receiver *receiver = NULL;
  balun_nr_transmitter *transmitter = NULL;
  BALUN_TRY(receives ? balun_cli_nr_receiver(bounds, options->device, &receiver, err)
                     : balun_cli_nr_transmitter(bounds, options->device, &transmitter, err));

  balun_status status = receives ? balun_nr_receiver_save(receiver, options->output, err)
                                 : balun_nr_transmitter_save(transmitter, options->output, err);
  balun_nr_receiver_destroy(receiver);
  balun_nr_transmitter_destroy(transmitter);
  return status;
}

balun_status balun_nr_build_command(const balun_cli_nr_options *options, balun_error *err) {
  const char *kind = options->words[0];
  bool receives = strcmp(kind, "receiver") == 0;
  if (!receives && strcmp(kind, "transmitter") != 0)
    return balun_cli_fail(err, BALUN_INVALID, "build makes a receiver or a transmitter, not '%s'",
                          kind);

  balun_nr_bounds b;
  BALUN_TRY(choose_bounds(options, receives, &b, err));
  BALUN_TRY(save(options, receives, &b, err));
  printf("%s: a %s for cells %d, antennas %d, PRB %d, UEs %d, layers %d, DMRS symbols %d, Qm %d\n",
         options->output, kind, b.cells, b.antennas, b.n_prb, b.ues, b.layers, b.dmrs_symbols,
         b.bits_per_symbol);
  return BALUN_OK;
}
