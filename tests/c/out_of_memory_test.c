// The life of each kind of object, with each of its allocations failing in turn.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "balun/balun.h"
#include "base/numbers.h"
#include "device/tool.h"
#include "engine/cache.h"
#include "nr_fixture.h"
#include "support/scarcity.h"
#include "support/scratch_folder.h"

// OWNED(graph) g declares a pointer to one that is destroyed when its block is left.
#define OWNED(kind) __attribute__((cleanup(release_##kind))) balun_##kind *
#define OWNABLE(kind)                                 \
  static void release_##kind(balun_##kind **object) { \
    balun_##kind##_destroy(*object);                  \
  }

OWNABLE(graph)
OWNABLE(tape)
OWNABLE(engine)
OWNABLE(context)
OWNABLE(profile)
OWNABLE(queue)
OWNABLE(event)
OWNABLE(executable)
OWNABLE(command_buffer)
OWNABLE(pipeline)
OWNABLE(runner)
OWNABLE(stream)
OWNABLE(flow)
OWNABLE(ptx_module)
OWNABLE(packer)
OWNABLE(unpacker)
OWNABLE(nr_codec)
OWNABLE(nr_receiver)
OWNABLE(nr_reception)
OWNABLE(nr_transmitter)
OWNABLE(nr_transmission)

static balun_device *cpu;
static balun_test_path cache, file;
static balun_engine *square; // y = x x, for four floats
static const balun_shape four = {1, {4}};

// ---- Graphs and engines

static balun_status build_square(balun_graph **g) {
  BALUN_TRY(balun_graph_create(g, ERR));
  balun_tensor *x = balun_input(*g, "x", BALUN_F32, four);
  balun_output(*g, "y", balun_binary(*g, BALUN_MULTIPLY, x, x));
  return BALUN_OK;
}

static balun_status start(balun_engine *engine, balun_context **context) {
  static float x[4] = {1, 2, 3, 4}, y[4];
  y[3] = 0;
  BALUN_TRY(balun_context_create(engine, context, ERR));
  BALUN_TRY(balun_context_bind_input(*context, 0, x, sizeof x, ERR));
  BALUN_TRY(balun_context_bind_output(*context, 0, y, sizeof y, ERR));
  BALUN_TRY(balun_context_run(*context, ERR));
  assert_true(y[3] == 16);
  return BALUN_OK;
}

static balun_status compile_and_run(void) {
  OWNED(graph) g = NULL;
  OWNED(engine) engine = NULL;
  OWNED(context) context = NULL;
  BALUN_TRY(build_square(&g));
  BALUN_TRY(balun_compile(g, cpu, &engine, ERR));
  return start(engine, &context);
}

static balun_status compile_cold(void) {
  int folder = open(cache.text, O_RDONLY | O_DIRECTORY);
  balun_cache_trim(folder, 0, 0);
  close(folder);
  return compile_and_run();
}

static balun_status save_and_load(void) {
  OWNED(engine) loaded = NULL;
  OWNED(engine) copy = NULL;
  OWNED(context) context = NULL;
  BALUN_TRY(balun_engine_save(square, file.text, "a note", ERR));
  BALUN_TRY(balun_engine_load(file.text, cpu, &loaded, ERR));

  void *bytes;
  size_t size_bytes;
  BALUN_TRY(balun_engine_to_bytes(loaded, NULL, &bytes, &size_bytes, ERR));
  balun_status status = balun_engine_from_bytes(bytes, size_bytes, cpu, &copy, ERR);
  free(bytes);
  BALUN_TRY(status);
  assert_string_equal(balun_engine_describe(copy)->note, "a note");
  return start(copy, &context);
}

static balun_status profile_and_export(void) {
  OWNED(context) context = NULL;
  OWNED(profile) profile = NULL;
  BALUN_TRY(start(square, &context));
  BALUN_TRY(balun_context_profile(context, 1e-5, &profile, ERR));
  BALUN_TRY(balun_profile_save_trace(profile, file.text, ERR));
  return balun_engine_export(square, balun_test_folder().text, ERR);
}

static balun_status run_a_tool(void) {
  balun_tool copier = {"a copier", "", (const char *[]){"sh", "-c", "cat >\"$1\"", NULL}};
  balun_blob copy;
  BALUN_TRY(balun_run_tool(&copier, "a copy", (balun_blob){"text", 4}, &copy, ERR));
  assert_string_equal(copy.data, "text");
  free(copy.data);
  return BALUN_OK;
}

