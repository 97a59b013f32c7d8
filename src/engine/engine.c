// An engine's life: from the bytes of an image to described ports and loaded kernels, and back.
#include "engine/engine.h"

#include <math.h>
#include <stdlib.h>

#include "graph/portable/serialize.h"

balun_status balun_padded_allocate(balun_device *device, size_t size_bytes, char **out,
                                   balun_error *err) {
  size_t total_bytes = size_bytes + 2 * (size_t)BALUN_SLACK_BYTES;
  void *memory;
  BALUN_TRY(balun_memory_allocate(device, total_bytes, &memory, err));

  balun_status status = device->backend->fill(device->handle, NULL, memory, 0, total_bytes, err);
  if (status == BALUN_OK)
    *out = (char *)memory + BALUN_SLACK_BYTES;
  else
    balun_memory_free(device, memory);
  return status;
}

void balun_padded_free(balun_device *device, char *memory) {
  if (memory)
    balun_memory_free(device, memory - BALUN_SLACK_BYTES);
}

// ---- Decoding

static balun_status decode_image(balun_engine *engine, const char *target, const char *name,
                                 balun_error *err) {
  BALUN_CATCH(&engine->arena, balun_pass_on(&engine->arena, err));
  balun_bytes bytes = {engine->bytes.data, engine->bytes.size_bytes};
  engine->image = balun_image_decode(&engine->arena, bytes, target, name);
  return BALUN_OK;
}

balun_status balun_engine_decode(balun_blob bytes, const char *name, balun_device *device,
                                 balun_engine **out, balun_error *err) {
  balun_engine *engine = malloc(sizeof *engine);
  if (!engine) {
    free(bytes.data);
    balun_no_memory(err);
    return BALUN_NO_MEMORY;
  }
  *engine = (balun_engine){
      .references = 1,
      .pool.arena = &engine->arena,
      .bytes = bytes,
      .info.device = device,
  };

  balun_status status = decode_image(engine, device->target.name, name, err);
  if (status == BALUN_OK)
    *out = engine;
  else
    balun_engine_destroy(engine);
  return status;
}

// ---- Describing

static const balun_index *copy_symbol(const balun_atom *leaf, void *pool) {
  return balun_index_symbol(pool, leaf->id, leaf->low, leaf->high);
}

// The run-time size that a length simply is, or -1.
static int size_number(const balun_index *length) {
  if (!length || length->n_terms != 1 || length->constant != 0)
    return -1;
  const balun_term *term = &length->terms[0];
  return term->scale == 1 && term->atom->kind == BALUN_ATOM_SYMBOL ? term->atom->id : -1;
}

static void describe_port(balun_engine *engine, int number, const balun_graph_port *from) {
  balun_port *port = &engine->ports[number];
  port->name = balun_format(&engine->arena, "%s", from->name);
  port->dtype = from->tensor.node->dtype;
  port->shape = from->tensor.node->shape;

  for (int axis = 0; axis < BALUN_MAX_RANK; axis++) {
    const balun_index *length = axis < port->shape.rank ? from->tensor.lengths[axis] : NULL;
    port->sizes[axis] = size_number(length);
    if (length)
      engine->lengths[number].of_axis[axis] =
          balun_index_rewrite(&engine->pool, length, copy_symbol, &engine->pool);
  }
}

