// Whole slots through the outer transmitter and receiver. The codec, which Python's tests hold to
// reference vectors, says what each transport block's bits are; here they must land in the right
// places, come back, and combine.
#include <stdlib.h>
#include <string.h>

#include "balun/nr_codec.h"
#include "base/numbers.h"
#include "support/runtime.h"

enum { CELLS = 2, PRBS = 40, LANES = 4, PLANE = BALUN_NR_SLOT_SYMBOLS * 12 * PRBS * LANES };
enum { GRANTS = 8, BLOCKS = 24, BYTES = 16000 };
enum { PLAN, DATA, RESULT, OUTCOMES, BLOCK_OUTCOMES, HARQ, PORTS };

static const balun_nr_coding_bounds bounds = {
    CELLS, BALUN_NR_SLOT_SYMBOLS, 12 * PRBS, LANES, 8, GRANTS, BLOCKS, BYTES, BLOCKS};

typedef struct {
  int bits;
  double rate;
  int qm, layers, cell, first_lane, first_prb, n_prb, first_symbol, n_symbols, dmrs_mask;
} grant;

static const grant grants[] = {
    {8424, 0.6, 6, 1, 0, 0, 0, 15, 0, 14, 0xaaa},   // the longest single block
    {3824, 0.5, 4, 1, 0, 1, 3, 13, 1, 13, 0},       // the longest with CRC16
    {552, 0.15, 2, 2, 0, 2, 0, 8, 2, 10, 0xf3c},    // repeated
    {24, 0.03, 1, 1, 0, 3, 30, 6, 0, 14, 0xc30},    // repeated several times
    {40976, 0.8, 8, 3, 1, 1, 20, 15, 0, 14, 0x555}, // five blocks, of two lengths
    {7680, 0.2, 4, 4, 1, 0, 0, 16, 0, 14, 0},       // three blocks of base graph 2
};

enum { N_GRANTS = BALUN_COUNT(grants) };

typedef struct {
  balun_context *context;
  void *memory[PORTS];
  size_t bytes[PORTS];
} runner;

typedef struct {
  balun_device *device;
  runner encoder, decoder;
  balun_nr_transport transports[N_GRANTS];
  int32_t plan[1024];
  uint8_t sent[BYTES], got[BYTES], coded[CELLS * PLANE];
  int8_t soft[CELLS][2][PLANE][4];
  balun_nr_outcome outcomes[GRANTS], block_outcomes[BLOCKS];
} rig;

// ---- Running

static runner start(balun_device *device, bool decodes) {
  balun_graph *g;
  assert_ok(balun_graph_create(&g, ERR));
  balun_tensor *plan = balun_input(g, "plan", BALUN_I32, (balun_shape){1, {1024}});
  if (decodes) {
    balun_shape shape = {5, {CELLS, 2, BALUN_NR_SLOT_SYMBOLS, 12 * PRBS, LANES}};
    balun_nr_decoded d =
        balun_nr_decode(g, &bounds, plan, 5, balun_input(g, "soft", BALUN_U32, shape));
    balun_output(g, "payload", d.payload);
    balun_output(g, "transport_blocks", d.transport_blocks);
    balun_output(g, "code_blocks", d.code_blocks);
    balun_output(g, "harq", d.harq);
  } else {
    balun_tensor *payload = balun_input(g, "payload", BALUN_U8, (balun_shape){1, {BYTES}});
    balun_output(g, "coded", balun_nr_encode(g, &bounds, plan, 5, payload));
  }

  runner r = {0};
  balun_engine *engine;
  assert_ok(balun_compile(g, device, &engine, ERR));
  assert_ok(balun_context_create(engine, &r.context, ERR));
  const balun_engine_info *info = balun_engine_describe(engine);
  for (int i = 0; i < RESULT + info->n_outputs; i++) {
    const balun_port *port = i < RESULT ? &info->inputs[i] : &info->outputs[i - RESULT];
    r.bytes[i] = balun_port_bytes(port);
    assert_ok(balun_memory_allocate(device, r.bytes[i], &r.memory[i], ERR));
    assert_ok(balun_queue_fill(balun_context_queue(r.context), r.memory[i], 0x5a, r.bytes[i], ERR));
    assert_ok(i < RESULT
                  ? balun_context_bind_input(r.context, i, r.memory[i], r.bytes[i], ERR)
                  : balun_context_bind_output(r.context, i - RESULT, r.memory[i], r.bytes[i], ERR));
  }
  balun_engine_destroy(engine);
  balun_graph_destroy(g);
  return r;
}

