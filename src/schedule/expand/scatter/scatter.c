// A scatter becomes kernels of the scheduler's own, as custom ops, and a few nodes around them.
//
// Where there are many updates for each cell, work-groups fill tables of their own, which a
// reduction joins. Otherwise there is one table, which a GPU's kernels change in turn. A GPU
// replaces elements by finding the last update of each cell, and gathering.
#include "base/embed.h"
#include "base/numbers.h"
#include "graph/custom.h"
#include "kernel/dialect.h"
#include "schedule/expand/expand.h"

BALUN_EMBED(balun_scatter_threads, "schedule/expand/scatter/threads.inc");
BALUN_EMBED(balun_scatter_serial, "schedule/expand/scatter/serial.inc");

enum {
  UPDATES_FOR_OWN_TABLE = 4, // for each cell and work-group
  LEAST_SHARE = 4096,        // of the updated elements, for a work-group with its own table

  LANES = 256,
  LANES_FOR_OWN_TABLE = 1024,
};

typedef enum step { CLEARS = 1, FINDS_PEAKS = 2, COMBINES = 4, DELIVERS = 8 } step;

typedef struct job {
  balun_plan *plan;
  value node;
  balun_op combiner;
  balun_dtype dtype;
  int64_t count, cells, width;
  value places;
  value updates; // NULL for ones to add, or for each source's number from 1 on
} job;

static int64_t own_tables(const job *j, int64_t most) {
  int64_t wanted =
      balun_min(j->count / (UPDATES_FOR_OWN_TABLE * j->cells), j->count * j->width / LEAST_SHARE);
  return balun_max(balun_min(wanted, most), 1);
}

static balun_text definitions(const job *j, const char *type, int64_t groups) {
  balun_text text = {.arena = j->plan->arena};
  balun_print(&text,
              "#define T %s\n#define COUNT %lldu\n#define CELLS %lldu\n#define WIDTH %lldu\n"
              "#define GROUPS %lld\n#define ADDS %d\n",
              type, (long long)j->count, (long long)j->cells, (long long)j->width,
              (long long)groups, j->combiner == BALUN_OP_ADD);
  return text;
}

static value built_in(balun_graph *g, balun_custom_op op, const value *operands, int flags) {
  balun_node marked = *balun_node_custom(g, &(balun_custom_parts){op, .operands = operands});
  marked.attr.variant = BALUN_CUSTOM_BUILT_IN | flags;
  return balun_node_custom_result(g, balun_node_intern(g, &marked), 0);
}

// From [tables, cells, width] to [cells, width].
static value joined(const job *j, value tables) {
  balun_graph *g = j->plan->g;
  if (tables->shape.dims[0] == 1)
    return balun_take(g, tables, 0, balun_index_constant(&g->pool, 0));

  balun_shape shape = {3, {j->cells, j->width, tables->shape.dims[0]}};
  const balun_index *at[3];
  balun_axis_variables(g, &shape, at);
  value terms = balun_node_view(g, tables, &shape, (const balun_index *[]){at[2], at[0], at[1]});
  return balun_sum_of(j->plan, j->combiner == BALUN_OP_ADD ? BALUN_OP_ADD : BALUN_OP_MAX, terms, 1);
}

// ---- On a CPU

static const char *c_type(const job *j) {
  static const char *const by_size[] = {[1] = "unsigned char",
                                        [2] = "unsigned short",
                                        [4] = "unsigned",
                                        [8] = "unsigned long",
                                        [16] = "_Complex double"};
  if (j->combiner == BALUN_OP_ADD && balun_dtype_is(j->dtype, BALUN_FLOATS))
    return j->dtype == BALUN_F32 ? "float" : "double";
  return by_size[balun_dtype_size(j->dtype)];
}

static value on_cpu(const job *j) {
  bool replaces = j->combiner == BALUN_OP_SELECT;
  int64_t groups = replaces ? 1 : own_tables(j, j->plan->target.cores);
  balun_text text = definitions(j, c_type(j), groups);
  balun_print(&text, "#define HAS_UPDATES %d\n#define REPLACES %d\n\n%s", j->updates != NULL,
              replaces, balun_scatter_serial);

  balun_custom_result tables = {j->dtype, {3, {groups, j->cells, j->width}}};
  balun_custom_op op = {"scatter", 1 + !!j->updates + replaces, 1, &tables,
                        .c = {text.data, groups}};
  return joined(j, built_in(j->plan->g, op, (value[]){j->places, j->updates, j->node->in[0]}, 0));
}

// ---- On a GPU

static int limbs_of(const job *j) {
  return balun_dtype_is(j->dtype, BALUN_FLOATS) ? (int)balun_dtype_size(j->dtype) / 4 : 0;
}

static int cell_words(const job *j) {
  return limbs_of(j) ? 2 * limbs_of(j) + 1 : (int)balun_dtype_size(j->dtype) / 4;
}

