// A pipeline as one file; docs/pipelines.md gives the layout. Loading repeats the public calls that
// would build it, so a file is checked exactly as a program is.
#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "base/saved.h"
#include "pipeline/pipeline.h"

// The later version also names each engine's device. Only a pipeline that needs it is written so.
enum { ONE_DEVICE_VERSION = 1, VERSION = 2 };

typedef struct header {
  char magic[BALUN_MAGIC_BYTES];
  int64_t version;
  balun_digest digest; // of all that follows
} header;

// ---- Saving

static void put(balun_text *out, int64_t number) {
  balun_append(out, &number, sizeof number);
}

static void put_bytes(balun_text *out, const void *data, size_t size_bytes) {
  put(out, (int64_t)size_bytes);
  if (size_bytes)
    balun_append(out, data, size_bytes);
}

static void put_name(balun_text *out, const char *name) {
  put_bytes(out, name, strlen(name) + 1);
}

// By number, since the names of an engine's ports need not differ.
static void put_port_name(balun_text *out, const balun_member *member, int number) {
  put_name(out, balun_format(out->arena, "%s.%d", member->info.name, number));
}

static void put_source(balun_text *out, const balun_value *value) {
  put_port_name(out, value->producer, value->port - value->producer->info.n_inputs);
}

static void put_engine(balun_text *out, const balun_pipeline *pipeline,
                       const balun_engine *engine) {
  const balun_device *device = engine->info.device;
  if (balun_pipeline_spans_devices(pipeline))
    put_name(out, device == pipeline->device ? "" : device->info.name);
  put_bytes(out, engine->bytes.data, engine->bytes.size_bytes);
}

static void put_member(balun_text *out, const balun_pipeline *pipeline,
                       const balun_member *member) {
  const balun_module_info *info = &member->info;
  put_name(out, info->name);
  put(out, info->kind);
  put(out, info->place);
  if (info->kind == BALUN_MODULE_ENGINE) {
    put_engine(out, pipeline, member->engine);
    return;
  }
  if (info->kind == BALUN_MODULE_OUTPUT) {
    put_source(out, member->values[0]);
    return;
  }

  put(out, info->n_inputs);
  put(out, info->n_outputs);
  for (const balun_port *p = info->ports; p < info->ports + info->n_inputs + info->n_outputs; p++) {
    put_name(out, p->name);
    put(out, p->dtype);
    put(out, p->shape.rank);
    for (int axis = 0; axis < p->shape.rank; axis++)
      put(out, p->shape.dims[axis]);
  }
}

static void put_edges(balun_text *out, const balun_member *member) {
  for (int i = 0; member->info.kind != BALUN_MODULE_OUTPUT && i < member->info.n_inputs; i++) {
    const balun_value *value = member->values[i];
    if (!value)
      continue;
    put_source(out, value);
    put_port_name(out, member, i);
    put(out, value->next != NULL);
    put_bytes(out, value->initial, value->initial ? value->size_bytes : 0);
  }
}

static balun_status save(balun_arena *arena, const balun_pipeline *pipeline, const char *path,
                         balun_error *err) {
  BALUN_CATCH(arena, balun_pass_on(arena, err));
  balun_text out = {.arena = arena};
  header head = {.version = balun_pipeline_spans_devices(pipeline) ? VERSION : ONE_DEVICE_VERSION};
  balun_append(&out, &head, sizeof head);

  put(&out, pipeline->members.count);
  BALUN_EACH (member, pipeline->members)
    put_member(&out, pipeline, *member);
  BALUN_EACH (member, pipeline->members)
    put_edges(&out, *member);

  memcpy(head.magic, balun_saved_magic(BALUN_SAVED_PIPELINE), sizeof head.magic);
  head.digest = balun_digest_of(out.data + sizeof head, out.length - sizeof head);
  memcpy(out.data, &head, sizeof head);
  return balun_file_write(AT_FDCWD, path, out.data, out.length, BALUN_FILE_KEPT, err);
}

balun_status balun_pipeline_save(const balun_pipeline *pipeline, const char *path,
                                 balun_error *err) {
  balun_arena arena = {0};
  balun_status status = save(&arena, pipeline, path, err);
  balun_arena_release(&arena);
  return status;
}

// ---- Loading

typedef struct reader {
  balun_arena arena;
  const char *next, *end;
  int64_t version;
  balun_pipeline *pipeline;
} reader;

static void require(reader *in, bool sound) {
  if (!sound)
    balun_throw(&in->arena, BALUN_INVALID, "it is damaged");
}

static const char *take(reader *in, size_t size_bytes) {
  require(in, size_bytes <= (size_t)(in->end - in->next));
  in->next += size_bytes;
  return in->next - size_bytes;
}

static int64_t get(reader *in, int64_t most) {
  int64_t number;
  memcpy(&number, take(in, sizeof number), sizeof number);
  require(in, number >= 0 && number <= most);
  return number;
}

static balun_bytes get_bytes(reader *in) {
  size_t size_bytes = (size_t)get(in, INT64_MAX);
  return (balun_bytes){take(in, size_bytes), size_bytes};
}