static void describe_ports(balun_engine *engine, const balun_graph *g) {
  engine->n_ports = g->inputs.count + g->outputs.count;
  engine->ports = BALUN_NEW(&engine->arena, balun_port, engine->n_ports);
  engine->lengths = BALUN_NEW(&engine->arena, balun_port_lengths, engine->n_ports);
  for (int i = 0; i < g->inputs.count; i++)
    describe_port(engine, i, &g->inputs.items[i]);
  for (int i = 0; i < g->outputs.count; i++)
    describe_port(engine, g->inputs.count + i, &g->outputs.items[i]);

  balun_size_info *sizes = BALUN_NEW(&engine->arena, balun_size_info, g->sizes.count);
  for (int i = 0; i < g->sizes.count; i++) {
    sizes[i].name = balun_format(&engine->arena, "%s", g->sizes.items[i].name);
    sizes[i].bound = g->sizes.items[i].bound;
    sizes[i].least = g->sizes.items[i].least;
  }

  balun_engine_info *info = &engine->info;
  info->n_inputs = g->inputs.count;
  info->inputs = engine->ports;
  info->n_outputs = g->outputs.count;
  info->outputs = engine->ports + g->inputs.count;
  info->n_sizes = g->sizes.count;
  info->sizes = sizes;
}

balun_shape balun_engine_port_shape(const balun_engine *engine, int port, const int64_t *sizes) {
  balun_shape shape = engine->ports[port].shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    const balun_index *length = engine->lengths[port].of_axis[axis];
    if (length)
      shape.dims[axis] = balun_index_evaluate(length, NULL, sizes);
  }
  return shape;
}

static void check_arguments(balun_engine *engine, const balun_launch *launch) {
  const int64_t ends[] = {
      [BALUN_MEMORY_INPUT] = engine->info.n_inputs,
      [BALUN_MEMORY_OUTPUT] = engine->info.n_outputs,
      [BALUN_MEMORY_CONSTANT] = engine->image.program.constant_bytes + 1,
      [BALUN_MEMORY_SCRATCH] = engine->image.program.scratch_bytes + 1,
  };
  for (int i = 0; i < launch->n_arguments; i++)
    if (launch->arguments[i].at >= ends[launch->arguments[i].kind])
      balun_throw(&engine->arena, BALUN_INVALID, "argument %d of kernel %s refers to nothing", i,
                  launch->name);
}

static void describe_program(balun_engine *engine) {
  const balun_program *program = &engine->image.program;
  balun_kernel_info *kernels = BALUN_NEW(&engine->arena, balun_kernel_info, program->n_launches);

  for (int i = 0; i < program->n_launches; i++) {
    const balun_launch *launch = &program->launches[i];
    check_arguments(engine, launch);
    kernels[i] = (balun_kernel_info){
        .name = launch->name,
        .explanation = launch->explanation,
        .source = launch->source,
        .groups = launch->groups,
        .lanes = launch->lanes,
        .local_bytes = (size_t)launch->local_bytes,
        .estimated_us = launch->estimated_us,
    };
  }

  engine->dispatches = balun_unroll_repeats(&engine->arena, program);
  BALUN_EACH (dispatch, engine->dispatches)
    kernels[dispatch->launch].runs++;

  engine->info.n_kernels = program->n_launches;
  engine->info.kernels = kernels;
  engine->info.scratch_bytes = (size_t)program->scratch_bytes;
  engine->info.constant_bytes = (size_t)program->constant_bytes;
  engine->info.note = engine->image.note;
  engine->info.tuning = engine->image.tuning;
  engine->kernels = BALUN_NEW(&engine->arena, balun_executable *, program->n_launches);
}

static balun_status describe(balun_engine *engine, const balun_graph *g, balun_error *err) {
  BALUN_CATCH(&engine->arena, balun_pass_on(&engine->arena, err));
  describe_ports(engine, g);
  describe_program(engine);
  return BALUN_OK;
}

// ---- Loading

static balun_status load_onto_device(balun_engine *engine, balun_error *err) {
  balun_device *device = engine->info.device;
  const balun_program *program = &engine->image.program;

  for (int i = 0; i < program->n_launches; i++) {
    balun_bytes code = engine->image.code[i];
    balun_source source = balun_source_of(&program->launches[i]);
    if (device->target.lanes_are_threads &&
        program->launches[i].lanes > device->info.max_group_lanes)
      return balun_fail(err, BALUN_UNSUPPORTED, "kernel %s has more lanes than %s", source.name,
                        device->info.name);

    BALUN_TRY(balun_executable_load(device, &source, code.data, code.size_bytes,
                                    &engine->kernels[i], err));
    engine->n_loaded++;
  }

  size_t constant_bytes = engine->info.constant_bytes;
  BALUN_TRY(balun_padded_allocate(device, constant_bytes, &engine->constants, err));
  return balun_memory_write(device, engine->constants, program->constants, constant_bytes, err);
}