static void fill_plan(rig *r) {
  balun_nr_coding_plan_clear(&bounds, r->plan + 5);
  for (int n = 0; n < N_GRANTS; n++)
    assert_ok(balun_nr_coding_plan_add(&bounds, r->plan + 5, n + 1, &r->transports[n], NULL, ERR));
}

static void run(rig *r, const runner *e, const void *data, void *const *results, int count) {
  fill_plan(r);
  assert_ok(balun_context_write(e->context, e->memory[PLAN], r->plan, e->bytes[PLAN], ERR));
  assert_ok(balun_context_write(e->context, e->memory[DATA], data, e->bytes[DATA], ERR));
  assert_ok(balun_context_run(e->context, ERR));
  for (int i = 0; i < count; i++)
    assert_ok(balun_context_read(e->context, e->memory[RESULT + i], results[i],
                                 e->bytes[RESULT + i], ERR));
  assert_ok(balun_context_wait(e->context, ERR));
}

static void decode(rig *r) {
  run(r, &r->decoder, r->soft, (void *[]){r->got, r->outcomes, r->block_outcomes}, 3);
}

// Soft bits of that size, of which one in `lost` is left at zero.
static void transmit(rig *r, int size, int lost) {
  run(r, &r->encoder, r->sent, (void *[]){r->coded}, 1);
  for (int at = 0; at < CELLS * PLANE; at++)
    for (int bit = 0; bit < 8; bit++)
      r->soft[at / PLANE][bit / 4][at % PLANE][bit % 4] =
          (int8_t)(lrand48() % lost == 0     ? 0
                   : r->coded[at] >> bit & 1 ? -size
                                             : size);
}

static void set_all(rig *r, int redundancy_version, bool combine) {
  for (int n = 0; n < N_GRANTS; n++) {
    r->transports[n].redundancy_version = redundancy_version;
    r->transports[n].combine = combine;
  }
}

static rig *set_up(balun_device *device) {
  rig *r = calloc(1, sizeof *r);
  assert_non_null(r);
  r->device = device;
  r->encoder = start(device, false);
  r->decoder = start(device, true);
  srand48(1);
  for (int i = 0; i < BYTES; i++)
    r->sent[i] = (uint8_t)lrand48();

  for (int n = 0, offset = 1, harq = BLOCKS; n < N_GRANTS; n++) {
    const grant *from = &grants[n];
    balun_nr_transport *t = &r->transports[n];
    *t = (balun_nr_transport){.bits_per_symbol = from->qm,
                              .layers = from->layers,
                              .c_init = 77777 * n,
                              .payload_offset = offset,
                              .cell = from->cell,
                              .first_lane = from->first_lane,
                              .first_subcarrier = 12 * from->first_prb,
                              .n_prb = from->n_prb,
                              .early_stop = n % 2};
    assert_ok(balun_nr_segment(from->bits, from->rate, &t->segmentation, ERR));
    for (int l = from->first_symbol; l < from->first_symbol + from->n_symbols; l++)
      t->data_masks[l] = l == 2 || l == 11 ? from->dmrs_mask : 0xfff;
    t->harq_block = harq -= t->segmentation.blocks;
    offset += from->bits / 8;
  }
  return r;
}

static void tear_down(rig *r) {
  balun_context_destroy(r->encoder.context);
  balun_context_destroy(r->decoder.context);
  for (int i = 0; i < PORTS; i++) {
    balun_memory_free(r->device, r->encoder.memory[i]);
    balun_memory_free(r->device, r->decoder.memory[i]);
  }
  free(r);
}

