// A receiver and a transmitter for QPSK whose inner parts only pass bits on, so that tests of the
// objects need no JAX. The real part of a grid has each symbol's two bits, or 4 for no signal.
#ifndef BALUN_TESTS_NR_FIXTURE_H
#define BALUN_TESTS_NR_FIXTURE_H

#include <string.h>

#include "balun/nr_slot.h"
#include "support/runtime.h"

static const balun_nr_bounds nr_bounds = {
    .cells = 1,
    .antennas = 1,
    .n_prb = 4,
    .ues = 1,
    .layers = 1,
    .streams = 1,
    .dmrs_symbols = 1,
    .bits_per_symbol = 2,
    .harq_processes = 2,
    .iterations = 10,
    .early_stop = true,
};

typedef struct nr_grid {
  float parts[BALUN_NR_SYMBOLS][48][2];
} nr_grid;

#define NR_GRID "tensor<1x1x14x48xcomplex<f32>>"
#define NR_REAL "tensor<1x1x14x48xf32>"
#define NR_WORDS "tensor<1x1x14x48xui32>"
#define NR_PLAN "tensor<60xi32>"

static inline balun_status nr_create_transmitter(balun_device *device, balun_nr_transmitter **out) {
  static const char text[] =
      "func.func @main(%coded: tensor<1x14x48x1xui8>, %plan: " NR_PLAN ") -> " NR_GRID " {\n"
      "  %0 = stablehlo.reshape %coded : (tensor<1x14x48x1xui8>) -> tensor<1x1x14x48xui8>\n"
      "  %1 = stablehlo.convert %0 : (tensor<1x1x14x48xui8>) -> " NR_GRID "\n"
      "  return %1 : " NR_GRID "\n"
      "}";
  balun_nr_inner inner = {.text = text, .length = strlen(text)};
  return balun_nr_transmitter_create(&nr_bounds, &inner, device, out, ERR);
}

static inline balun_nr_transmitter *nr_make_transmitter(balun_device *device) {
  balun_nr_transmitter *transmitter = NULL;
  assert_ok(nr_create_transmitter(device, &transmitter));
  return transmitter;
}

// The soft bits of a symbol are a word from a table, which is the weights.
static inline balun_status nr_create_receiver(balun_device *device, balun_nr_receiver **out) {
  static const char text[] =
      "func.func @main(%grid: " NR_GRID ", %plan: " NR_PLAN ", %erased: tensor<1x14x4xi1>,\n"
      "    %table: tensor<5xui32>)\n"
      "    -> (tensor<1x1x14x48x1xui32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>) {\n"
      "  %0 = stablehlo.real %grid : (" NR_GRID ") -> " NR_REAL "\n"
      "  %1 = stablehlo.convert %0 : (" NR_REAL ") -> " NR_WORDS "\n"
      "  %2 = \"stablehlo.gather\"(%table, %1) {slice_sizes = array<i64: 1>, dimension_numbers =\n"
      "      #stablehlo.gather<offset_dims = [4], start_index_map = [0], index_vector_dim = 4>}\n"
      "      : (tensor<5xui32>, " NR_WORDS ") -> tensor<1x1x14x48x1xui32>\n"
      "  %3 = stablehlo.constant dense<7.0> : tensor<1x1xf32>\n"
      "  return %2, %3, %3, %3\n"
      "      : tensor<1x1x14x48x1xui32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>\n"
      "}";
  static const uint32_t table[5] = {0x4040, 0x40c0, 0xc040, 0xc0c0, 0};
  balun_nr_inner inner = {text, strlen(text), 1, &(balun_nr_weights){table, sizeof table}};
  return balun_nr_receiver_create(&nr_bounds, &inner, device, out, ERR);
}

static inline balun_nr_receiver *nr_make_receiver(balun_device *device) {
  balun_nr_receiver *receiver = NULL;
  assert_ok(nr_create_receiver(device, &receiver));
  return receiver;
}

static inline balun_nr_config nr_make_config(void) {
  balun_nr_config config = balun_nr_config_default();
  config.tb.mcs_index = 9;
  config.harq.process = 0;
  return config;
}

#endif