static balun_status compile_stablehlo(void) {
  static const char text[] =
      "func.func @main(%x: tensor<8xf32>) -> tensor<5xcomplex<f32>> {\n"
      "  %half = stablehlo.constant dense<0.5> : tensor<8xf32> loc(\"a.py\":1:2)\n"
      "  %y = stablehlo.while(%c = %x) : tensor<8xf32> cond {\n"
      "    %s = stablehlo.slice %c [0:1] : (tensor<8xf32>) -> tensor<1xf32>\n"
      "    %r = stablehlo.reshape %s : (tensor<1xf32>) -> tensor<f32>\n"
      "    %p = stablehlo.convert %r : (tensor<f32>) -> tensor<i1>\n"
      "    stablehlo.return %p : tensor<i1>\n"
      "  } do {\n"
      "    %n = stablehlo.multiply %c, %half : tensor<8xf32>\n"
      "    stablehlo.return %n : tensor<8xf32>\n"
      "  }\n"
      "  %z = stablehlo.fft %y, type = RFFT, length = [8]\n"
      "      : (tensor<8xf32>) -> tensor<5xcomplex<f32>>\n"
      "  return %z : tensor<5xcomplex<f32>>\n"
      "}";
  OWNED(graph) g = NULL;
  OWNED(engine) engine = NULL;
  BALUN_TRY(balun_stablehlo_read(text, sizeof text - 1, "text", &g, ERR));
  return balun_compile(g, cpu, &engine, ERR);
}

// ---- The device layer

static balun_status use_queues(void) {
  OWNED(tape) t = NULL;
  OWNED(queue) queue = NULL;
  OWNED(event) event = NULL;
  OWNED(executable) executable = NULL;
  OWNED(command_buffer) buffer = NULL;
  BALUN_TRY(balun_tape_create(&t, ERR));
  balun_ref out = balun_tape_result(t, 0, BALUN_I32), i = balun_tape_parallel(t, 4);
  balun_tape_store(t, out, i, i, BALUN_NO_REF);
  balun_tape_end(t);

  balun_custom_op op = {"count", 0, 1, &(balun_custom_result){BALUN_I32, four}, .tape = t};
  balun_kernel_call call;
  BALUN_TRY(balun_executable_from_op(cpu, &op, NULL, &call, ERR));
  executable = call.executable; // NOLINT(clang-analyzer-deadcode.DeadStores): to be destroyed
  call.pointers = (void *[]){(int32_t[4]){0}};

  BALUN_TRY(balun_queue_create(cpu, &queue, ERR));
  BALUN_TRY(balun_event_create(cpu, true, &event, ERR));
  BALUN_TRY(balun_queue_launch(queue, &call, ERR));
  BALUN_TRY(balun_command_buffer_record(queue, 1, &call, &buffer, ERR));
  BALUN_TRY(balun_command_buffer_replay(buffer, ERR));
  return balun_queue_record(queue, event, ERR);
}

static balun_status use_ptx(void) {
  static const char text[] =
      ".version 7.0 .target sm_70 .address_size 64 .global .u32 total = 3;\n"
      ".entry k() { .reg .b32 x; mov.u32 x, %tid.x; bar.sync 0; red.global.add.u32 [total], x; }";
  OWNED(ptx_module) module = NULL;
  OWNED(queue) queue = NULL;
  BALUN_TRY(
      balun_ptx_module_create(cpu, 1, &(balun_ptx_text){"k", text, sizeof text}, &module, ERR));
  BALUN_TRY(balun_queue_create(cpu, &queue, ERR));

  balun_ptx_kernel *kernel = balun_ptx_module_kernel(module, "k");
  balun_ptx_kernel_describe(kernel);
  BALUN_TRY(balun_ptx_kernel_launch(
      kernel, queue, &(balun_ptx_launch){.grid = {1, 1, 1}, .block = {64, 1, 1}}, ERR));
  return balun_ptx_module_flush(module, NULL, NULL, ERR);
}

// ---- Pipelines, streams and flows

// A call that fails changes nothing, so it can be made again.
#define TRY_TWICE(call) BALUN_TRY((call) == BALUN_OK ? BALUN_OK : (call))

