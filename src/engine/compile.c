// The two ways to an engine: from a graph, and from a file. Both come down to a graph's portable
// bytes, which are the cache's key and, on a miss, give the scheduler a copy of its own.
#include <stdlib.h>
#include <string.h>

#include "base/saved.h"
#include "engine/cache.h"
#include "engine/candidate.h"
#include "graph/portable/serialize.h"

static balun_status compile_afresh(balun_bytes graph, balun_device *device, balun_engine **out,
                                   balun_error *err) {
  balun_candidate plan = {.graph = graph, .device = device};
  BALUN_TRY(balun_candidate_build(&plan, err));
  *out = plan.engine;
  return BALUN_OK;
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

balun_status balun_portable_graph(balun_arena *arena, const balun_graph *graph, balun_bytes *out,
                                  balun_error *err) {
  BALUN_CATCH(arena, balun_pass_on(arena, err));
  balun_text text = {.arena = arena};
  balun_graph_serialize(graph, &text);
  *out = (balun_bytes){text.data, text.length};
  return BALUN_OK;
}

balun_status balun_compile(const balun_graph *graph, balun_device *device, balun_engine **out,
                           balun_error *err) {
  BALUN_TRY(balun_graph_check(graph, err));
  if (!device)
    BALUN_TRY(balun_device_open(NULL, &device, err));

  balun_arena arena = {0};
  balun_bytes bytes = {0};
  balun_status status = balun_portable_graph(&arena, graph, &bytes, err);
  if (status == BALUN_OK)
    status = compile_bytes(bytes, device, out, err);
  balun_arena_release(&arena);
  return status;
}

// ---- Saved engines

static balun_status copy_note(balun_engine *engine, const char *note, balun_error *err) {
  BALUN_CATCH(&engine->arena, balun_pass_on(&engine->arena, err));
  engine->info.note = balun_duplicate(&engine->arena, note, strlen(note) + 1);
  return BALUN_OK;
}

balun_status balun_engine_with_note(balun_engine *engine, const char *note, balun_engine **out,
                                    balun_error *err) {
  balun_status status = copy_note(engine, note, err);
  if (status == BALUN_OK)
    *out = engine;
  else
    balun_engine_destroy(engine);
  return status;
}

static balun_status recompile(const balun_engine *saved, balun_engine **out, balun_error *err) {
  balun_engine *engine = NULL;
  BALUN_TRY(compile_bytes(saved->image.graph, saved->info.device, &engine, err));
  return balun_engine_with_note(engine, saved->image.note, out, err);
}

// Takes `bytes`, even if it fails.
static balun_status restore(balun_blob bytes, const char *name, balun_device *device,
                            balun_engine **out, balun_error *err) {
  balun_engine *saved = NULL;
  BALUN_TRY(balun_engine_decode(bytes, name, device, &saved, err));

  // Code for the right target may still not load, as with an older driver or C library.
  balun_error unsuited, fault;
  if (balun_engine_prepare(saved, &unsuited) == BALUN_OK) {
    *out = saved;
    return BALUN_OK;
  }

  // Narrower vectors are slower, so their code serves only where there is no compiler.
  balun_status status = recompile(saved, out, &fault);
  if (status == BALUN_UNAVAILABLE && balun_engine_prepare_narrower(saved)) {
    *out = saved;
    return BALUN_OK;
  }

  balun_engine_destroy(saved);
  if (status != BALUN_OK)
    return balun_fail(err, status, "%s has to be recompiled (%s), but: %s", name, unsuited.message,
                      fault.message);
  return BALUN_OK;
}

balun_status balun_engine_load(const char *path, balun_device *device, balun_engine **out,
                               balun_error *err) {
  if (!device)
    BALUN_TRY(balun_device_open(NULL, &device, err));

  balun_blob bytes;
  BALUN_TRY(balun_saved_read(BALUN_SAVED_ENGINE, path, &bytes, err));
  return restore(bytes, path, device, out, err);
}

balun_status balun_engine_from_bytes(const void *data, size_t size_bytes, balun_device *device,
                                     balun_engine **out, balun_error *err) {
  if (!device)
    BALUN_TRY(balun_device_open(NULL, &device, err));

  balun_blob copy = {malloc(size_bytes + 1), size_bytes};
  if (!copy.data)
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory: the engine has %zu bytes", size_bytes);
  if (size_bytes)
    memcpy(copy.data, data, size_bytes);
  return restore(copy, "the data", device, out, err);
}
