// Times one call of the C API on the files in the present folder, and prints the seconds.
//
//   jobs NAME [ARGUMENT...]
//   jobs watch COMMAND...     runs a command, then prints its wall time and its peak memory
#include <balun/balun.h>
#include <balun/nr_slot.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MOST_CELLS = 64 };

static balun_error err;
static char **words; // after the job's name

static void require(bool holds, const char *what) {
  if (!holds) {
    fprintf(stderr, "jobs: %s\n", what);
    exit(1);
  }
}

static void check(balun_status status) {
  require(status == BALUN_OK, err.message);
}

// ---- Timing

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

typedef struct {
  int rounds;
  double first, start, least;
} timer;

// For `while (again(&t))`, which repeats its body for a short while.
static bool again(timer *t) {
  double end = now(), took = end - t->start;
  if (t->rounds == 0)
    t->first = end;
  else if (t->rounds == 1 || took < t->least)
    t->least = took;
  t->start = end;
  return t->rounds++ < 2 || end - t->first < 0.15;
}

static int watch(void) {
  double start = now();
  pid_t child = fork();
  if (child == 0) {
    execvp(words[0], words);
    require(false, "cannot start the command");
  }
  int status;
  struct rusage usage;
  require(wait4(child, &status, 0, &usage) == child, "cannot wait for the command");
  printf("\n%.9f %ld\n", now() - start, usage.ru_maxrss * 1024);
  return status != 0;
}

// ---- Files and memory

static char *read_whole(const char *path, size_t *size_bytes) {
  struct stat status;
  FILE *file = fopen(path, "rb");
  require(file && fstat(fileno(file), &status) == 0, path);
  *size_bytes = (size_t)status.st_size;
  char *data = malloc(*size_bytes);
  require(data && fread(data, *size_bytes, 1, file) == 1, path);
  fclose(file);
  return data;
}

static void fill_with_noise(float *x, size_t size_bytes) {
  for (size_t i = 0; i < size_bytes / sizeof *x; i++)
    x[i] = (float)drand48() - 0.5F;
}

static float *noise(size_t size_bytes) {
  float *x = malloc(size_bytes);
  require(x, "out of memory");
  fill_with_noise(x, size_bytes);
  return x;
}

static double time_read(void) {
  size_t size_bytes;
  timer t = {0};
  while (again(&t))
    free(read_whole(words[0], &size_bytes));
  return t.least;
}

