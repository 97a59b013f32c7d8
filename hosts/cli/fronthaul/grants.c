// FAPI's PDUs to and from the receiver's configurations. FAPI states the modulation, the size and
// the DMRS symbols outright, so those are taken as they come and no table is looked up again.
#include "fronthaul/grants.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { RATE_UNITS = 10240, PAYLOAD_PLACES = 1 << 19, LONGEST_PAYLOAD = 1 << 18 };

static int or_else(int value, int usual) {
  return value == BALUN_NR_UNSET ? usual : value;
}

// ---- To FAPI

static const char *find_unsayable(const balun_nr_config *c) {
  if (c->precoding == BALUN_NR_CODEBOOK || c->precoding_matrix_size)
    return "precoding";
  if (c->dmrs.hopping != BALUN_NR_NO_HOPPING)
    return "dmrs.hopping";
  if (c->tb.mcs_table == 4)
    return "tb.mcs_table 4";
  if (or_else(c->tb.lbrm, c->channel == BALUN_NR_PDSCH) != (c->channel == BALUN_NR_PDSCH))
    return "tb.lbrm";
  return NULL;
}

balun_status balun_grant_from_config(const balun_nr_config *config, balun_fapi_grant *out,
                                     balun_error *err) {
  balun_nr_grant grant;
  BALUN_TRY(balun_nr_config_check(config, &grant, err));
  if (find_unsayable(config))
    return balun_cli_fail(err, BALUN_UNSUPPORTED, "the MAC cannot ask for %s",
                          find_unsayable(config));

  const balun_nr_carrier *carrier = &config->carrier;
  int identity = or_else(config->dmrs.n_id[0], carrier->n_cell_id),
      table = config->tb.mcs_table - 1;
  *out = (balun_fapi_grant){
      .rnti = config->n_rnti,
      .bwp_size = grant.bwp_n_prb,
      .bwp_start = or_else(config->n_start_bwp, carrier->n_start_grid),
      .subcarrier_spacing = carrier->subcarrier_spacing / 30,
      .target_code_rate = (uint32_t)lround(grant.code_rate * RATE_UNITS),
      .qam_mod_order = grant.bits_per_symbol,
      .mcs_index = or_else(config->tb.mcs_index, 14),
      .mcs_table = config->transform_precoding && table != 1 ? 3 + table / 2 : table,
      .tb_size = grant.tb_size / 8,
      .data_scrambling_id = or_else(config->tb.n_id, carrier->n_cell_id),
      .n_layers = config->num_layers,
      .dmrs_config_type = config->dmrs.config_type - 1,
      .dmrs_scrambling_id = or_else(config->dmrs.n_id[config->dmrs.n_scid], identity),
      .scid = config->dmrs.n_scid,
      .cdm_groups = config->dmrs.num_cdm_groups_without_data,
      .rb_start = config->prb_start,
      .rb_size = grant.n_prb,
      .start_symbol = config->symbol_allocation[0],
      .n_symbols = config->symbol_allocation[1],
      .transform_precoding = !config->transform_precoding,
      .pusch_identity = identity,
      .low_papr_group = identity % 30,
      .new_data = true,
  };

  for (int i = 0; i < grant.n_dmrs_symbols; i++)
    out->dmrs_symb_pos |= 1u << grant.dmrs_symbols[i];
  for (int layer = 0; layer < config->num_layers; layer++)
    out->dmrs_ports |= 1u << grant.dmrs_ports[layer];
  return BALUN_OK;
}

// Reading the scenario has checked it.
balun_fapi_grant balun_scenario_grant(const balun_scenario *s, int cell, int ue,
                                      balun_grant_kind kind) {
  balun_nr_config config = s->ues[ue].configs[kind];
  config.carrier.n_cell_id += cell;

  balun_fapi_grant grant = {0};
  balun_grant_from_config(&config, &grant, &(balun_error){0});
  return grant;
}

// ---- From FAPI

static void list_bits(uint32_t mask, int capacity, int32_t *out) {
  for (int i = 0; i < capacity && mask; i++, mask &= mask - 1)
    out[i] = __builtin_ctz(mask);
}