balun_status balun_engine_prepare(balun_engine *engine, balun_error *err) {
  const balun_device *device = engine->info.device;
  if (!engine->image.target)
    return balun_fail(err, BALUN_UNSUPPORTED, "it holds no code that this release can use on %s",
                      device->target.name);

  balun_graph *g;
  BALUN_TRY(
      balun_graph_deserialize(engine->image.graph.data, engine->image.graph.size_bytes, &g, err));
  balun_status status = describe(engine, g, err);
  balun_graph_destroy(g);
  BALUN_TRY(status);

  return device->info.compile_only ? BALUN_OK : load_onto_device(engine, err);
}

bool balun_engine_prepare_narrower(balun_engine *engine) {
  const char *target = engine->info.device->target.name;
  while (!engine->image.target && (target = balun_target_narrower(target)))
    if (decode_image(engine, target, "the engine", NULL) == BALUN_OK && engine->image.target)
      return balun_engine_prepare(engine, NULL) == BALUN_OK;
  return false;
}

balun_status balun_engine_from_image(balun_blob bytes, balun_device *device, balun_engine **out,
                                     balun_error *err) {
  balun_engine *engine = NULL;
  BALUN_TRY(balun_engine_decode(bytes, "the compiled engine", device, &engine, err));

  balun_status status = balun_engine_prepare(engine, err);
  if (status == BALUN_OK)
    *out = engine;
  else
    balun_engine_destroy(engine);
  return status;
}

balun_kernel_call balun_call_of(const balun_engine *engine, int launch) {
  const balun_launch *from = &engine->image.program.launches[launch];
  return (balun_kernel_call){
      .executable = engine->kernels[launch],
      .groups = from->groups,
      .lanes = from->lanes,
      .local_bytes = (size_t)from->local_bytes,
      .n_pointers = from->n_arguments,
      .estimated_us = fmax(from->estimated_us, 1e-3), // 0 would mean unknown
      .starts_early = !from->starts_late,
  };
}

// ---- The public calls

const balun_engine_info *balun_engine_describe(const balun_engine *engine) {
  return &engine->info;
}

balun_status balun_engine_to_bytes(const balun_engine *engine, const char *note, void **out,
                                   size_t *size_bytes, balun_error *err) {
  balun_image image = engine->image;
  image.note = note ? note : engine->info.note;

  balun_blob bytes;
  BALUN_TRY(balun_image_encode(&image, &bytes, err));
  *out = bytes.data;
  *size_bytes = bytes.size_bytes;
  return BALUN_OK;
}

balun_status balun_engine_save(const balun_engine *engine, const char *path, const char *note,
                               balun_error *err) {
  void *data;
  size_t size_bytes;
  BALUN_TRY(balun_engine_to_bytes(engine, note, &data, &size_bytes, err));
  balun_status status = balun_file_write(AT_FDCWD, path, data, size_bytes, BALUN_FILE_KEPT, err);
  free(data);
  return status;
}

balun_engine *balun_engine_retain(balun_engine *engine) {
  atomic_fetch_add(&engine->references, 1);
  return engine;
}

void balun_engine_destroy(balun_engine *engine) {
  if (!engine || atomic_fetch_sub(&engine->references, 1) > 1)
    return;

  balun_device *device = engine->info.device;
  for (int i = 0; i < engine->n_loaded; i++)
    balun_executable_destroy(engine->kernels[i]);
  balun_padded_free(device, engine->constants);

  balun_arena_release(&engine->arena);
  free(engine->bytes.data);
  free(engine);
}