static double time_write(void) {
  size_t size_bytes;
  const char *data = read_whole(words[0], &size_bytes);
  timer t = {0};
  while (again(&t)) {
    int file = open("out", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    require(write(file, data, size_bytes) == (ssize_t)size_bytes && !fsync(file), "cannot write");
    close(file);
  }
  return t.least;
}

// ---- Engines

static balun_device *open_device(void) {
  balun_device *device;
  check(balun_device_open(NULL, &device, &err));
  return device;
}

static balun_engine *load_engine(void) {
  balun_engine *engine;
  check(balun_engine_load("engine.balun", NULL, &engine, &err));
  return engine;
}

static size_t bytes_of(const balun_port *port) {
  return (size_t)balun_shape_elements(&port->shape) * balun_dtype_size(port->dtype);
}

static balun_context *bound_context(void) {
  balun_engine *engine = load_engine();
  const balun_engine_info *info = balun_engine_describe(engine);
  size_t in_bytes = bytes_of(info->inputs), out_bytes = bytes_of(info->outputs);
  void *in, *out, *x = noise(in_bytes);
  check(balun_memory_allocate(info->device, in_bytes, &in, &err));
  check(balun_memory_write(info->device, in, x, in_bytes, &err));
  free(x);
  check(balun_memory_allocate(info->device, out_bytes, &out, &err));

  balun_context *context;
  check(balun_context_create(engine, &context, &err));
  check(balun_context_bind_input(context, 0, in, in_bytes, &err));
  check(balun_context_bind_output(context, 0, out, out_bytes, &err));
  return context;
}

static double time_open(void) {
  double start = now();
  open_device();
  return now() - start;
}

static double time_compile(void) {
  size_t length;
  const char *text = read_whole("program.mlir", &length);
  balun_device *device = open_device();
  balun_graph *g;
  balun_engine *engine;

  double start = now();
  check(balun_stablehlo_read(text, length, "program.mlir", &g, &err));
  check(balun_compile(g, device, &engine, &err));
  return now() - start;
}

static double time_save(void) {
  balun_engine *engine = load_engine();
  timer t = {0};
  while (again(&t))
    check(balun_engine_save(engine, "out", NULL, &err));
  return t.least;
}

static double time_load(void) {
  timer t = {0};
  while (again(&t))
    balun_engine_destroy(load_engine());
  return t.least;
}

static double time_export(void) {
  balun_engine *engine = load_engine();
  timer t = {0};
  while (again(&t)) {
    char folder[32];
    snprintf(folder, sizeof folder, "out%d", t.rounds);
    check(balun_engine_export(engine, folder, &err));
  }
  return t.least;
}

static double time_context(balun_context *context) {
  timer t = {0};
  while (again(&t)) {
    check(balun_context_run(context, &err));
    check(balun_context_wait(context, &err));
  }
  return t.least;
}

static double time_run(void) {
  return time_context(bound_context());
}

static double time_profile(void) {
  balun_context *context = bound_context();
  balun_profile *profile;
  double start = now();
  check(balun_context_profile(context, 0.1, &profile, &err));
  return now() - start;
}

// ---- Pipelines and streams, from and to the host

static double time_slot(void) {
  balun_pipeline *pipeline;
  balun_runner *runner;
  balun_slot *slot;
  size_t in_bytes = bytes_of(balun_engine_describe(load_engine())->inputs);
  check(balun_pipeline_load("pipeline.balun", NULL, &pipeline, &err));
  check(balun_runner_create(pipeline, &(balun_runner_options){0}, &runner, &err));

  timer t = {0};
  while (again(&t)) {
    check(balun_runner_begin(runner, &slot, &err));
    if (t.rounds == 1)
      fill_with_noise(balun_slot_memory(slot, "x"), in_bytes);
    check(balun_slot_submit(slot, &err));
    check(balun_runner_wait(runner, &slot, &err));
  }
  return t.least;
}

static double time_push(void) {
  balun_stream *stream;
  check(balun_stream_load(words[0], NULL, &stream, &err));
  const balun_stream_info *info = balun_stream_describe(stream);
  int64_t count = strtol(words[1], NULL, 10), produced;
  int64_t capacity = balun_stream_push_yields(stream, count) + info->burst;
  float *in = noise(count * info->in.size_bytes), *out = noise(capacity * info->out.size_bytes);

  timer t = {0};
  while (again(&t))
    check(balun_stream_push(stream, in, count, out, capacity, &produced, &err));
  return t.least;
}

// ---- 5G NR: from a grid on the host to payloads, and from payloads to a grid on the device.
// With an argument, the kernels alone.

static int configure(const balun_nr_bounds *bounds, balun_nr_config ues[MOST_CELLS]) {
  require(bounds->cells <= MOST_CELLS, "too many cells");
  for (int cell = 0; cell < bounds->cells; cell++) {
    balun_nr_config *ue = &ues[cell];
    *ue = balun_nr_config_default();
    ue->cell = ue->carrier.n_cell_id = cell;
    ue->carrier.subcarrier_spacing = 30;
    ue->carrier.n_size_grid = bounds->n_prb;
    ue->tb.mcs_index = 27;
    ue->tb.mcs_table = 2;
  }
  return bounds->cells;
}

static double time_receive(void) {
  balun_nr_receiver *receiver;
  balun_nr_reception *slot;
  balun_nr_config ues[MOST_CELLS];
  size_t size_bytes;
  const char *grid = read_whole("grid.raw", &size_bytes);
  check(balun_nr_receiver_load("receiver.balun", NULL, &receiver, &err));
  check(balun_nr_reception_create(receiver, &slot, &err));
  int count = configure(balun_nr_receiver_bounds(receiver), ues);

  timer t = {0};
  while (again(&t)) {
    const balun_nr_result *results;
    check(balun_nr_receive(slot, count, ues, grid, &results, &err));
    require(results[count - 1].crc_ok, "a CRC failed");
  }
  return words[0] ? time_context(balun_nr_reception_buffers(slot).context) : t.least;
}

static double time_transmit(void) {
  balun_nr_transmitter *transmitter;
  balun_nr_transmission *slot;
  balun_nr_config ues[MOST_CELLS];
  check(balun_nr_transmitter_load("sender.balun", NULL, &transmitter, &err));
  check(balun_nr_transmission_create(transmitter, &slot, &err));
  balun_context *context = balun_nr_transmission_buffers(slot).context;
  int count = configure(balun_nr_transmitter_bounds(transmitter), ues);
  const uint8_t *payloads[MOST_CELLS];
  for (int i = 0; i < count; i++)
    payloads[i] = (const uint8_t *)noise(1 << 16);

  timer t = {0};
  while (again(&t)) {
    check(balun_nr_transmission_start(slot, count, ues, payloads, NULL, &err));
    check(balun_context_wait(context, &err));
  }
  return words[0] ? time_context(context) : t.least;
}

static const struct {
  const char *name;
  double (*seconds)(void);
} jobs[] = {
    {"read", time_read},         {"write", time_write}, {"open", time_open},
    {"compile", time_compile},   {"save", time_save},   {"load", time_load},
    {"export", time_export},     {"run", time_run},     {"profile", time_profile},
    {"slot", time_slot},         {"push", time_push},   {"receive", time_receive},
    {"transmit", time_transmit},
};

int main(int argc, char **argv) {
  require(argc > 1, "name a job");
  words = argv + 2;
  if (strcmp(argv[1], "watch") == 0)
    return watch();

  for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
    if (strcmp(argv[1], jobs[i].name) == 0)
      return printf("%.9f\n", jobs[i].seconds()) < 0;
  require(false, "there is no such job");
}
