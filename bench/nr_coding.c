// Times the outer transmitter and receiver on whole slots of 273 PRB, with data on the device. Each
// slot is first encoded, sent through noise and checked.
//
//   nr_coding_bench [DEVICE [CASE]]        BALUN_THREADS=1 gives one core of a CPU
#include <balun/balun.h>
#include <balun/nr_coding.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PRBS = 273, SUBCARRIERS = 12 * PRBS, PLANE = BALUN_NR_SLOT_SYMBOLS * SUBCARRIERS };
enum { PLAN, DATA, RESULT, OUTCOMES, HARQ, PORTS };

typedef struct {
  const char *name;
  int cells, ues, payload_bits, bits_per_symbol;
  double rate, snr_db; // the latter of each bit, sent as BPSK
  int iterations;
  bool early_stop, combine;
} slot;

static const slot slots[] = {
    {"256QAM MCS 27, 10 iterations", 1, 1, 319784, 8, 948. / 1024, 8.5, 10, false, false},
    {"256QAM MCS 27, 2 iterations", 1, 1, 319784, 8, 948. / 1024, 13, 2, false, false},
    {"256QAM MCS 27, early stop", 1, 1, 319784, 8, 948. / 1024, 8.5, 10, true, false},
    {"256QAM MCS 27, combining, 10 iterations", 1, 1, 319784, 8, 948. / 1024, 8.5, 10, false, true},
    {"16 UEs of MCS 27, 10 iterations", 1, 16, 19464, 8, 948. / 1024, 8.5, 10, false, false},
    {"16QAM rate 0.54, 10 iterations", 1, 1, 92200, 4, 553. / 1024, 3, 10, false, false},
    {"QPSK MCS 1, 10 iterations", 1, 1, 16136, 2, 193. / 1024, -2, 10, false, false},
    {"64 cells of MCS 27, 10 iterations", 64, 1, 319784, 8, 948. / 1024, 8.5, 10, false, false},
};

typedef struct {
  balun_context *context;
  void *memory[PORTS];
  size_t bytes[PORTS];
} runner;

static balun_error err;
static balun_device *device;

static void check(balun_status status) {
  if (status != BALUN_OK) {
    fprintf(stderr, "nr_coding_bench: %s\n", err.message);
    exit(1);
  }
}

static void *allocate(size_t bytes) {
  void *memory;
  check(balun_memory_allocate_host(device, bytes, &memory, &err));
  return memory;
}

static runner start(const balun_nr_coding_bounds *b, bool decodes) {
  balun_graph *g;
  check(balun_graph_create(&g, &err));
  balun_tensor *plan =
      balun_input(g, "plan", BALUN_I32, (balun_shape){1, {balun_nr_coding_plan_words(b)}});
  if (decodes) {
    balun_shape shape = {5, {b->cells, 2, b->symbols, b->subcarriers, 1}};
    balun_nr_decoded d = balun_nr_decode(g, b, plan, 0, balun_input(g, "soft", BALUN_U32, shape));
    balun_output(g, "payload", d.payload);
    balun_output(g, "outcomes", d.transport_blocks);
    balun_output(g, "harq", d.harq);
  } else {
    balun_tensor *payload =
        balun_input(g, "payload", BALUN_U8, (balun_shape){1, {b->payload_bytes}});
    balun_output(g, "coded", balun_nr_encode(g, b, plan, 0, payload));
  }

  runner r = {0};
  balun_engine *engine;
  check(balun_compile(g, device, &engine, &err));
  check(balun_context_create(engine, &r.context, &err));
  const balun_engine_info *info = balun_engine_describe(engine);
  for (int i = 0; i < RESULT + info->n_outputs; i++) {
    const balun_port *port = i < RESULT ? &info->inputs[i] : &info->outputs[i - RESULT];
    r.bytes[i] = balun_port_bytes(port);
    check(balun_memory_allocate(device, r.bytes[i], &r.memory[i], &err));
    check(i < RESULT
              ? balun_context_bind_input(r.context, i, r.memory[i], r.bytes[i], &err)
              : balun_context_bind_output(r.context, i - RESULT, r.memory[i], r.bytes[i], &err));
  }
  balun_engine_destroy(engine);
  balun_graph_destroy(g);
  return r;
}

static void run(const runner *r, const int32_t *plan, const void *data, void *result) {
  check(balun_memory_write(device, r->memory[PLAN], plan, r->bytes[PLAN], &err));
  check(balun_memory_write(device, r->memory[DATA], data, r->bytes[DATA], &err));
  check(balun_context_run(r->context, &err));
  check(balun_context_wait(r->context, &err));
  check(balun_memory_read(device, r->memory[RESULT], result, r->bytes[RESULT], &err));
}

