// Configurations from JSON, and `balun nr describe`. This file knows how cells and UEs nest; the
// library knows the fields.
#include <stdlib.h>
#include <string.h>

#include "nr/nr.h"

#define REFUSE(...) balun_cli_fail(err, BALUN_INVALID, __VA_ARGS__)

enum { MOST_NUMBERS = 2 * BALUN_NR_MAX_ANTENNAS * BALUN_NR_MAX_LAYERS };

typedef struct numbers {
  int count; // which may pass what is kept, and is then refused
  double values[MOST_NUMBERS];
} numbers;

static void append(numbers *list, double value) {
  if (list->count < MOST_NUMBERS)
    list->values[list->count] = value;
  list->count++;
}

// A list, or one value that stands for a list of itself.
static size_t listed_count(const json_t *value) {
  return json_is_array(value) ? json_array_size(value) : 1;
}

static json_t *listed_item(json_t *value, size_t index) {
  return json_is_array(value) ? json_array_get(value, index) : value;
}

static bool append_all(numbers *list, json_t *value) {
  for (size_t i = 0; i < listed_count(value); i++) {
    const json_t *item = listed_item(value, i);
    if (!json_is_number(item) && !json_is_boolean(item))
      return false;
    append(list, json_is_number(item) ? json_number_value(item) : json_is_true(item));
  }
  return true;
}

// A row for each port, with a number or [real, imaginary] for each layer.
static bool append_matrix(numbers *list, json_t *matrix, int n_layers) {
  for (size_t port = 0; port < listed_count(matrix); port++) {
    const json_t *row = listed_item(matrix, port);
    if (json_array_size(row) != (size_t)n_layers)
      return false;
    for (int layer = 0; layer < n_layers; layer++) {
      json_t *weight = json_array_get(row, layer);
      if (!append_all(list, weight) || (json_is_array(weight) && json_array_size(weight) != 2))
        return false;
      if (!json_is_array(weight))
        append(list, 0);
    }
  }
  return true;
}

static const char *channel_of(const balun_nr_config *config) {
  return config->channel == BALUN_NR_PDSCH ? "pdsch" : "pusch";
}

static balun_status read_value(json_t *value, const char *path, balun_nr_config *config,
                               balun_error *err) {
  if (json_is_string(value))
    return balun_nr_config_set_text(config, path, json_string_value(value), err);
  BALUN_TRY(balun_nr_config_set(config, path, 0, NULL, err));
  if (json_is_null(value))
    return BALUN_OK;

  numbers list = {0};
  if (strcmp(path, "precoding_matrix") == 0) {
    if (!append_matrix(&list, value, config->num_layers))
      return REFUSE("%s.%s: expected complex numbers [num_antenna_ports, %d]", channel_of(config),
                    path, config->num_layers);
  } else if (!append_all(&list, value)) {
    return REFUSE("%s: expected a number, text or a list of numbers", path);
  }
  return balun_nr_config_set(config, path, list.count, list.values, err);
}

static balun_status read_ue_field(const char *key, json_t *value, balun_nr_config *config,
                                  balun_error *err) {
  if (!strcmp(key, "dmrs") || !strcmp(key, "tb") || !strcmp(key, "harq"))
    return balun_cli_nr_read_fields(value, key, config, err);
  if (!strcmp(key, "cell") || !strcmp(key, "channel") || strchr(key, '.'))
    return REFUSE("%s.%.100s: there is no such field", channel_of(config), key);
  return read_value(value, key, config, err);
}

balun_status balun_cli_nr_read_fields(json_t *object, const char *group, balun_nr_config *config,
                                      balun_error *err) {
  if (!json_is_object(object))
    return REFUSE("%s: expected an object", group ? group : channel_of(config));

  // The shape of a matrix depends on it.
  json_t *value = json_object_get(object, "num_layers");
  if (value && !group)
    BALUN_TRY(read_value(value, "num_layers", config, err));

  const char *key;
  json_object_foreach(object, key, value) {
    char path[128];
    snprintf(path, sizeof path, "%s.%s", group ? group : "", key);
    BALUN_TRY(group ? read_value(value, path, config, err)
                    : read_ue_field(key, value, config, err));
  }
  return BALUN_OK;
}

