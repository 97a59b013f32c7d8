// The entry points: text in, a graph out. Parses the module, finds its main function, names the
// inputs and outputs, and gives a fault the place of the op that caused it.
#include "balun/stablehlo.h"

#include <string.h>

#include "graph/ops/builder.h"
#include "stablehlo/lower.h"
#include "stablehlo/self_test.h"

static void add_rules(balun_reader *r, const balun_rule *rules) {
  for (const balun_rule *rule = rules; rule->name; rule++)
    *balun_table_slot(r->source.arena, &r->rules, rule->name, strlen(rule->name)) = (void *)rule;
}

static void index_rules(balun_reader *r) {
  add_rules(r, balun_elementwise_rules);
  add_rules(r, balun_special_rules);
  add_rules(r, balun_transcendental_rules);
  add_rules(r, balun_bitcast_rules);
  add_rules(r, balun_shape_rules);
  add_rules(r, balun_linear_rules);
  add_rules(r, balun_lapack_rules);
  add_rules(r, balun_reduction_rules);
  add_rules(r, balun_sort_rules);
  add_rules(r, balun_top_k_rules);
  add_rules(r, balun_scatter_rules);
  add_rules(r, balun_normalization_rules);
  add_rules(r, balun_random_rules);
  add_rules(r, balun_collective_rules);
  add_rules(r, balun_control_rules);
  add_rules(r, balun_custom_rules);
  if (r->test)
    add_rules(r, balun_check_rules);
}

static bool is_above_one(const balun_mlir_op *module, const char *name) {
  const balun_mlir_attribute *count = balun_mlir_find(&module->attributes, name);
  return count && count->text && strcmp(count->text, "1") != 0;
}

// Returns the last function that has a body, or NULL.
static const balun_mlir_op *index_functions(balun_reader *r, const balun_mlir_region *region) {
  const balun_mlir_op *last = NULL;
  BALUN_EACH (item, region->ops) {
    const balun_mlir_op *op = *item;
    const balun_mlir_attribute *name = balun_mlir_find(&op->attributes, "sym_name");
    if (!op->regions.count)
      continue;

    if (strcmp(op->name, "builtin.module") == 0) {
      r->has_peers |=
          is_above_one(op, "mhlo.num_replicas") || is_above_one(op, "mhlo.num_partitions");
      last = index_functions(r, op->regions.items[0]);
    } else if (strcmp(op->name, "func.func") == 0 && name && name->text) {
      void **slot =
          balun_table_slot(r->source.arena, &r->functions, name->text, strlen(name->text));
      if (*slot)
        balun_syntax_error(&r->source, name->at,
                           "expected a new name, but @%.60s is already defined", name->text);
      *slot = (void *)(last = op);
    }
  }
  return last;
}

static const balun_mlir_op *find_main(balun_reader *r, const balun_mlir_region *top) {
  const balun_mlir_op *last = index_functions(r, top);
  const balun_mlir_op *entry = balun_table_find(&r->functions, "main", strlen("main"));
  if (!entry && r->functions.count == 1)
    entry = last;
  if (!entry)
    balun_throw(r->source.arena, BALUN_INVALID, "%s: there is no function @main", r->source.name);
  return entry;
}

// `wanted` if it is a name and still free, else `fallback`, made distinct if need be.
static const char *claim_name(balun_arena *arena, balun_table *taken, const char *wanted,
                              const char *fallback) {
  const char *name = wanted && *wanted ? wanted : fallback;
  while (balun_table_find(taken, name, strlen(name)))
    name = name == wanted ? fallback : balun_format(arena, "%s_", name);
  *balun_table_slot(arena, taken, name, strlen(name)) = taken;
  return name;
}

static const char *const *name_inputs(balun_arena *arena, const balun_mlir_region *body) {
  const char **names = BALUN_NEW(arena, const char *, body->arguments.count);
  balun_table taken = {0};
  for (int i = 0; i < body->arguments.count; i++)
    names[i] =
        claim_name(arena, &taken, balun_mlir_location_name(body->arguments.items[i].location),
                   balun_format(arena, "arg%d", i));
  return names;
}

static void add_outputs(balun_reader *r, const balun_mlir_op *entry, balun_tensors results) {
  balun_arena *arena = r->source.arena;
  const balun_mlir_attribute *described = balun_mlir_find(&entry->attributes, "res_attrs");
  balun_table taken = {0};
  for (int i = 0; i < results.count; i++) {
    const balun_mlir_attribute *info = NULL;
    if (described && described->items.count == results.count)
      info = balun_mlir_find(described->items.items[i], "jax.result_info");
    const char *fallback = results.count == 1 ? "result" : balun_format(arena, "result[%d]", i);
    const char *name = claim_name(arena, &taken, info ? info->text : NULL, fallback);
    balun_output(r->g, name, results.items[i]);
  }
}

