#include "support/runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/portable/serialize.h"

_Thread_local balun_error balun_test_error;

void balun_test_expect(balun_status got, balun_status wanted, const char *words, const char *file,
                       int line) {
  if (got == wanted && (!words || strstr(ERR->message, words)))
    return;
  print_error("expected status %d '%s', got %d '%s'\n", wanted, words ? words : "", got,
              got == BALUN_OK ? "" : ERR->message);
  _fail(file, line);
}

balun_device *balun_test_open(const char *name) {
  balun_device *device = NULL;
  assert_ok(balun_device_open(name, &device, ERR));
  return device;
}

static const char *device_under_test;

static int open_device_under_test(void **state) {
  *state = balun_test_open(device_under_test);
  return 0;
}

int balun_test_on_device(const char *name, const struct CMUnitTest *tests, size_t count) {
  device_under_test = name;
  print_message("On %s\n", name);
  return _cmocka_run_group_tests(name, tests, count, open_device_under_test, NULL);
}

int balun_test_on_every_device(const struct CMUnitTest *tests, size_t count) {
  if (getenv("BALUN_TEST_DEVICES"))
    return balun_test_on_device(getenv("BALUN_TEST_DEVICES"), tests, count);

  static balun_device_info infos[16];
  int64_t n_devices = balun_min(balun_device_list(BALUN_COUNT(infos), infos), BALUN_COUNT(infos));
  int n_failed = n_devices == 0;
  for (int i = 0; i < n_devices && (i == 0 || infos[i - 1].kind != BALUN_DEVICE_CPU); i++)
    n_failed += balun_test_on_device(infos[i].name, tests, count);
  return n_failed;
}

// Drivers keep what they allocate until the process ends.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
  return "leak:libpocl\nleak:libLLVM\nleak:libclang\nleak:libhwloc\nleak:libOpenCL\nleak:libamd\n"
         "leak:libhsa\nleak:libze_\n";
}

// ---- The parabola

balun_graph *balun_test_parabola_graph(void) {
  balun_graph *g = NULL;
  assert_ok(balun_graph_create(&g, ERR));

  int n = balun_size(g, "n", BALUN_TEST_BOUND);
  balun_tensor *x =
      balun_bounded_input(g, "x", BALUN_F32, (balun_shape){1, {BALUN_TEST_BOUND}}, &n);
  balun_tensor *scaled = balun_binary(g, BALUN_MULTIPLY, x, balun_scalar(g, BALUN_F32, 3));
  balun_tensor *shifted = balun_binary(g, BALUN_ADD, scaled, balun_scalar(g, BALUN_F32, 1));
  balun_output(g, "y", balun_binary(g, BALUN_MULTIPLY, shifted, x));
  return g;
}

// There are 64 lanes in a group. Slots lie past CUDA's default 48 KB, except on OpenCL.
enum {
  LANES = 64,
  GROUPS = BALUN_TEST_BOUND / LANES,
  LOCAL_BYTES = 60 << 10,
  OPENCL_LOCAL_BYTES = 1 << 10
};

static const char c_kernel[] =
    "void %s(void *const *arguments, const int *sizes, int first, int end, void *local) {\n"
    "  float *a = arguments[0], *b = arguments[1], *out = arguments[2];\n"
    "  volatile float *slot = (float *)local + 15000;\n"
    "  int n = sizes[0]%s;\n"
    "  for (int i = first * 64; i < end * 64 && i < n; i++) { %s }\n"
    "}\n";

static const char cuda_kernel[] =
    "extern \"C\" __global__ void %s(float *a, float *b, float *out, int n%s) {\n"
    "  extern __shared__ float local[];\n"
    "  volatile float *slot = local + 15000 + threadIdx.x;\n"
    "#if __CUDA_ARCH__ >= 900\n"
    "  asm volatile(\"griddepcontrol.launch_dependents;\");\n"
    "  asm volatile(\"griddepcontrol.wait;\" ::: \"memory\");\n"
    "#endif\n"
    "  int i = blockIdx.x * 64 + threadIdx.x;\n"
    "  if (i < n) { %s }\n"
    "}\n";

static const char opencl_kernel[] =
    "__kernel void %s(__global float *a, ulong at_a, __global float *b, ulong at_b,\n"
    "                 __global float *out, ulong at_out, __local float *slots, int n%s) {\n"
    "  volatile __local float *slot = slots + get_local_id(0);\n"
    "  a += at_a / 4, b += at_b / 4, out += at_out / 4;\n"
    "  int i = get_global_id(0);\n"
    "  if (i < n) { %s }\n"
    "}\n";

balun_launch balun_test_launch(const balun_target *target, const balun_test_kernel *kernel,
                               balun_test_source *source) {
  bool opencl = target->dialect == BALUN_DIALECT_OPENCL;
  char steps[BALUN_MAX_REPEAT_DEPTH * 40] = "";
  for (int i = 0; i < kernel->depth; i++) {
    char *end = steps + strlen(steps);
    if (target->lanes_are_threads)
      snprintf(end, 40, ", int step%d", i);
    else
      snprintf(end, 40, ", step%d = sizes[%d]", i, i + 1);
  }

  const char *form = opencl ? opencl_kernel : target->lanes_are_threads ? cuda_kernel : c_kernel;
  snprintf(source->text, sizeof source->text, form, kernel->name, steps, kernel->body);
  return (balun_launch){kernel->name,
                        source->text,
                        "by hand",
                        GROUPS,
                        LANES,
                        opencl ? OPENCL_LOCAL_BYTES : LOCAL_BYTES,
                        3,
                        kernel->arguments,
                        .estimated_us = 20};
}

