// The life of receivers, transmitters and their slots through the C API. Python's tests have the
// radio behaviour.
#include <stdlib.h>
#include <unistd.h>

#include "base/numbers.h"
#include "nr_fixture.h"

enum { N_SLOTS = 3, PAYLOAD_BYTES = 106 };

typedef struct rig {
  balun_nr_transmitter *transmitter;
  balun_nr_transmission *transmission;
  balun_nr_receiver *receiver;
  balun_nr_reception *slots[N_SLOTS];
  balun_nr_config config;
} rig;

static rig create_rig(balun_device *device) {
  rig r = {nr_make_transmitter(device), .receiver = nr_make_receiver(device),
           .config = nr_make_config()};
  assert_ok(balun_nr_transmission_create(r.transmitter, &r.transmission, ERR));
  for (int i = 0; i < N_SLOTS; i++)
    assert_ok(balun_nr_reception_create(r.receiver, &r.slots[i], ERR));
  return r;
}

static void destroy_rig(const rig *r) {
  for (int i = 0; i < N_SLOTS; i++)
    balun_nr_reception_destroy(r->slots[i]);
  balun_nr_receiver_destroy(r->receiver);
  balun_nr_transmission_destroy(r->transmission);
  balun_nr_transmitter_destroy(r->transmitter);
}

// The grid of a payload whose bytes are all `value`, heard only in the symbols of `mask`.
static nr_grid send_bytes(const rig *r, int value, unsigned mask) {
  uint8_t payload[PAYLOAD_BYTES];
  memset(payload, value, sizeof payload);
  nr_grid grid;
  assert_ok(balun_nr_transmission_start(r->transmission, 1, &r->config,
                                        (const uint8_t *[]){payload}, &grid, ERR));
  assert_ok(balun_context_wait(balun_nr_transmission_buffers(r->transmission).context, ERR));

  for (int l = 0; l < BALUN_NR_SYMBOLS; l++)
    for (int k = 0; k < 48 && !(mask >> l & 1); k++)
      grid.parts[l][k][0] = 4;
  return grid;
}

enum { ALL = 0x3fff, EARLY = 0x00ff, LATE = 0x3f00, NOTHING = 0 };

static bool delivers(balun_nr_reception *slot, int value) {
  const balun_nr_result *result;
  assert_ok(balun_nr_reception_wait(slot, &result, ERR));
  assert_int_equal(result->tb_size, 8 * PAYLOAD_BYTES);
  for (int i = 0; i < PAYLOAD_BYTES && result->crc_ok; i++)
    assert_int_equal(result->payload[i], value);
  return result->crc_ok;
}

static void prepare(rig *r, int slot, bool new_data) {
  r->config.harq.new_data = new_data;
  assert_ok(balun_nr_reception_prepare(r->slots[slot], 1, &r->config, ERR));
}

static balun_status start(const rig *r, int slot, const nr_grid *grid) {
  return balun_nr_reception_start(r->slots[slot], &(balun_nr_samples){.grid = grid}, ERR);
}

static void slots_in_flight_combine_in_the_order_of_their_preparation(void **state) {
  rig r = create_rig(*state);
  nr_grid early = send_bytes(&r, 0x5a, EARLY), late = send_bytes(&r, 0x5a, LATE);
  prepare(&r, 0, true);
  prepare(&r, 1, false);
  assert_fails(start(&r, 1, &late), BALUN_INVALID, "prepared earlier");
  assert_fails(start(&r, 2, &late), BALUN_INVALID, "not prepared");
  assert_fails(balun_nr_reception_wait(r.slots[0], NULL, ERR), BALUN_INVALID, "has not started");

  assert_ok(start(&r, 0, &early));
  assert_ok(start(&r, 1, &late));
  assert_fails(balun_nr_reception_prepare(r.slots[0], 0, NULL, ERR), BALUN_INVALID, "waited for");
  assert_true(delivers(r.slots[1], 0x5a));
  assert_false(delivers(r.slots[0], 0x5a));
  assert_int_equal(balun_nr_receiver_statistics(r.receiver).held, 0);
  destroy_rig(&r);
}

// The buffer holds a whole, valid block. A retransmission of nothing must not deliver that.
static void a_skipped_first_transmission_leaves_no_earlier_block_behind(void **state) {
  rig r = create_rig(*state);
  nr_grid old = send_bytes(&r, 0x11, ALL), silence = send_bytes(&r, 0, NOTHING);
  nr_grid fresh = send_bytes(&r, 0x22, ALL);
  prepare(&r, 0, true);
  prepare(&r, 1, true);
  prepare(&r, 2, false);

  assert_ok(start(&r, 0, &old));
  assert_ok(balun_nr_reception_skip(r.slots[1], ERR));
  assert_ok(start(&r, 2, &silence));
  assert_true(delivers(r.slots[0], 0x11));
  assert_false(delivers(r.slots[2], 0x22));

  prepare(&r, 1, false);
  assert_ok(start(&r, 1, &fresh));
  assert_true(delivers(r.slots[1], 0x22));
  destroy_rig(&r);
}