static const char *get_name(reader *in) {
  balun_bytes name = get_bytes(in);
  require(in, memchr(name.data, '\0', name.size_bytes));
  return name.data;
}

static balun_module get_ports(reader *in) {
  balun_module module = {0};
  module.n_inputs = (int)get(in, BALUN_MAX_MODULE_PORTS);
  module.n_outputs = (int)get(in, BALUN_MAX_MODULE_PORTS);
  balun_port *ports = BALUN_NEW(&in->arena, balun_port, module.n_inputs + module.n_outputs + 1);
  module.inputs = ports;
  module.outputs = ports + module.n_inputs;

  for (balun_port *p = ports; p < module.outputs + module.n_outputs; p++) {
    p->name = get_name(in);
    p->dtype = (balun_dtype)get(in, BALUN_DTYPE_COUNT - 1);
    p->shape.rank = (int)get(in, BALUN_MAX_RANK);
    for (int axis = 0; axis < p->shape.rank; axis++)
      p->shape.dims[axis] = get(in, INT64_MAX);
  }
  return module;
}

// An engine whose own device is not here goes to the pipeline's.
static balun_device *get_device(reader *in) {
  const char *name = in->version > ONE_DEVICE_VERSION ? get_name(in) : "";
  balun_device *device;
  bool is_here =
      *name && balun_device_open(name, &device, NULL) == BALUN_OK && !device->info.compile_only;
  return is_here ? device : in->pipeline->device;
}

static balun_status load_engine(reader *in, const char *name, balun_error *err) {
  balun_device *device = get_device(in);
  balun_bytes bytes = get_bytes(in);
  balun_engine *engine;
  balun_error cause;
  if (balun_engine_from_bytes(bytes.data, bytes.size_bytes, device, &engine, &cause))
    return balun_fail(err, cause.status, "engine '%s': %s", name, cause.message);

  balun_status status = balun_pipeline_add_engine(in->pipeline, name, engine, err);
  balun_engine_destroy(engine);
  return status;
}

static balun_status load_member(reader *in, balun_error *err) {
  const char *name = get_name(in);
  int64_t kind = get(in, BALUN_MODULE_LAUNCHER);
  balun_place place = (balun_place)get(in, BALUN_BY_ADDRESS);
  if (kind == BALUN_MODULE_ENGINE)
    return load_engine(in, name, err);
  if (kind == BALUN_MODULE_OUTPUT)
    return balun_pipeline_add_output(in->pipeline, name, get_name(in), place, err);

  balun_module module = get_ports(in);
  if (kind == BALUN_MODULE_INPUT)
    return balun_pipeline_add_input(in->pipeline, name, module.outputs->dtype,
                                    module.outputs->shape, place, err);
  module.launches = kind == BALUN_MODULE_LAUNCHER;
  return balun_pipeline_add_module(in->pipeline, name, &module, err);
}

static balun_status load_edge(reader *in, balun_error *err) {
  const char *from = get_name(in);
  const char *to = get_name(in);
  bool is_state = get(in, 1);
  balun_bytes initial = get_bytes(in);
  if (!is_state)
    return balun_pipeline_connect(in->pipeline, from, to, err);
  return balun_pipeline_feed_back(in->pipeline, from, to, initial.size_bytes ? initial.data : NULL,
                                  initial.size_bytes, err);
}

static balun_status load(reader *in, balun_error *err) {
  BALUN_CATCH(&in->arena, balun_pass_on(&in->arena, err));
  header head;
  memcpy(&head, take(in, sizeof head), sizeof head);
  in->version = head.version;
  if (head.version < ONE_DEVICE_VERSION || head.version > VERSION)
    return balun_fail(err, BALUN_UNSUPPORTED,
                      "it has version %lld, and this release reads up to %d",
                      (long long)head.version, VERSION);
  balun_digest digest = balun_digest_of(in->next, (size_t)(in->end - in->next));
  require(in, memcmp(&digest, &head.digest, sizeof digest) == 0);

  for (int64_t left = get(in, BALUN_MAX_MODULES); left > 0; left--)
    BALUN_TRY(load_member(in, err));
  while (in->next < in->end)
    BALUN_TRY(load_edge(in, err));
  return BALUN_OK;
}

balun_status balun_pipeline_load(const char *path, balun_device *device, balun_pipeline **out,
                                 balun_error *err) {
  balun_blob bytes = {0};
  BALUN_TRY(balun_saved_read(BALUN_SAVED_PIPELINE, path, &bytes, err));

  reader in = {.next = bytes.data, .end = bytes.data + bytes.size_bytes};
  balun_error cause;
  balun_status status = balun_pipeline_create(device, &in.pipeline, &cause);
  if (status == BALUN_OK)
    status = load(&in, &cause);
  balun_arena_release(&in.arena);
  free(bytes.data);

  if (status != BALUN_OK) {
    balun_pipeline_destroy(in.pipeline);
    return balun_fail(err, status, "cannot load %s: %s", path, cause.message);
  }
  *out = in.pipeline;
  return BALUN_OK;
}