static bool came_back(const rig *r, int n) {
  const balun_nr_transport *t = &r->transports[n];
  bool is_same =
      memcmp(r->sent + t->payload_offset, r->got + t->payload_offset, grants[n].bits / 8) == 0;
  assert_true(is_same || !r->outcomes[n + 1].crc_ok);
  return r->outcomes[n + 1].crc_ok;
}

static int count_back(const rig *r) {
  int count = 0;
  for (int n = 0; n < N_GRANTS; n++)
    count += came_back(r, n);
  return count;
}

// ---- Tests

// Lists the places of a transport block's symbols: TS 38.211 6.3.1.3 and 6.3.1.6.
static int list_places(const balun_nr_transport *t, int *places) {
  int count = 0;
  for (int l = 0; l < BALUN_NR_SLOT_SYMBOLS; l++)
    for (int k = t->first_subcarrier; k < t->first_subcarrier + 12 * t->n_prb; k++)
      for (int layer = 0; layer < t->layers && t->data_masks[l] >> k % 12 & 1; layer++)
        places[count++] = t->cell * PLANE + (l * 12 * PRBS + k) * LANES + t->first_lane + layer;
  return count;
}

static void symbols_land_in_their_places(void **state) {
  static int places[PLANE];
  static uint8_t bits[8 * BYTES], coded[8 * PLANE];
  rig *r = set_up(*state);
  balun_nr_codec *codec;
  assert_ok(balun_nr_codec_create(*state, &codec, ERR));
  set_all(r, 3, false);
  transmit(r, 1, 1);

  for (int n = 0; n < N_GRANTS; n++) {
    balun_nr_transport how = r->transports[n];
    int count = list_places(&how, places), qm = how.bits_per_symbol;
    how.coded_bits = count * qm;
    for (int i = 0; i < grants[n].bits; i++)
      bits[i] = r->sent[how.payload_offset + i / 8] >> (7 - i % 8) & 1;
    assert_ok(balun_nr_codec_encode(codec, &how, 1, bits, coded, ERR));

    for (int j = 0; j < count; j++) {
      int symbol = 0;
      for (int bit = 0; bit < qm; bit++)
        symbol |= coded[j * qm + bit] << bit;
      assert_int_equal(r->coded[places[j]], symbol);
    }
  }
  balun_nr_codec_destroy(codec);
  tear_down(r);
}

static void a_mixed_slot_comes_back(void **state) {
  rig *r = set_up(*state);
  transmit(r, 40, 20);
  decode(r);
  assert_int_equal(count_back(r), N_GRANTS);
  for (int n = 0; n < N_GRANTS; n++)
    assert_true((r->outcomes[n + 1].iterations < 10) == r->transports[n].early_stop);

  static const balun_nr_outcome unused = {0};
  assert_memory_equal(&r->outcomes[0], &unused, sizeof unused);
  assert_memory_equal(&r->block_outcomes[BLOCKS - 1], &unused, sizeof unused);
  assert_int_equal(r->got[0], 0x5a);
  tear_down(r);
}

static void a_lost_code_block_fails_only_its_own_transport_block(void **state) {
  static int places[PLANE];
  rig *r = set_up(*state);
  transmit(r, 40, 100);
  int count = list_places(&r->transports[4], places);
  for (int j = count - count / 6; j < count; j++)
    for (int word = 0; word < 2; word++)
      memset(r->soft[1][word][places[j] - PLANE], 0, 4);

  decode(r);
  assert_int_equal(count_back(r), N_GRANTS - 1);
  assert_int_equal(r->outcomes[5].failed_blocks, 1);
  for (int block = 0; block < 12; block++)
    assert_int_equal(r->block_outcomes[block].crc_ok, block != 8);
  tear_down(r);
}

static void silence_fails_but_zeros_that_were_sent_pass(void **state) {
  rig *r = set_up(*state);
  memset(r->sent, 0, sizeof r->sent);
  transmit(r, 40, 20);
  decode(r);
  assert_int_equal(count_back(r), N_GRANTS);

  memset(r->soft, 0, sizeof r->soft);
  decode(r);
  assert_int_equal(count_back(r), 0);
  tear_down(r);
}