static const char *find_unsupported(const balun_scenario *s, const balun_fapi_grant *g) {
  if (g->unsupported)
    return g->unsupported;
  if (g->subcarrier_spacing != (uint32_t)s->carrier.subcarrier_spacing / 30)
    return "SubcarrierSpacing";
  if (g->n_layers > (uint32_t)s->antennas)
    return "nrOfLayers";
  if (g->ref_point)
    return "refPoint";
  if (g->mcs_table > 4)
    return "mcsTable";
  if (g->tb_size > LONGEST_PAYLOAD)
    return "TBSize";
  if (!g->dmrs_symb_pos || __builtin_popcount(g->dmrs_symb_pos) > BALUN_NR_MAX_DMRS_SYMBOLS)
    return "DmrsSymbPos";
  if (__builtin_popcount(g->dmrs_ports) > BALUN_NR_MAX_LAYERS)
    return "dmrsPorts";
  if (!g->transform_precoding && g->low_papr_group != g->pusch_identity % 30)
    return "lowPaprGroupNumber";
  return NULL;
}

static balun_nr_config to_config(const balun_grant_list *list, int64_t slot,
                                 const balun_fapi_grant *g) {
  static const int tables[] = {1, 2, 3, 1, 3};
  balun_nr_config c = balun_nr_config_default();
  c.channel = list->direction == BALUN_UPLINK ? BALUN_NR_PUSCH : BALUN_NR_PDSCH;
  c.carrier = list->scenario->carrier;
  c.carrier.slot_number = (int)(slot % balun_slots_per_frame(&list->scenario->time));
  c.carrier.frame_number = (int)(slot / balun_slots_per_frame(&list->scenario->time) % 1024);

  c.n_start_bwp = g->bwp_start;
  c.n_size_bwp = g->bwp_size;
  c.prb_start = g->rb_start;
  c.n_prb = g->rb_size;
  c.mapping_type = g->n_symbols == BALUN_NR_SYMBOLS ? BALUN_NR_MAPPING_A : BALUN_NR_MAPPING_B;
  c.symbol_allocation[0] = g->start_symbol;
  c.symbol_allocation[1] = g->n_symbols;
  c.n_rnti = g->rnti;
  c.num_layers = g->n_layers;
  c.transform_precoding = !g->transform_precoding;

  c.dmrs.config_type = g->dmrs_config_type + 1;
  c.dmrs.length = g->dmrs_symb_pos & g->dmrs_symb_pos >> 1 ? 2 : 1;
  c.dmrs.num_cdm_groups_without_data = g->cdm_groups;
  c.dmrs.n_id[0] = c.transform_precoding ? g->pusch_identity : g->dmrs_scrambling_id;
  c.dmrs.n_scid = g->scid;
  list_bits(g->dmrs_symb_pos, BALUN_NR_MAX_DMRS_SYMBOLS, c.dmrs.symbols);
  list_bits(g->dmrs_ports, BALUN_NR_MAX_LAYERS, c.dmrs.dmrs_port_set);

  c.tb.num_bits_per_symbol = g->qam_mod_order;
  c.tb.target_code_rate = (double)g->target_code_rate / RATE_UNITS;
  c.tb.mcs_table = tables[g->mcs_table];
  c.tb.size = 8 * g->tb_size;
  c.tb.n_id = g->data_scrambling_id;

  c.harq.process = list->bounds->harq_processes ? (int)g->harq_process_id : BALUN_NR_UNSET;
  c.harq.rv = g->rv_index;
  c.harq.new_data = g->new_data;
  return c;
}

balun_status balun_grant_list_allocate(balun_grant_list *list, balun_error *err) {
  size_t capacity = (size_t)list->scenario->cells_per_thread * (size_t)list->bounds->ues + 1;
  list->grants = calloc(capacity, sizeof *list->grants);
  list->configs = calloc(capacity, sizeof *list->configs);
  return list->grants && list->configs ? BALUN_OK : balun_cli_no_memory(err);
}

void balun_grant_list_free(const balun_grant_list *list) {
  free(list->grants);
  free(list->configs);
}

static balun_status add_grant(balun_grant_list *list, int64_t slot, int cell, int first,
                              const balun_fapi_grant *grant, balun_error *err) {
  const char *field = find_unsupported(list->scenario, grant);
  if (field)
    return balun_cli_fail(err, BALUN_UNSUPPORTED, "RNTI %u: its %s is not supported", grant->rnti,
                          field);
  if (list->count - first == list->bounds->ues)
    return balun_cli_fail(err, BALUN_UNSUPPORTED, "a cell has more than %d UEs", list->bounds->ues);

  balun_nr_config *config = &list->configs[list->count];
  *config = to_config(list, slot, grant);
  config->cell = cell;
  BALUN_TRY(balun_nr_bounds_admit(list->bounds, config, NULL, err));

  size_t cell_bytes = grant->tb_size;
  for (int i = first; i < list->count; i++)
    cell_bytes += list->grants[i].tb_size;
  if (cell_bytes > balun_cell_payload_bytes(list->bounds))
    return balun_cli_fail(err, BALUN_UNSUPPORTED,
                          "RNTI %u: its TBSize is more than the cell can carry", grant->rnti);

  list->grants[list->count++] = *grant;
  return BALUN_OK;
}