static void nor_does_one_that_is_destroyed_before_its_turn(void **state) {
  for (int is_known_early = 0; is_known_early < 2; is_known_early++) {
    rig r = create_rig(*state);
    nr_grid old = send_bytes(&r, 0x11, ALL), silence = send_bytes(&r, 0, NOTHING);
    prepare(&r, 0, true);
    prepare(&r, 1, true);
    if (is_known_early)
      prepare(&r, 2, false);
    balun_nr_reception_destroy(r.slots[1]);
    r.slots[1] = NULL;
    if (!is_known_early)
      prepare(&r, 2, false);

    assert_ok(start(&r, 0, &old));
    assert_ok(start(&r, 2, &silence));
    assert_true(delivers(r.slots[0], 0x11));
    assert_false(delivers(r.slots[2], 0x22));
    destroy_rig(&r);
  }
}

static void a_grid_may_stay_on_the_device(void **state) {
  rig r = create_rig(*state);
  send_bytes(&r, 0x77, ALL);
  prepare(&r, 0, true);
  balun_nr_samples samples = {balun_nr_transmission_buffers(r.transmission).device_grid,
                              .grid_on_device = true};
  assert_ok(balun_nr_reception_start(r.slots[0], &samples, ERR));
  assert_true(delivers(r.slots[0], 0x77));

  // Destroying deals with slots in every state.
  prepare(&r, 0, true);
  assert_ok(balun_nr_reception_start(r.slots[0], &samples, ERR));
  prepare(&r, 1, false);
  destroy_rig(&r);
}

static void weights_are_replaced_and_saved(void **state) {
  rig r = create_rig(*state);
  nr_grid grid = send_bytes(&r, 0x33, ALL);
  char path[] = "/tmp/balun-receiver-XXXXXX";
  close(mkstemp(path));
  assert_ok(balun_nr_receiver_save(r.receiver, path, ERR));

  const uint32_t zeros[5] = {0};
  const balun_nr_result *result;
  assert_fails(balun_nr_receiver_set_weights(r.receiver, 1, &(balun_nr_weights){zeros, 4}, ERR),
               BALUN_INVALID, "got 4 bytes");
  assert_ok(balun_nr_receiver_set_weights(r.receiver, 1, &(balun_nr_weights){zeros, 20}, ERR));
  assert_ok(balun_nr_receive(r.slots[0], 1, &r.config, &grid, &result, ERR));
  assert_false(result->crc_ok);

  balun_nr_receiver *loaded;
  balun_nr_reception *slot;
  balun_nr_transmitter *transmitter;
  assert_fails(balun_nr_transmitter_load(path, *state, &transmitter, ERR), BALUN_INVALID, "not an");
  assert_ok(balun_nr_receiver_load(path, *state, &loaded, ERR));
  assert_memory_equal(balun_nr_receiver_bounds(loaded), &nr_bounds, sizeof nr_bounds);
  assert_ok(balun_nr_reception_create(loaded, &slot, ERR));
  assert_ok(balun_nr_receive(slot, 1, &r.config, &grid, &result, ERR));
  assert_true(result->crc_ok && result->payload[0] == 0x33 && result->sinr_db == 7);

  balun_nr_reception_destroy(slot);
  balun_nr_receiver_destroy(loaded);
  destroy_rig(&r);
  unlink(path);
}

// The same grid and plan under the same note, and none of the other ports.
static void a_saved_receiver_with_other_ports_is_refused(void **state) {
  rig r = create_rig(*state);
  char path[] = "/tmp/balun-receiver-XXXXXX";
  close(mkstemp(path));
  assert_ok(balun_nr_receiver_save(r.receiver, path, ERR));
  destroy_rig(&r);

  balun_engine *real, *hollow;
  balun_graph *g;
  assert_ok(balun_engine_load(path, *state, &real, ERR));
  assert_ok(balun_graph_create(&g, ERR));
  const balun_engine_info *info = balun_engine_describe(real);
  balun_input(g, "grid", info->inputs[0].dtype, info->inputs[0].shape);
  balun_output(g, "payload", balun_input(g, "plan", BALUN_I32, info->inputs[1].shape));
  assert_ok(balun_compile(g, *state, &hollow, ERR));
  assert_ok(balun_engine_save(hollow, path, info->note, ERR));

  balun_nr_receiver *loaded;
  assert_fails(balun_nr_receiver_load(path, *state, &loaded, ERR), BALUN_INVALID,
               "does not match its bounds");

  balun_engine_destroy(hollow);
  balun_engine_destroy(real);
  balun_graph_destroy(g);
  unlink(path);
}

