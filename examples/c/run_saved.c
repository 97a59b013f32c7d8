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

static void *allocate(size_t size_bytes) {
  void *memory = calloc(size_bytes + 1, 1);
  if (!memory) {
    perror("run_saved");
    exit(1);
  }
  return memory;
}

static balun_host_input read_input(const char *path, const balun_port *port) {
  size_t size_bytes = balun_port_bytes(port);
  void *data = allocate(size_bytes);
  FILE *file = fopen(path, "rb");
  if (!file || fread(data, 1, size_bytes + 1, file) != size_bytes) {
    fprintf(stderr, "run_saved: %s must be a file of %zu bytes\n", path, size_bytes);
    exit(1);
  }
  fclose(file);
  return (balun_host_input){.data = data, .size_bytes = size_bytes};
}

static void write_output(const char *path, const balun_host_output *output) {
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(output->data, 1, output->size_bytes, file) != output->size_bytes ||
      fclose(file) != 0) {
    perror(path);
    exit(1);
  }
}

static void run(balun_engine *engine, char **input_paths, char **output_paths) {
  const balun_engine_info *info = balun_engine_describe(engine);
  int n_inputs = info->n_inputs, n_outputs = info->n_outputs;
  balun_host_input *inputs = allocate((size_t)n_inputs * sizeof *inputs);
  balun_host_output *outputs = allocate((size_t)n_outputs * sizeof *outputs);
  for (int i = 0; i < n_inputs; i++)
    inputs[i] = read_input(input_paths[i], &info->inputs[i]);
  for (int i = 0; i < n_outputs; i++) {
    outputs[i].size_bytes = balun_port_bytes(&info->outputs[i]);
    outputs[i].data = allocate(outputs[i].size_bytes);
  }

  balun_context *context;
  check(balun_context_create(engine, &context, &err));
  check(balun_context_run_from_host(context, n_inputs, inputs, n_outputs, outputs, &err));
  balun_context_destroy(context);

  for (int i = 0; i < n_inputs; i++)
    free((void *)inputs[i].data);
  for (int i = 0; i < n_outputs; i++) {
    write_output(output_paths[i], &outputs[i]);
    free(outputs[i].data);
  }
  free(inputs);
  free(outputs);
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