// A cell whose UEs do not go together would spoil the slot of all cells.
static balun_status check_together(const balun_grant_list *list, int first, balun_error *err) {
  balun_nr_bounds needed = *list->bounds;
  BALUN_TRY(balun_nr_bounds_widen(&needed, list->count - first, list->configs + first, err));
  if (needed.layers > list->bounds->layers || needed.streams > list->bounds->streams)
    return balun_cli_fail(err, BALUN_UNSUPPORTED,
                          "a cell's UEs have more layers than the bounds allow");
  return BALUN_OK;
}

balun_status balun_grant_list_add(balun_grant_list *list, int64_t slot, int cell, int count,
                                  const balun_fapi_grant *grants, balun_error *err) {
  int first = list->count;
  balun_status status = BALUN_OK;
  for (int i = 0; i < count; i++)
    if (add_grant(list, slot, cell, first, &grants[i], err) != BALUN_OK)
      status = err->status;

  if (list->count - first < 2 || check_together(list, first, err) == BALUN_OK)
    return status;
  list->count = first;
  return err->status;
}

// ---- To JSON

static json_t *json_set_numbers(const int32_t *numbers, int capacity) {
  json_t *list = json_array();
  for (int i = 0; i < capacity && numbers[i] != BALUN_NR_UNSET; i++)
    json_array_append_new(list, json_integer(numbers[i]));
  return json_array_size(list) ? list : (json_decref(list), json_null());
}

static json_t *json_pusch(const balun_nr_config *c) {
  json_t *dmrs =
      json_pack("{si si si si si so so}", "config_type", c->dmrs.config_type, "length",
                c->dmrs.length, "num_cdm_groups_without_data", c->dmrs.num_cdm_groups_without_data,
                "n_id", c->dmrs.n_id[0], "n_scid", c->dmrs.n_scid, "symbols",
                json_set_numbers(c->dmrs.symbols, BALUN_NR_MAX_DMRS_SYMBOLS), "dmrs_port_set",
                json_set_numbers(c->dmrs.dmrs_port_set, BALUN_NR_MAX_LAYERS));
  json_t *tb = json_pack("{si sf si si si}", "num_bits_per_symbol", c->tb.num_bits_per_symbol,
                         "target_code_rate", c->tb.target_code_rate, "mcs_table", c->tb.mcs_table,
                         "size", c->tb.size, "n_id", c->tb.n_id);

  return json_pack("{si si si si si ss s[ii] si sb so so s{si}}", "n_rnti", c->n_rnti,
                   "n_start_bwp", c->n_start_bwp, "n_size_bwp", c->n_size_bwp, "prb_start",
                   c->prb_start, "n_prb", c->n_prb, "mapping_type",
                   c->mapping_type == BALUN_NR_MAPPING_A ? "A" : "B", "symbol_allocation",
                   c->symbol_allocation[0], c->symbol_allocation[1], "num_layers", c->num_layers,
                   "transform_precoding", c->transform_precoding, "dmrs", dmrs, "tb", tb, "harq",
                   "rv", c->harq.rv);
}

json_t *balun_configs_to_json(int count, const balun_nr_config *configs) {
  json_t *ues = json_array();
  for (int i = 0; i < count; i++)
    json_array_append_new(ues, json_pusch(&configs[i]));

  const balun_nr_carrier *c = &configs->carrier;
  return json_pack("{s{si si si si si si} so}", "carrier", "n_cell_id", c->n_cell_id,
                   "subcarrier_spacing", c->subcarrier_spacing, "n_size_grid", c->n_size_grid,
                   "n_start_grid", c->n_start_grid, "frame_number", c->frame_number, "slot_number",
                   c->slot_number, "pusch", ues);
}

// ---- Payloads. Each is a stretch of one pool, so making one is free and checking it a comparison.

static uint64_t pool[(PAYLOAD_PLACES + LONGEST_PAYLOAD) / 8];

static void fill_pool(void) {
  for (size_t i = 0; i < sizeof pool / sizeof *pool; i++)
    pool[i] = balun_scramble(i);
}

const uint8_t *balun_payload(int cell, balun_direction direction, const balun_fapi_grant *grant) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_pool);

  uint64_t ue = (uint64_t)cell << 17 | (uint64_t)direction << 16 | grant->rnti;
  return (const uint8_t *)pool + balun_scramble(ue << 32 | grant->handle) % PAYLOAD_PLACES;
}
