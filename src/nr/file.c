// A saved receiver or transmitter is a saved engine, so every tool for engines takes it. Its note
// is three lines: the kind with the version of the plan's layout, the bounds in the order of their
// struct, and the bytes of the weights in hexadecimal.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nr/receiver.h"

enum { VERSION = 1, N_BOUNDS = sizeof(balun_nr_bounds) / sizeof(int32_t) };

static const char digits[] = "0123456789abcdef";

static void write_note(FILE *note, const balun_nr_chain *chain, const char *kind, int n_weights,
                       const balun_nr_weights *weights) {
  fprintf(note, "balun.nr %s %d\n", kind, VERSION);
  for (int i = 0; i < N_BOUNDS; i++)
    fprintf(note, "%d%c", ((const int32_t *)&chain->bounds)[i], i + 1 < N_BOUNDS ? ' ' : '\n');

  for (int i = 0; i < n_weights; i++)
    for (size_t k = 0; k < weights[i].size_bytes; k++) {
      uint8_t byte = ((const uint8_t *)weights[i].data)[k];
      fputc(digits[byte >> 4], note);
      fputc(digits[byte & 15], note);
    }
}

balun_status balun_nr_chain_save(const balun_nr_chain *chain, const char *kind, int n_weights,
                                 const balun_nr_weights *weights, const char *path,
                                 balun_error *err) {
  char *text = NULL;
  size_t length;
  FILE *note = open_memstream(&text, &length);
  if (!note)
    return balun_no_memory(err);

  write_note(note, chain, kind, n_weights, weights);
  bool whole = !ferror(note);
  whole &= fclose(note) == 0;
  balun_status status =
      whole ? balun_engine_save(chain->engine, path, text, err) : balun_no_memory(err);
  free(text);
  return status;
}

static balun_status read_weights(const char *hex, balun_nr_weights *out, balun_error *err) {
  size_t size_bytes = strspn(hex, digits) / 2;
  uint8_t *bytes = malloc(size_bytes + 1);
  if (!bytes)
    return balun_no_memory(err);

  for (size_t k = 0; k < size_bytes; k++)
    bytes[k] =
        (strchr(digits, hex[2 * k]) - digits) << 4 | (strchr(digits, hex[2 * k + 1]) - digits);
  *out = (balun_nr_weights){bytes, size_bytes};
  return BALUN_OK;
}

static bool have_sizes(const balun_port *ports, int count, const size_t *sizes_bytes) {
  for (int i = 0; i < count; i++)
    if (balun_port_bytes(&ports[i]) != sizes_bytes[i])
      return false;
  return true;
}

// Slots are laid out by the bounds, and their memory by the ports.
static bool matches_bounds(const balun_nr_chain *chain, bool is_receiver) {
  const balun_nr_bounds *b = &chain->bounds;
  const balun_nr_coding_bounds *coding = &chain->coding;
  size_t grid = balun_nr_grid_bytes(b), plan = sizeof(int32_t) * chain->plan_length;
  size_t payload = (size_t)coding->payload_bytes;

  const balun_engine_info *info = chain->info;
  if (!is_receiver)
    return info->n_inputs == 2 && info->n_outputs == 1 &&
           have_sizes(info->inputs, 2, (size_t[]){payload, plan});

  size_t measurement = sizeof(float) * coding->transport_blocks;
  size_t inputs[] = {grid, plan, (size_t)b->cells * BALUN_NR_SYMBOLS * b->n_prb};
  size_t outputs[] = {
      payload,
      sizeof(balun_nr_outcome) * coding->transport_blocks,
      sizeof(balun_nr_outcome) * coding->code_blocks,
      measurement,
      measurement,
      measurement,
      sizeof(int16_t) * BALUN_NR_HARQ_BLOCK_SIZE * coding->harq_blocks,
  };
  return info->n_inputs >= BALUN_NR_IN_WEIGHTS &&
         info->n_outputs == BALUN_NR_OUT_HARQ + (coding->harq_blocks > 0) &&
         have_sizes(info->inputs, BALUN_NR_IN_WEIGHTS, inputs) &&
         have_sizes(info->outputs, info->n_outputs, outputs);
}

balun_status balun_nr_chain_load(const char *path, const char *kind, balun_device *device,
                                 balun_nr_chain *chain, balun_nr_weights *weights,
                                 balun_error *err) {
  BALUN_TRY(balun_engine_load(path, device, &chain->engine, err));
  chain->info = balun_engine_describe(chain->engine);

  char start[32], *at;
  int length = snprintf(start, sizeof start, "balun.nr %s ", kind);
  if (strncmp(chain->info->note, start, length) != 0)
    return balun_fail(err, BALUN_INVALID, "%s is a saved engine, but not an NR %s", path, kind);
  if (strtol(chain->info->note + length, &at, 10) != VERSION)
    return balun_fail(err, BALUN_UNSUPPORTED, "%s was saved by a later release of Balun", path);

  balun_nr_bounds bounds;
  for (int i = 0; i < N_BOUNDS; i++)
    ((int32_t *)&bounds)[i] = (int32_t)strtol(at, &at, 10);

  bool is_receiver = strcmp(kind, "receiver") == 0;
  BALUN_TRY(balun_nr_chain_measure(&bounds, is_receiver, chain, err));
  if (*at != '\n' || !matches_bounds(chain, is_receiver))
    return balun_fail(err, BALUN_INVALID, "%s: the engine does not match its bounds", path);
  return weights ? read_weights(at + 1, weights, err) : BALUN_OK;
}