balun_program balun_test_parabola_program(const balun_target *target) {
  static const float constants[] = {3, 1};
  static const balun_test_kernel kernels[] = {
      {"scale",
       0,
       "out[n - 1 - i] = a[i] * b[0];",
       {{BALUN_MEMORY_INPUT, 0}, {BALUN_MEMORY_CONSTANT, 0}, {BALUN_MEMORY_SCRATCH, 0}}},
      {"shift",
       0,
       "*slot = a[i]; out[n - 1 - i] = *slot + b[0];",
       {{BALUN_MEMORY_SCRATCH, 0},
        {BALUN_MEMORY_CONSTANT, sizeof(float)},
        {BALUN_MEMORY_SCRATCH, BALUN_TEST_BYTES}}},
      {"multiply",
       0,
       "out[i] = a[i] * b[i];",
       {{BALUN_MEMORY_SCRATCH, BALUN_TEST_BYTES},
        {BALUN_MEMORY_INPUT, 0},
        {BALUN_MEMORY_OUTPUT, 0}}},
  };

  static _Thread_local balun_test_source sources[BALUN_COUNT(kernels)];
  static _Thread_local balun_launch launches[BALUN_COUNT(kernels)];
  for (int i = 0; i < BALUN_COUNT(kernels); i++)
    launches[i] = balun_test_launch(target, &kernels[i], &sources[i]);

  return (balun_program){
      .n_launches = BALUN_COUNT(launches),
      .launches = launches,
      .constants = constants,
      .constant_bytes = sizeof constants,
      .scratch_bytes = 2 * (int64_t)BALUN_TEST_BYTES,
  };
}

balun_status balun_test_build(const balun_program *program, balun_device *device,
                              balun_engine **out) {
  balun_graph *g = balun_test_parabola_graph();
  balun_text bytes = {.arena = &g->arena};
  balun_graph_serialize(g, &bytes);

  balun_status status =
      balun_engine_build((balun_bytes){bytes.data, bytes.length}, program, device, out, ERR);
  balun_graph_destroy(g);
  return status;
}

balun_engine *balun_test_parabola_engine(balun_device *device) {
  balun_program program = balun_test_parabola_program(&device->target);
  balun_engine *engine = NULL;
  assert_ok(balun_test_build(&program, device, &engine));
  return engine;
}

// ---- Running it

balun_test_rig balun_test_rig_create(balun_engine *engine) {
  balun_test_rig rig = {.device = balun_engine_describe(engine)->device};
  assert_ok(balun_context_create(engine, &rig.context, ERR));
  assert_ok(balun_memory_allocate(rig.device, BALUN_TEST_BYTES, &rig.x, ERR));
  assert_ok(balun_memory_allocate(rig.device, BALUN_TEST_BYTES, &rig.y, ERR));
  assert_ok(balun_context_bind_input(rig.context, 0, rig.x, BALUN_TEST_BYTES, ERR));
  assert_ok(balun_context_bind_output(rig.context, 0, rig.y, BALUN_TEST_BYTES, ERR));
  return rig;
}

void balun_test_rig_destroy(const balun_test_rig *rig) {
  balun_context_destroy(rig->context);
  balun_memory_free(rig->device, rig->x);
  balun_memory_free(rig->device, rig->y);
}

bool balun_test_parabola_is_right(const balun_test_rig *rig, int length, int seed) {
  // Small integers, so that every step is exact.
  const float guard = -0.5f;
  float x[BALUN_TEST_BOUND], y[BALUN_TEST_BOUND];
  for (int i = 0; i < BALUN_TEST_BOUND; i++) {
    x[i] = (float)((i * 7 + seed) % 1009);
    y[i] = guard;
  }

  balun_context *context = rig->context;
  if (balun_context_set_size(context, 0, length, ERR) ||
      balun_context_write(context, rig->x, x, sizeof x, ERR) ||
      balun_context_write(context, rig->y, y, sizeof y, ERR) || balun_context_run(context, ERR) ||
      balun_context_read(context, rig->y, y, sizeof y, ERR) || balun_context_wait(context, ERR)) {
    print_error("%s\n", ERR->message);
    return false;
  }

  for (int i = 0; i < BALUN_TEST_BOUND; i++)
    if (y[i] != (i < length ? (3 * x[i] + 1) * x[i] : guard))
      return false;
  return true;
}

void balun_test_check_and_destroy(balun_engine *engine) {
  balun_test_rig rig = balun_test_rig_create(engine);
  balun_engine_destroy(engine);
  assert_true(balun_test_parabola_is_right(&rig, BALUN_TEST_BOUND - 3, 1));
  balun_test_rig_destroy(&rig);
}
