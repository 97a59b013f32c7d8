// The way from a graph to a tuned engine: the cache if it has one, else the search, whose winner
// then takes the default plan's place in the cache.
#include <math.h>

#include "base/settings.h"
#include "engine/cache.h"
#include "engine/tune/search.h"
#include "graph/portable/serialize.h"

static bool makes_up_inputs(const balun_graph *g, const balun_example *examples) {
  for (int i = 0; i < g->inputs.count; i++)
    if (!examples || !examples[i].data)
      return true;
  return false;
}

static bool has_open_ended_loop(const balun_graph *g) {
  BALUN_EACH (node, g->nodes)
    if ((*node)->op == BALUN_OP_LOOP && balun_loop_parts_of(*node).condition)
      return true;
  return false;
}

static balun_status check_tunable(balun_bytes graph, const balun_example *examples,
                                  balun_error *err) {
  if (balun_read_settings().kernel_dir)
    return balun_fail(err, BALUN_INVALID,
                      "cannot tune while BALUN_KERNEL_DIR is set: its files belong to one plan");

  balun_graph *g;
  BALUN_TRY(balun_graph_deserialize(graph.data, graph.size_bytes, &g, err));
  bool may_hang = makes_up_inputs(g, examples) && has_open_ended_loop(g);
  balun_graph_destroy(g);
  if (may_hang)
    return balun_fail(err, BALUN_INVALID,
                      "cannot tune without an example of every input: the program has a loop that "
                      "ends on a condition, which made-up inputs might never meet");
  return BALUN_OK;
}

static bool find_tuned(const balun_cache_entry *entry, balun_device *device, double seconds,
                       balun_engine **out) {
  balun_blob image;
  balun_engine *engine = NULL;
  if (!balun_cache_read(entry, &image) ||
      balun_engine_from_image(image, device, &engine, NULL) != BALUN_OK)
    return false;

  bool found = engine->info.tuning.budget_seconds >= seconds;
  if (found)
    *out = engine;
  else
    balun_engine_destroy(engine);
  return found;
}

static balun_status tune_afresh(balun_bytes graph, balun_device *device,
                                const balun_tune_options *options, balun_engine **out,
                                balun_error *err) {
  balun_blob image;
  BALUN_TRY(check_tunable(graph, options->examples, err));
  BALUN_TRY(balun_search(graph, device, options, &image, err));
  BALUN_TRY(balun_engine_from_image(image, device, out, err));
  (*out)->info.compiled = true;
  return BALUN_OK;
}

static balun_status tune_bytes(balun_bytes graph, balun_device *device,
                               const balun_tune_options *given, balun_engine **out,
                               balun_error *err) {
  balun_tune_options options = given ? *given : (balun_tune_options){0};
  if (!isfinite(options.seconds) || options.seconds < 0)
    return balun_fail(err, BALUN_INVALID, "cannot tune for %g seconds", options.seconds);
  if (options.seconds == 0)
    options.seconds = BALUN_TUNE_SECONDS;
  if (device->info.compile_only)
    return balun_fail(err, BALUN_UNAVAILABLE,
                      "cannot tune for %s, which can only compile: tuning times real runs, so use "
                      "device '%s' on a machine that has one",
                      device->info.name, device->backend->name);

  balun_cache_entry entry = balun_cache_open(device, graph);
  bool found = find_tuned(&entry, device, options.seconds, out);
  balun_status status = found ? BALUN_OK : tune_afresh(graph, device, &options, out, err);
  if (!found && status == BALUN_OK)
    balun_cache_write(&entry, (*out)->bytes);
  balun_cache_close(&entry);
  return status;
}

balun_status balun_tune(const balun_graph *graph, balun_device *device,
                        const balun_tune_options *options, balun_engine **out, balun_error *err) {
  BALUN_TRY(balun_graph_check(graph, err));
  if (!device)
    BALUN_TRY(balun_device_open(NULL, &device, err));

  balun_arena arena = {0};
  balun_bytes bytes = {0};
  balun_status status = balun_portable_graph(&arena, graph, &bytes, err);
  if (status == BALUN_OK)
    status = tune_bytes(bytes, device, options, out, err);
  balun_arena_release(&arena);
  return status;
}

balun_status balun_engine_tune(const balun_engine *engine, const balun_tune_options *options,
                               balun_engine **out, balun_error *err) {
  balun_engine *tuned = NULL;
  BALUN_TRY(tune_bytes(engine->image.graph, engine->info.device, options, &tuned, err));
  return balun_engine_with_note(tuned, engine->info.note, out, err);
}