static balun_timing finish(const runner *r) {
  balun_timing timing;
  check(balun_context_benchmark(r->context, 0.2, &timing, &err));
  balun_context_destroy(r->context);
  for (int i = 0; i < PORTS; i++)
    balun_memory_free(device, r->memory[i]);
  return timing;
}

static void fill_plan(const slot *s, const balun_nr_coding_bounds *b, bool combine, int32_t *plan) {
  balun_nr_transport t = {.bits_per_symbol = s->bits_per_symbol,
                          .layers = 1,
                          .n_prb = PRBS / s->ues,
                          .iterations = s->iterations,
                          .early_stop = s->early_stop,
                          .combine = combine};
  check(balun_nr_segment(s->payload_bits, s->rate, &t.segmentation, &err));
  for (int l = 0; l < BALUN_NR_SLOT_SYMBOLS; l++)
    t.data_masks[l] = l == 2 ? 0 : 0xfff;

  balun_nr_coding_plan_clear(b, plan);
  for (int n = 0; n < b->transport_blocks; n++) {
    t.cell = n / s->ues;
    t.first_subcarrier = n % s->ues * t.n_prb * 12;
    t.c_init = (uint32_t)(n + 1) << 15;
    t.payload_offset = n * s->payload_bits / 8;
    t.harq_block = n * t.segmentation.blocks;
    check(balun_nr_coding_plan_add(b, plan, n, &t, NULL, &err));
  }
}

static void add_noise(const slot *s, const uint8_t *coded, int8_t *soft) {
  double variance = pow(10, -s->snr_db / 10), deviation = sqrt(variance);
  for (int at = 0; at < s->cells * PLANE; at++) {
    for (int bit = 0; bit < s->bits_per_symbol; bit++) {
      double noise = sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());
      double llr = 2 * (1 - 2 * (coded[at] >> bit & 1) + deviation * noise) / variance;
      int word = (at / PLANE * 2 + bit / 4) * PLANE + at % PLANE;
      soft[4 * word + bit % 4] = (int8_t)fmax(fmin(rint(8 * llr), 127), -127);
    }
  }
}

static void measure(const slot *s) {
  int blocks = s->cells * balun_nr_most_code_blocks(PLANE * 13 / 14 * 8, s->ues);
  int count = s->cells * s->ues, bytes = count * s->payload_bits / 8;
  balun_nr_coding_bounds b = {
      s->cells, BALUN_NR_SLOT_SYMBOLS, SUBCARRIERS, 1, 8, count, blocks, bytes, blocks};
  runner decoder = start(&b, true), encoder = start(&b, false);
  int32_t *plan = allocate(decoder.bytes[PLAN]);
  uint8_t *sent = allocate(bytes), *got = allocate(bytes), *coded = allocate(encoder.bytes[RESULT]);
  int8_t *soft = allocate(decoder.bytes[DATA]);
  for (int i = 0; i < bytes; i++)
    sent[i] = (uint8_t)lrand48();

  fill_plan(s, &b, false, plan);
  run(&encoder, plan, sent, coded);
  add_noise(s, coded, soft);
  run(&decoder, plan, soft, got);
  fill_plan(s, &b, s->combine, plan);
  run(&decoder, plan, soft, got);

  balun_nr_outcome first;
  check(balun_memory_read(device, decoder.memory[OUTCOMES], &first, sizeof first, &err));
  balun_timing encoding = finish(&encoder), decoding = finish(&decoder);
  bool is_gpu = balun_device_describe(device)->is_gpu;
  double decode_us = is_gpu ? decoding.device_us : decoding.call_min_us;
  printf("%-40s %9.1f %9.1f %9.0f  %s\n", s->name,
         is_gpu ? encoding.device_us : encoding.call_min_us, decode_us, 8 * bytes / decode_us,
         first.crc_ok && !memcmp(sent, got, bytes) ? "right" : "WRONG");

  void *arrays[] = {plan, sent, got, coded, soft};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
    balun_memory_free_host(device, arrays[i]);
}

int main(int argc, char **argv) {
  check(balun_device_open(argc > 1 ? argv[1] : NULL, &device, &err));
  printf("%-40s %9s %9s %9s\n", balun_device_describe(device)->model, "encode us", "decode us",
         "Mb/s");
  for (int i = 0; i < (int)(sizeof slots / sizeof *slots); i++)
    if (argc > 2 ? i == strtol(argv[2], NULL, 10)
                 : slots[i].cells == 1 || balun_device_describe(device)->is_gpu)
      measure(&slots[i]);
  return 0;
}