// With `tables` of the work-groups' own it takes all steps. Else it works on `table`, unless it
// clears.
static value take_steps(const job *j, const char *name, unsigned steps, int64_t tables,
                        value table) {
  const balun_target *target = &j->plan->target;
  bool reads_updates = steps & (FINDS_PEAKS | COMBINES);
  int64_t lanes = balun_min(tables ? LANES_FOR_OWN_TABLE : LANES, target->max_group_lanes);
  int64_t groups =
      tables ? tables
             : balun_min(balun_ceil_div((reads_updates ? j->count : j->cells) * j->width, lanes),
                         (int64_t)target->cores * balun_ceil_div(target->resident_lanes, lanes));

  value operands[3];
  int n_operands = 0;
  if (reads_updates)
    operands[n_operands++] = j->places;
  if (reads_updates && j->updates)
    operands[n_operands++] = j->updates;
  if (table)
    operands[n_operands++] = table;

  // The node's number keeps the tables of two scatters from becoming one.
  balun_text text = definitions(j, balun_type_names[j->dtype], groups);
  balun_print(
      &text,
      "#define NODE %d\n#define THREADS %lld\n#define IS_LOCAL %d\n#define TABLE "
      "argument(%d)\n#define RESULT argument(%d)\n"
      "#define LIMBS %d\n#define BITS %d\n#define CELL_WORDS %d\n#define UPDATE(i) %s\n"
      "#define CLEARS %d\n#define FINDS_PEAKS %d\n#define COMBINES %d\n#define DELIVERS %d\n\n%s",
      j->node->id, (long long)lanes, tables > 0, n_operands - !!table, n_operands, limbs_of(j),
      __builtin_clzll((uint64_t)j->count) - 2, cell_words(j),
      j->updates                    ? "((POINTER(T))argument(1))[i]"
      : j->combiner == BALUN_OP_ADD ? "1"
                                    : "((i) + 1)",
      !!(steps & CLEARS), steps & FINDS_PEAKS && limbs_of(j), !!(steps & COMBINES),
      !!(steps & DELIVERS), balun_scatter_threads);

  balun_custom_result result = {j->dtype, {3, {balun_max(tables, 1), j->cells, j->width}}};
  if (limbs_of(j) && !(steps & DELIVERS))
    result = (balun_custom_result){BALUN_U32, {3, {cell_words(j), j->cells, j->width}}};
  int64_t local_bytes = tables ? 4 * j->cells * j->width * cell_words(j) : 0;
  balun_custom_op op = {name, n_operands, 1, &result,
                        .cuda = {text.data, groups, lanes, local_bytes}};
  return built_in(j->plan->g, op, operands,
                  table && !(steps & DELIVERS) ? BALUN_CUSTOM_IN_PLACE : 0);
}

static value on_gpu(const job *j) {
  const balun_target *target = &j->plan->target;
  int64_t tables = own_tables(j, 2 * (int64_t)target->cores);
  int64_t share = j->count * j->width / tables,
          table_bytes = 4 * j->cells * j->width * cell_words(j);
  if ((2 * tables >= target->cores || share < (int64_t)2 * LEAST_SHARE) &&
      table_bytes <= target->local_bytes)
    return joined(
        j, take_steps(j, "scatter", CLEARS | FINDS_PEAKS | COMBINES | DELIVERS, tables, NULL));

  value table = take_steps(j, "scatter_clear", CLEARS, 0, NULL);
  if (limbs_of(j))
    table = take_steps(j, "scatter_peaks", FINDS_PEAKS, 0, table);
  table = take_steps(j, "scatter", COMBINES, 0, table);
  return joined(j, limbs_of(j) ? take_steps(j, "scatter_round", DELIVERS, 0, table) : table);
}

// ---- Either

static value tabulated(const job *j) {
  return j->plan->target.lanes_are_threads ? on_gpu(j) : on_cpu(j);
}

// One number for each cell, from the places alone, repeated along its row.
static value from_places(const job *j, balun_op combiner, balun_dtype dtype) {
  balun_graph *g = j->plan->g;
  job column = {j->plan, j->node, combiner, dtype, j->count, j->cells, 1, .places = j->places};

  const balun_index *at[2];
  balun_axis_variables(g, &j->node->shape, at);
  at[1] = balun_index_constant(&g->pool, 0);
  return balun_node_view(g, balun_node_convert(g, tabulated(&column), BALUN_I32), &j->node->shape,
                         at);
}

static value replace_on_gpu(const job *j) {
  balun_graph *g = j->plan->g;
  value x = j->node, last = plus(g, from_places(j, BALUN_OP_MAX, BALUN_U32), -1);
  const balun_index *from[] = {balun_index_variable(&g->pool, 2, j->count),
                               balun_index_variable(&g->pool, 1, j->width)};
  return pick(g, below(g, last, 0), x->in[0],
              balun_node_gather(g, j->updates, &x->shape, from, 1, &last));
}

// A histogram adds one number throughout, and only has to count.
static value counted(const job *j, balun_element each) {
  balun_graph *g = j->plan->g;
  value x = j->node, counts = from_places(j, BALUN_OP_ADD, BALUN_I32);
  value sums = multiply(g, balun_node_convert(g, counts, x->dtype),
                        balun_node_fill(g, x->dtype, &x->shape, each));
  return pick(g, equals(g, counts, 0), x->in[0], add(g, x->in[0], sums));
}

value balun_expand_scatter(balun_plan *plan, value x) {
  job j = {plan,
           x,
           (balun_op)x->attr.variant,
           x->dtype,
           balun_node_elements(x->in[1]),
           x->shape.dims[0],
           x->shape.dims[1],
           x->in[1],
           x->in[2]};
  if (j.combiner == BALUN_OP_SELECT)
    return plan->target.lanes_are_threads ? replace_on_gpu(&j) : on_cpu(&j);

  balun_element each;
  if (j.combiner == BALUN_OP_ADD && balun_node_is_fill(j.updates, &each))
    return counted(&j, each);
  return binary(plan->g, j.combiner, x->in[0], tabulated(&j));
}