static void transmissions_combine_until_new_data_comes(void **state) {
  rig *r = set_up(*state);
  static const int versions[] = {2, 3, 1, 0}; // the first one was missed
  for (int i = 0; i < 4; i++) {
    set_all(r, versions[i], i > 0);
    transmit(r, 40, 2);
    decode(r);
    assert_true(i > 0 || !came_back(r, 0));
  }
  assert_int_equal(count_back(r), N_GRANTS);

  // What is held is enough by itself, however often it is added to.
  for (int i = 0; i < 6; i++) {
    transmit(r, 127, 100);
    decode(r);
  }
  memset(r->soft, 0, sizeof r->soft);
  decode(r);
  assert_int_equal(count_back(r), N_GRANTS);

  set_all(r, 0, false);
  decode(r);
  assert_int_equal(count_back(r), 0);
  tear_down(r);
}

static void bad_grants_leave_the_plan_as_it_was(void **state) {
  (void)state;
  int32_t plan[1024] = {0};
  balun_nr_transport good = {.bits_per_symbol = 2, .layers = 1, .n_prb = 4, .data_masks = {0xfff}};
  assert_ok(balun_nr_segment(24, 0.3, &good.segmentation, ERR));

  balun_nr_transport t = good;
  const struct {
    int *field, value;
    const char *words;
  } faults[] = {
      {&t.bits_per_symbol, 3, "need 1, 2, 4, 6 or 8"},
      {&t.layers, 5, "the number of layers is 5"},
      {&t.first_lane, LANES, "the first lane"},
      {&t.cell, CELLS, "the cell"},
      {&t.first_subcarrier, 12 * PRBS - 47, "the first subcarrier"},
      {&t.redundancy_version, 4, "the redundancy version"},
      {&t.lbrm_bits, 8, "TS 38.212 5.4.2.1"},
      {&t.coded_bits, 98, "the number of coded bits"},
      {&t.payload_offset, BYTES - 2, "the payload's end"},
      {&t.harq_block, BLOCKS, "the first HARQ block"},
      {&t.segmentation.lifting_size, 8, "the segmentation"},
  };
  for (int i = 0; i < BALUN_COUNT(faults); i++, t = good) {
    *faults[i].field = faults[i].value;
    assert_fails(balun_nr_coding_plan_add(&bounds, plan, 0, &t, NULL, ERR), BALUN_INVALID,
                 faults[i].words);
    assert_memory_equal(plan, (int32_t[1024]){0}, sizeof plan);
  }
  assert_ok(balun_nr_coding_plan_add(&bounds, plan, 0, &good, NULL, ERR));
  assert_fails(balun_nr_coding_plan_add(&bounds, plan, 0, &good, NULL, ERR), BALUN_INVALID,
               "already has");
}

static void operands_must_fit_the_bounds(void **state) {
  (void)state;
  balun_graph *g;
  assert_ok(balun_graph_create(&g, ERR));
  balun_tensor *plan = balun_input(g, "plan", BALUN_I32, (balun_shape){1, {1024}});
  assert_null(balun_nr_decode(g, &bounds, plan, 0, plan).payload);
  assert_fails(balun_graph_check(g, ERR), BALUN_INVALID, "the soft bits must be uint32");
  balun_graph_destroy(g);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(symbols_land_in_their_places),
      cmocka_unit_test(a_mixed_slot_comes_back),
      cmocka_unit_test(a_lost_code_block_fails_only_its_own_transport_block),
      cmocka_unit_test(silence_fails_but_zeros_that_were_sent_pass),
      cmocka_unit_test(transmissions_combine_until_new_data_comes),
      cmocka_unit_test(bad_grants_leave_the_plan_as_it_was),
      cmocka_unit_test(operands_must_fit_the_bounds),
  };
  return balun_test_on_every_device(tests, BALUN_COUNT(tests));
}