// What a caller passes to `main`, and room for what it returns.
typedef struct call {
  balun_tensors arguments, results;
} call;

static void check_arguments(balun_reader *r, const balun_mlir_region *body, balun_tensors given) {
  if (given.count < 0 || given.count > body->arguments.count)
    balun_invalid(r->g, r->source.name, "got %d arguments for a function of %d", given.count,
                  body->arguments.count);

  for (int i = 0; i < given.count; i++) {
    const balun_mlir_type *type = body->arguments.items[i].type;
    balun_operand(r->g, r->source.name, given.items[i]);
    if (type->is_tuple || type->narrow || balun_tensor_dtype(given.items[i]) != type->dtype ||
        !balun_has_shape(given.items[i], &type->shape))
      balun_invalid(r->g, r->source.name, "argument %d is %s%s, but got %s", i,
                    balun_dtype_name(type->dtype), balun_shape_text(r->g, &type->shape),
                    balun_tensor_text(r->g, given.items[i]));
  }
}

static void hand_back(balun_reader *r, balun_tensors results, balun_tensors room) {
  r->op = NULL; // no op is to blame
  if (results.count != room.count)
    balun_invalid(r->g, r->source.name, "expected %d results, but the function has %d", room.count,
                  results.count);
  for (int i = 0; i < room.count; i++)
    room.items[i] = results.items[i];
}

// Without a `caller`, the function is the whole graph.
static bool build(balun_reader *r, const call *caller) {
  BALUN_CATCH(&r->g->arena, false);
  balun_arena *arena = r->source.arena = balun_arena_child(&r->g->arena);
  const balun_mlir_op *entry = find_main(r, balun_mlir_parse(&r->source));
  const balun_mlir_region *body = entry->regions.items[0];
  balun_tensors given = caller ? caller->arguments : (balun_tensors){0};
  check_arguments(r, body, given);

  index_rules(r);
  balun_tensors results = balun_lower_entry(r, entry, given, name_inputs(arena, body));
  if (caller)
    hand_back(r, results, caller->results);
  else if (!r->test)
    add_outputs(r, entry, results);

  balun_graph_set_origin(r->g, NULL);
  balun_arena_release(arena);
  return true;
}

static balun_status report_fault(const balun_reader *r, balun_error *err) {
  const balun_error *fault = &r->g->arena.error;
  if (!r->op || r->source.fault_has_place)
    return balun_fail(err, fault->status, "%s", fault->message);
  if (!r->place.file)
    return balun_fail(err, fault->status, "%s:%d: %.100s: %s", r->source.name, r->op->line,
                      r->op->name, fault->message);
  return balun_fail(err, fault->status, "%.400s:%d: %.100s: %s (at %s:%d)", r->place.file,
                    r->place.line, r->op->name, fault->message, r->source.name, r->op->line);
}

static balun_mlir_source source_of(const char *text, size_t length, const char *name) {
  const char *start = length ? text : "";
  return (balun_mlir_source){
      .name = name ? name : "<stablehlo>", .start = start, .end = start + length};
}

static balun_status read_module(const char *text, size_t length, const char *name,
                                balun_self_test *test, balun_graph **out, balun_error *err) {
  *out = NULL;
  balun_reader r = {.source = source_of(text, length, name), .test = test};
  BALUN_TRY(balun_graph_create(&r.g, err));

  if (!build(&r, NULL)) {
    balun_status status = report_fault(&r, err);
    balun_graph_destroy(r.g);
    return status;
  }
  *out = r.g;
  return BALUN_OK;
}

balun_status balun_stablehlo_read(const char *text, size_t length, const char *name,
                                  balun_graph **out, balun_error *err) {
  return read_module(text, length, name, NULL, out, err);
}

balun_status balun_stablehlo_call(balun_graph *g, const char *text, size_t length, const char *name,
                                  int n_arguments, balun_tensor *const *arguments, int n_results,
                                  balun_tensor **results, balun_error *err) {
  BALUN_TRY(balun_graph_check(g, err));
  balun_reader r = {.g = g, .source = source_of(text, length, name)};
  call caller = {{n_arguments, (balun_tensor **)arguments}, {n_results, results}};
  return build(&r, &caller) ? BALUN_OK : report_fault(&r, err);
}

balun_status balun_self_test_read(const char *text, size_t length, const char *name,
                                  balun_self_test *test, balun_error *err) {
  return read_module(text, length, name, test, &test->graph, err);
}