static balun_status use_a_pipeline(void) {
  OWNED(pipeline) p = NULL;
  OWNED(pipeline) loaded = NULL;
  OWNED(runner) runner = NULL;
  BALUN_TRY(balun_pipeline_create(cpu, &p, ERR));
  TRY_TWICE(balun_pipeline_add_input(p, "x", BALUN_F32, four, BALUN_ON_HOST, ERR));
  TRY_TWICE(balun_pipeline_add_engine(p, "a", square, ERR));
  TRY_TWICE(balun_pipeline_add_engine(p, "b", square, ERR));
  TRY_TWICE(balun_pipeline_connect(p, "x", "a.x", ERR));
  TRY_TWICE(balun_pipeline_feed_back(p, "a.y", "b.x", (float[4]){3}, sizeof(float[4]), ERR));
  TRY_TWICE(balun_pipeline_add_output(p, "y", "b.y", BALUN_ON_HOST, ERR));
  BALUN_TRY(balun_pipeline_save(p, file.text, ERR));
  BALUN_TRY(balun_pipeline_load(file.text, cpu, &loaded, ERR));
  TRY_TWICE(balun_pipeline_tap(loaded, "a.y", "/dev/null", ERR));
  TRY_TWICE(balun_runner_create(loaded, &(balun_runner_options){.depth = 2}, &runner, ERR));

  balun_slot *slot;
  BALUN_TRY(balun_runner_begin(runner, &slot, ERR));
  BALUN_TRY(balun_slot_submit(slot, ERR));
  BALUN_TRY(balun_runner_wait(runner, &slot, ERR));
  assert_true(*(float *)balun_slot_memory(slot, "y") == 9);
  return balun_runner_run_clock(runner, &(balun_clock){10, 1e6, .n_ticks = 2}, ERR);
}

static balun_status use_streams(void) {
  OWNED(stream) plain = NULL;
  OWNED(stream) delay = NULL;
  OWNED(stream) chain = NULL;
  OWNED(stream) loaded = NULL;
  BALUN_TRY(balun_stream_create(square, NULL, &plain, ERR));
  BALUN_TRY(balun_delay_block(&(balun_block_config){cpu, true, 16}, 1, &delay, ERR));
  BALUN_TRY(balun_stream_chain(2, (balun_stream *[]){plain, delay}, &chain, ERR));
  BALUN_TRY(balun_stream_save(chain, file.text, ERR));
  BALUN_TRY(balun_stream_load(file.text, cpu, &loaded, ERR));

  float y[4];
  int64_t count;
  BALUN_TRY(balun_stream_push(loaded, (float[]){1, 2, 3, 4}, 4, y, 4, &count, ERR));
  assert_memory_equal(y, ((float[]){0, 1, 4, 9}), sizeof y);
  return BALUN_OK;
}

static balun_status change_a_flow(void) {
  OWNED(queue) queue = NULL;
  OWNED(flow) flow = NULL;
  BALUN_TRY(balun_queue_create(cpu, &queue, ERR));
  BALUN_TRY(balun_flow_create(&flow, ERR));
  int wire = balun_flow_input(flow, BALUN_F32, 1);
  wire = balun_flow_add(flow, balun_block_kind_named("delay"), 1, &wire, 0, NULL);
  balun_flow_output(flow, wire, 1, 1);

  for (int length = 1; length <= 2; length++) {
    balun_flow_set(flow, wire, &(balun_setting){"length", &(double){length}, .count = 1});
    BALUN_TRY(balun_flow_prepare(flow, queue, 16, ERR));
    BALUN_TRY(balun_flow_commit(flow, ERR));
    BALUN_TRY(balun_flow_run(flow, 4, (const void *[]){(float[4]){1}}, (void *[]){NULL}, ERR));
  }
  return balun_flow_reset(flow, NULL, ERR);
}

// ---- 5G NR and the fronthaul

static balun_status receive(void) {
  static nr_grid grid;
  OWNED(nr_receiver) made = NULL;
  OWNED(nr_receiver) loaded = NULL;
  OWNED(nr_reception) slot = NULL;
  BALUN_TRY(nr_create_receiver(cpu, &made));
  BALUN_TRY(balun_nr_receiver_save(made, file.text, ERR));
  BALUN_TRY(balun_nr_receiver_load(file.text, cpu, &loaded, ERR));
  BALUN_TRY(balun_nr_reception_create(loaded, &slot, ERR));

  const balun_nr_weights *weights;
  int n_weights = balun_nr_receiver_weights(made, &weights);
  BALUN_TRY(balun_nr_receiver_set_weights(loaded, n_weights, weights, ERR));
  const balun_nr_result *result;
  return balun_nr_receive(slot, 0, NULL, &grid, &result, ERR);
}