static void an_inner_part_of_other_bounds_is_refused(void **state) {
  static const char text[] = "func.func @main(%a: tensor<2xui8>, %b: tensor<3xi32>) -> "
                             "tensor<2xui8> { return %a : tensor<2xui8> }";
  balun_nr_inner inner = {.text = text, .length = strlen(text)};
  balun_nr_transmitter *transmitter;
  balun_nr_receiver *receiver;
  assert_fails(balun_nr_transmitter_create(&nr_bounds, &inner, *state, &transmitter, ERR),
               BALUN_INVALID, "argument 0 is uint8[2], but got uint8[1, 14, 48, 1]");
  assert_fails(balun_nr_receiver_create(&nr_bounds, &inner, *state, &receiver, ERR), BALUN_INVALID,
               "got 3 arguments for a function of 2");
}

// Under the sanitizers, this shows that no value of any field leads outside a table or the plan.
static void any_configuration_is_planned_or_refused(void **state) {
  (void)state;
  balun_nr_bounds bounds = balun_nr_bounds_default();
  bounds.layers = bounds.streams = bounds.ues = 4;
  bounds.transform_precoding = true;
  int32_t *plan = malloc(balun_nr_plan_length(&bounds) * sizeof *plan);
  const int32_t extremes[] = {INT32_MIN, -2, -1, 273, 65535, INT32_MAX};
  const int before = offsetof(balun_nr_config, precoding_matrix) / sizeof(int32_t);
  const int after = (sizeof(balun_nr_config) - offsetof(balun_nr_config, dmrs)) / sizeof(int32_t);

  srand48(1);
  int n_planned = 0;
  balun_nr_config legal = balun_nr_config_default();
  for (int i = 0; i < 200000; i++) {
    balun_nr_config config = legal;
    for (int changes = 0; changes < 2; changes++) {
      long word = lrand48() % (before + after);
      char *at =
          word < before ? (char *)&config + 4 * word : (char *)&config.dmrs + 4 * (word - before);
      int32_t value = lrand48() % 4 ? (int32_t)(lrand48() % (2 << lrand48() % 4))
                                    : extremes[lrand48() % BALUN_COUNT(extremes)];
      memcpy(at, &value, sizeof value);
    }

    balun_nr_grant grant;
    if (balun_nr_plan_fill(&bounds, 1, &config, &grant, plan, NULL) == BALUN_OK) {
      assert_true(grant.tb_size >= 24 && grant.coded_bits > 0 && grant.n_dmrs_symbols > 0);
      legal = config;
      n_planned++;
    }
  }
  assert_true(n_planned > 10000);
  free(plan);
}

static void a_stated_size_is_admitted_only_if_it_can_be_prepared(void **state) {
  balun_nr_receiver *receiver = nr_make_receiver(*state);
  balun_nr_config config = balun_nr_config_default();
  config.tb.mcs_index = BALUN_NR_UNSET;
  config.tb.num_bits_per_symbol = 2;
  config.tb.target_code_rate = 0.5;

  int largest = 0;
  static const int sizes[] = {24, 1368, 1376, 1384, 8448, 100000};
  for (size_t i = 0; i < BALUN_COUNT(sizes); i++) {
    config.tb.size = sizes[i];
    balun_nr_reception *slot;
    assert_ok(balun_nr_reception_create(receiver, &slot, ERR));
    balun_status status = balun_nr_bounds_admit(&nr_bounds, &config, NULL, NULL);
    assert_int_equal(status, balun_nr_reception_prepare(slot, 1, &config, NULL));
    largest = status == BALUN_OK ? config.tb.size : largest;
    balun_nr_reception_destroy(slot);
  }
  assert_int_equal(largest, 4 * 156 * 2 + 8 * 16);
  balun_nr_receiver_destroy(receiver);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(slots_in_flight_combine_in_the_order_of_their_preparation),
      cmocka_unit_test(a_skipped_first_transmission_leaves_no_earlier_block_behind),
      cmocka_unit_test(nor_does_one_that_is_destroyed_before_its_turn),
      cmocka_unit_test(a_grid_may_stay_on_the_device),
      cmocka_unit_test(weights_are_replaced_and_saved),
      cmocka_unit_test(a_saved_receiver_with_other_ports_is_refused),
      cmocka_unit_test(an_inner_part_of_other_bounds_is_refused),
      cmocka_unit_test(a_stated_size_is_admitted_only_if_it_can_be_prepared),
      cmocka_unit_test(any_configuration_is_planned_or_refused),
  };
  return balun_test_on_every_device(tests, BALUN_COUNT(tests));
}
