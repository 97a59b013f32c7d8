// Runs a saved engine once on the default device. Each input and each output is a file of raw
// elements, and run-time sizes stay at their bounds.
//
//   cc run_saved.c $(pkg-config --cflags --libs balun) -o run_saved
//   run_saved ENGINE INPUT... OUTPUT...
#include <balun/balun.h>
#include <stdio.h>
#include <stdlib.h>

static balun_error err;

static void check(balun_status status) {
  if (status != BALUN_OK) {
    fprintf(stderr, "run_saved: %s\n", err.message);
    exit(1);
  }
}

// A port's elements, on the host and on the device.
typedef struct buffer {
  size_t size_bytes;
  void *host, *memory;
} buffer;

static void *allocate(size_t size_bytes) {
  void *memory = calloc(size_bytes + 1, 1);
  if (!memory) {
    perror("run_saved");
    exit(1);
  }
  return memory;
}

static buffer make_buffer(balun_device *device, const balun_port *port) {
  size_t size_bytes = (size_t)balun_shape_elements(&port->shape) * balun_dtype_size(port->dtype);
  buffer b = {size_bytes, allocate(size_bytes), NULL};
  check(balun_memory_allocate(device, size_bytes, &b.memory, &err));
  return b;
}

static void read_file(const char *path, const buffer *b) {
  FILE *file = fopen(path, "rb");
  if (!file || fread(b->host, 1, b->size_bytes + 1, file) != b->size_bytes) {
    fprintf(stderr, "run_saved: %s must be a file of %zu bytes\n", path, b->size_bytes);
    exit(1);
  }
  fclose(file);
}

static void write_file(const char *path, const buffer *b) {
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(b->host, 1, b->size_bytes, file) != b->size_bytes || fclose(file) != 0) {
    perror(path);
    exit(1);
  }
}

static void run(balun_engine *engine, char **input_paths, char **output_paths) {
  const balun_engine_info *info = balun_engine_describe(engine);
  balun_context *context;
  check(balun_context_create(engine, &context, &err));

  int n_buffers = info->n_inputs + info->n_outputs;
  buffer *inputs = allocate((size_t)n_buffers * sizeof(buffer));
  buffer *outputs = inputs + info->n_inputs;

  for (int i = 0; i < info->n_inputs; i++) {
    buffer b = inputs[i] = make_buffer(info->device, &info->inputs[i]);
    read_file(input_paths[i], &b);
    check(balun_memory_write(info->device, b.memory, b.host, b.size_bytes, &err));
    check(balun_context_bind_input(context, i, b.memory, b.size_bytes, &err));
  }
  for (int i = 0; i < info->n_outputs; i++) {
    buffer b = outputs[i] = make_buffer(info->device, &info->outputs[i]);
    check(balun_context_bind_output(context, i, b.memory, b.size_bytes, &err));
  }

  check(balun_context_run(context, &err));
  check(balun_context_wait(context, &err));

  for (int i = 0; i < info->n_outputs; i++) {
    buffer b = outputs[i];
    check(balun_memory_read(info->device, b.memory, b.host, b.size_bytes, &err));
    write_file(output_paths[i], &b);
  }

  balun_context_destroy(context);
  for (int i = 0; i < n_buffers; i++) {
    balun_memory_free(info->device, inputs[i].memory);
    free(inputs[i].host);
  }
  free(inputs);
}

int main(int argc, char **argv) {
  if (argc < 2) {
    fprintf(stderr, "usage: run_saved ENGINE INPUT... OUTPUT...\n");
    return 2;
  }

  balun_engine *engine;
  check(balun_engine_load(argv[1], NULL, &engine, &err));
  const balun_engine_info *info = balun_engine_describe(engine);
  if (argc != 2 + info->n_inputs + info->n_outputs) {
    fprintf(stderr, "run_saved: name %d input files and %d output files\n", info->n_inputs,
            info->n_outputs);
    return 2;
  }

  run(engine, argv + 2, argv + 2 + info->n_inputs);
  balun_engine_destroy(engine);
  return 0;
}