static balun_status transmit(void) {
  OWNED(nr_transmitter) made = NULL;
  OWNED(nr_transmitter) loaded = NULL;
  OWNED(nr_transmission) slot = NULL;
  BALUN_TRY(nr_create_transmitter(cpu, &made));
  BALUN_TRY(balun_nr_transmitter_save(made, file.text, ERR));
  BALUN_TRY(balun_nr_transmitter_load(file.text, cpu, &loaded, ERR));
  BALUN_TRY(balun_nr_transmission_create(loaded, &slot, ERR));
  return balun_nr_transmission_start(slot, 0, NULL, NULL, NULL, ERR);
}

static balun_status encode(void) {
  static uint8_t bits[64], coded[128];
  balun_nr_transport how = {.bits_per_symbol = 2, .layers = 1, .coded_bits = sizeof coded};
  OWNED(nr_codec) codec = NULL;
  BALUN_TRY(balun_nr_segment(sizeof bits, 0.5, &how.segmentation, ERR));
  BALUN_TRY(balun_nr_codec_create(cpu, &codec, ERR));
  TRY_TWICE(balun_nr_codec_encode(codec, &how, 1, bits, coded, ERR));
  return BALUN_OK;
}

static balun_status use_the_fronthaul(void) {
  balun_fronthaul_grid grid = {1, 1, 2, BALUN_C64, 1};
  OWNED(queue) queue = NULL;
  OWNED(packer) packer = NULL;
  OWNED(unpacker) unpacker = NULL;
  BALUN_TRY(balun_queue_create(cpu, &queue, ERR));
  BALUN_TRY(
      balun_packer_create(&grid, (balun_iq_format){BALUN_BLOCK_FLOAT, 9}, queue, &packer, ERR));
  BALUN_TRY(balun_unpacker_create(&grid, queue, false, &unpacker, ERR));

  char name[32];
  balun_link *link;
  snprintf(name, sizeof name, "starved-%d", (int)getpid());
  BALUN_TRY(balun_shared_link_open(&(balun_shared_link_config){name, 0, 4096}, &link, ERR));
  link->close(link);
  return BALUN_OK;
}

// ---- The list

typedef struct life {
  const char *name;
  balun_test_life *live;
  enum { UNCACHED = 1, HOLLOW = 2 } manner;
} life;

static void starve(void **state) {
  const life *l = *state;
  setenv("BALUN_CACHE_DIR", l->manner & UNCACHED ? "" : cache.text, 1);
  balun_test_hollow_kernels = l->manner & HOLLOW;
  balun_test_starve(l->name, l->live);
}

// An argument is a pattern for the lives to test.
int main(int argc, char **argv) {
  cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
  static life lives[] = {
      {"compiling", compile_cold, 0},
      {"compiling from the cache", compile_and_run, 0},
      {"saving and loading", save_and_load, 0},
      {"profiling and exporting", profile_and_export, 0},
      {"running a compiler", run_a_tool, 0},
      {"StableHLO", compile_stablehlo, UNCACHED | HOLLOW},
      {"queues", use_queues, UNCACHED | HOLLOW},
      {"PTX", use_ptx, UNCACHED | HOLLOW},
      {"pipelines", use_a_pipeline, 0},
      {"streams", use_streams, 0},
      {"flows", change_a_flow, HOLLOW},
      {"an NR receiver", receive, HOLLOW},
      {"an NR transmitter", transmit, HOLLOW},
      {"an NR codec", encode, HOLLOW},
      {"the fronthaul", use_the_fronthaul, HOLLOW},
  };
  struct CMUnitTest tests[BALUN_COUNT(lives)];
  for (int i = 0; i < BALUN_COUNT(lives); i++)
    tests[i] = (struct CMUnitTest){lives[i].name, starve, .initial_state = &lives[i]};

  cache = balun_test_folder();
  file = balun_test_join(&cache, "saved");
  cpu = balun_test_open("cpu");
  OWNED(graph) g = NULL;
  OWNED(engine) engine = NULL;
  setenv("BALUN_CACHE_DIR", "", 1);
  assert_ok(build_square(&g));
  assert_ok(balun_compile(g, cpu, &engine, ERR));
  square = engine;
  return cmocka_run_group_tests(tests, NULL, NULL);
}
