// The two ways to an engine: from a graph, and from a file. Both come down to a graph's portable
// bytes, which are the cache's key and, on a miss, give the scheduler a copy of its own.
#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "engine/cache.h"
#include "engine/engine.h"
#include "graph/serialize.h"

// The scheduler recurses along chains of nodes, and our caller's stack may be small.
enum { COMPILER_STACK_BYTES = 64 << 20 };

typedef struct compilation {
  balun_bytes graph;
  balun_device *device;
  balun_engine **out;
  balun_error *err;
  balun_status status;
} compilation;

static void *schedule_and_build(void *user) {
  compilation *c = user;
  balun_graph *g = NULL;
  balun_program program = {0};

  c->status = balun_graph_deserialize(c->graph.data, c->graph.size_bytes, &g, c->err);
  if (c->status != BALUN_OK)
    return NULL;

  c->status = balun_schedule(g, &c->device->target, &(balun_strategy){0}, &program, c->err);
  if (c->status == BALUN_OK)
    c->status = balun_engine_build(c->graph, &program, c->device, c->out, c->err);
  balun_graph_destroy(g);
  return NULL;
}

static balun_status compile_afresh(balun_bytes graph, balun_device *device, balun_engine **out,
                                   balun_error *err) {
  compilation c = {graph, device, out, err, BALUN_OK};
  BALUN_TRY(balun_call_with_stack(COMPILER_STACK_BYTES, schedule_and_build, &c, err));
  return c.status;
}

static balun_status compile_bytes(balun_bytes graph, balun_device *device, balun_engine **out,
                                  balun_error *err) {
  balun_cache_entry entry = balun_cache_open(device, graph);
  balun_blob image;
  bool found = balun_cache_read(&entry, &image) &&
               balun_engine_from_image(image, device, out, NULL) == BALUN_OK;

  balun_status status = found ? BALUN_OK : compile_afresh(graph, device, out, err);
  if (!found && status == BALUN_OK)
    balun_cache_write(&entry, (*out)->bytes);
  balun_cache_close(&entry);
  return status;
}

static balun_status serialize(const balun_graph *graph, balun_text *bytes, balun_error *err) {
  BALUN_CATCH(bytes->arena, balun_pass_on(bytes->arena, err));
  balun_graph_serialize(graph, bytes);
  return BALUN_OK;
}

balun_status balun_compile(const balun_graph *graph, balun_device *device, balun_engine **out,
                           balun_error *err) {
  BALUN_TRY(balun_graph_check(graph, err));
  if (!device)
    BALUN_TRY(balun_device_open(NULL, &device, err));

  balun_arena arena = {0};
  balun_text bytes = {.arena = &arena};
  balun_status status = serialize(graph, &bytes, err);
  if (status == BALUN_OK)
    status = compile_bytes((balun_bytes){bytes.data, bytes.length}, device, out, err);
  balun_arena_release(&arena);
  return status;
}

// ---- Saved engines

// A file of some other kind may be huge, so only its start is read: enough to be refused.
static balun_status read_engine_file(const char *path, balun_blob *bytes, balun_error *err) {
  BALUN_TRY(balun_file_read(AT_FDCWD, path, BALUN_IMAGE_HEADER_BYTES, bytes, err));
  if (!balun_is_saved_engine(bytes->data, bytes->size_bytes))
    return BALUN_OK;

  free(bytes->data);
  return balun_file_read(AT_FDCWD, path, SIZE_MAX, bytes, err);
}

static balun_status copy_note(balun_engine *engine, const char *note, balun_error *err) {
  BALUN_CATCH(&engine->arena, balun_pass_on(&engine->arena, err));
  engine->info.note = balun_duplicate(&engine->arena, note, strlen(note) + 1);
  return BALUN_OK;
}

static balun_status recompile(const balun_engine *saved, balun_engine **out, balun_error *err) {
  balun_engine *engine = NULL;
  BALUN_TRY(compile_bytes(saved->image.graph, saved->info.device, &engine, err));

  balun_status status = copy_note(engine, saved->image.note, err);
  if (status == BALUN_OK)
    *out = engine;
  else
    balun_engine_destroy(engine);
  return status;
}

balun_status balun_engine_load(const char *path, balun_device *device, balun_engine **out,
                               balun_error *err) {
  if (!device)
    BALUN_TRY(balun_device_open(NULL, &device, err));

  balun_blob bytes;
  balun_engine *saved = NULL;
  BALUN_TRY(read_engine_file(path, &bytes, err));
  BALUN_TRY(balun_engine_decode(bytes, path, device, &saved, err));

  // Code for the right target may still not load, as with an older driver or C library.
  balun_error unsuited, fault;
  if (balun_engine_prepare(saved, &unsuited) == BALUN_OK) {
    *out = saved;
    return BALUN_OK;
  }

  balun_status status = recompile(saved, out, &fault);
  balun_engine_destroy(saved);
  if (status != BALUN_OK)
    return balun_fail(err, status, "%s has to be recompiled (%s), but: %s", path, unsuited.message,
                      fault.message);
  return BALUN_OK;
}