static balun_status read_cell(json_t *cell, int number, balun_cli_nr_slot *slot, balun_error *err) {
  const char *key;
  json_t *value;
  if (!json_is_object(cell))
    return REFUSE("a cell: expected an object");
  json_object_foreach(cell, key, value) {
    if (strcmp(key, "carrier") != 0 && strcmp(key, "pusch") != 0 && strcmp(key, "pdsch") != 0)
      return REFUSE("%.100s: there is no such field; expected carrier, pusch or pdsch", key);
  }

  json_t *uplink = json_object_get(cell, "pusch"), *downlink = json_object_get(cell, "pdsch");
  json_t *ues = uplink ? uplink : downlink, *carrier = json_object_get(cell, "carrier");
  if (!uplink == !downlink)
    return REFUSE("a cell has either pusch or pdsch");
  if (listed_count(ues) > BALUN_NR_MAX_UES || number >= BALUN_NR_MAX_CELLS)
    return REFUSE("a slot has at most %d cells of %d UEs", BALUN_NR_MAX_CELLS, BALUN_NR_MAX_UES);

  balun_nr_config common = balun_nr_config_default();
  common.channel = uplink ? BALUN_NR_PUSCH : BALUN_NR_PDSCH;
  common.cell = number;
  if (carrier)
    BALUN_TRY(balun_cli_nr_read_fields(carrier, "carrier", &common, err));

  balun_nr_config *configs =
      reallocarray(slot->configs, slot->count + listed_count(ues) + 1, sizeof *configs);
  if (!configs)
    return balun_cli_no_memory(err);
  slot->configs = configs;
  for (size_t i = 0; i < listed_count(ues); i++) {
    configs[slot->count] = common;
    BALUN_TRY(balun_cli_nr_read_fields(listed_item(ues, i), NULL, &configs[slot->count++], err));
  }
  return BALUN_OK;
}

static balun_status read_document(json_t *document, balun_cli_nr_slot *slot, balun_error *err) {
  json_t *cells = json_object_get(document, "cells");
  balun_status status = BALUN_OK;
  if (!cells)
    status = read_cell(document, 0, slot, err);
  else if (json_object_size(document) > 1)
    status = REFUSE("cells: all else belongs inside one of them");
  for (size_t i = 0; cells && i < listed_count(cells) && status == BALUN_OK; i++)
    status = read_cell(listed_item(cells, i), (int)i, slot, err);

  balun_nr_bounds bounds = {0};
  return status == BALUN_OK ? balun_nr_bounds_widen(&bounds, slot->count, slot->configs, err)
                            : status;
}

balun_status balun_cli_nr_read_slot(const char *path, balun_cli_nr_slot *out, balun_error *err) {
  *out = (balun_cli_nr_slot){0};
  json_t *document;
  BALUN_TRY(balun_cli_read_json(path, BALUN_MOST_SETTINGS_BYTES, 0, &document, err));

  balun_error cause;
  balun_status status = read_document(document, out, &cause);
  json_decref(document);
  return status == BALUN_OK ? BALUN_OK : balun_cli_fail(err, status, "%s: %s", path, cause.message);
}

// ---- balun nr describe

static json_t *describe(const balun_nr_config *config, const balun_nr_grant *grant) {
  json_t *symbols = json_array();
  for (int i = 0; i < grant->n_dmrs_symbols; i++)
    json_array_append_new(symbols, json_integer(grant->dmrs_symbols[i]));
  return json_pack("{si si si si si si si sf si si so}", "cell", config->cell, "n_rnti",
                   config->n_rnti, "grid_n_prb", grant->grid_n_prb, "prb_start", grant->prb_start,
                   "n_prb", grant->n_prb, "num_layers", config->num_layers, "bits_per_symbol",
                   grant->bits_per_symbol, "code_rate", grant->code_rate, "tb_size", grant->tb_size,
                   "coded_bits", grant->coded_bits, "dmrs_symbols", symbols);
}

static void print_grant(const balun_nr_config *config, const balun_nr_grant *grant) {
  printf("cell %d, RNTI %d: %d bits coded to %d, Qm %d, %d layer%s, PRB %d to %d of %d, DMRS on",
         config->cell, config->n_rnti, grant->tb_size, grant->coded_bits, grant->bits_per_symbol,
         config->num_layers, config->num_layers > 1 ? "s" : "", grant->prb_start,
         grant->prb_start + grant->n_prb - 1, grant->grid_n_prb);
  for (int i = 0; i < grant->n_dmrs_symbols; i++)
    printf(" %d", grant->dmrs_symbols[i]);
  putchar('\n');
}

balun_status balun_nr_describe_command(const balun_cli_nr_options *options, balun_error *err) {
  balun_cli_nr_slot slot;
  balun_status status = balun_cli_nr_read_slot(options->words[0], &slot, err);
  json_t *list = status == BALUN_OK && options->json ? json_array() : NULL;

  for (int i = 0; i < slot.count && status == BALUN_OK; i++) {
    balun_nr_grant grant;
    status = balun_nr_config_check(&slot.configs[i], &grant, err);
    if (options->json)
      json_array_append_new(list, describe(&slot.configs[i], &grant));
    else
      print_grant(&slot.configs[i], &grant);
  }
  free(slot.configs);
  return list ? balun_cli_print_json(json_pack("{so}", "ues", list), err) : status;
}
