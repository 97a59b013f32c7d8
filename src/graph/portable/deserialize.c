// Reads a graph in the layout of format.h.
//
// The checksum catches damage. Every number is still checked before it is used, and every node
// before it is built, so bytes from a faulty writer give an error too.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/portable/format.h"
#include "graph/portable/serialize.h"
#include "graph/verify.h"

#define LARGEST_INDEX ((int64_t)1 << 48)
enum { HEAVIEST_INDEX = 10000, LONGEST_SUM = 1000 };

// The file's names for the members of an enum, and this release's member for each, or -1.
typedef struct names {
  int count;
  const char **text;
  int *members;
} names;

// What the nodes read so far expect of a loop.
typedef struct loop_use {
  int64_t last_step; // 0 if its step is not used
  BALUN_LIST(const balun_node *) carries;
  bool closed;
} loop_use;

typedef struct reader {
  balun_graph *g;
  balun_arena *arena; // for what the graph does not keep
  const uint8_t *start, *at, *end;
  names ops, dtypes, kinds;
  loop_use *loops;
  BALUN_LIST(const char *) origins;
  BALUN_LIST(balun_index_table) tables;
  BALUN_LIST(const balun_index *) atoms;
  BALUN_LIST(const balun_node *) nodes;
} reader;

static void expect(const reader *r, bool holds, const char *otherwise) {
  if (!holds)
    balun_throw(r->arena, BALUN_INVALID, "the saved graph is damaged: %s near byte %td", otherwise,
                r->at - r->start);
}

// ---- Numbers, strings and names

static const uint8_t *get_bytes(reader *r, int64_t size_bytes) {
  expect(r, size_bytes <= r->end - r->at, "it ends early");
  r->at += size_bytes;
  return r->at - size_bytes;
}

static int64_t get(reader *r, int64_t low, int64_t high) {
  uint64_t bits = 0;
  for (int shift = 0, digit = 128; digit & 128; shift += 7) {
    expect(r, shift < 64, "a number is too long");
    digit = *get_bytes(r, 1);
    bits |= (uint64_t)(digit & 127) << shift;
  }
  int64_t number = (int64_t)(bits >> 1 ^ -(bits & 1));
  expect(r, number >= low && number <= high, "a number is out of range");
  return number;
}

static int get_below(reader *r, int64_t end) {
  return (int)get(r, 0, end - 1);
}

// Every item takes at least a byte.
static int get_count(reader *r) {
  return (int)get(r, 0, balun_min(r->end - r->at, INT32_MAX));
}

static const char *get_string(reader *r) {
  int length = get_count(r);
  return balun_format(&r->g->arena, "%.*s", length, (const char *)get_bytes(r, length));
}

static names get_names(reader *r, int n_members, const char *(*name_of)(int)) {
  names list = {.count = get_count(r)};
  list.text = BALUN_NEW(r->arena, const char *, list.count);
  list.members = BALUN_NEW(r->arena, int, list.count);
  for (int k = 0; k < list.count; k++) {
    list.text[k] = get_string(r);
    int member = n_members - 1;
    while (member >= 0 && strcmp(name_of(member), list.text[k]) != 0)
      member--;
    list.members[k] = member;
  }
  return list;
}

static int get_member(reader *r, const names *list) {
  int k = get_below(r, list->count);
  if (list->members[k] < 0)
    balun_throw(r->arena, BALUN_UNSUPPORTED,
                "the saved graph uses \"%s\", which needs a later release of Balun", list->text[k]);
  return list->members[k];
}

// 0, or the symbol of one of the loops read so far.
static int get_loop(reader *r) {
  int loop = get_below(r, BALUN_FIRST_LOOP + (int64_t)r->g->loop_parents.count);
  expect(r, loop == 0 || loop >= BALUN_FIRST_LOOP, "a size stands for a loop");
  return loop;
}

// ---- Indices

static double magnitude(const balun_index *x) {
  return fmax(fabs((double)x->low), fabs((double)x->high));
}

static const balun_index *get_index(reader *r) {
  const balun_index *x = balun_index_constant(&r->g->pool, get(r, -LARGEST_INDEX, LARGEST_INDEX));
  for (int n_terms = get_below(r, LONGEST_SUM); n_terms > 0; n_terms--) {
    int64_t scale = get(r, -LARGEST_INDEX, LARGEST_INDEX);
    int number = get_below(r, r->atoms.count);
    const balun_index *atom = r->atoms.items[number];
    expect(r, magnitude(x) + fabs((double)scale) * magnitude(atom) <= (double)LARGEST_INDEX,
           "an index is too large");
    x = balun_index_add_scaled(x, atom, scale);
    expect(r, x->weight <= HEAVIEST_INDEX, "an index is too long");
  }
  return x;
}

static const balun_index *get_leaf(reader *r, balun_atom_kind kind) {
  balun_graph *g = r->g;
  int id =
      get_below(r, kind == BALUN_ATOM_VARIABLE ? 2 * BALUN_MAX_RANK
                                               : BALUN_FIRST_LOOP + (int64_t)g->loop_parents.count);
  int64_t low = get(r, 0, kind == BALUN_ATOM_SYMBOL && id < BALUN_FIRST_LOOP ? INT32_MAX : 0);
  int64_t high = get(r, low + 1, INT32_MAX);
  if (kind == BALUN_ATOM_VARIABLE)
    return balun_index_variable(&g->pool, id, high + 1);

  if (id < BALUN_FIRST_LOOP) {
    expect(r, id < g->sizes.count && high == g->sizes.items[id].bound, "a size is not declared");
    int64_t *least = &g->sizes.items[id].least;
    *least = low > *least ? low : *least;
  } else {
    int64_t *last_step = &r->loops[id - BALUN_FIRST_LOOP].last_step;
    expect(r, *last_step == 0, "a loop has two steps");
    *last_step = high;
  }
  return balun_index_symbol(&g->pool, id, low, high);
}

static const balun_index *get_atom(reader *r) {
  balun_atom_kind kind = (balun_atom_kind)get_member(r, &r->kinds);
  if (kind == BALUN_ATOM_VARIABLE || kind == BALUN_ATOM_SYMBOL)
    return get_leaf(r, kind);

  const balun_index *a = get_index(r);
  switch (kind) {
  case BALUN_ATOM_DIV:
    return balun_index_div(a, get(r, 1, LARGEST_INDEX));
  case BALUN_ATOM_MOD:
    return balun_index_mod(a, get(r, 1, LARGEST_INDEX));
  case BALUN_ATOM_MIN:
    return balun_index_min(a, get_index(r));
  case BALUN_ATOM_MAX:
    return balun_index_max(a, get_index(r));
  case BALUN_ATOM_PRODUCT: {
    const balun_index *b = get_index(r);
    expect(r, magnitude(a) * magnitude(b) <= (double)LARGEST_INDEX, "an index is too large");
    return balun_index_mul(a, b);
  }
  case BALUN_ATOM_LOOKUP: {
    int number = get_below(r, r->tables.count);
    return balun_index_lookup(a, r->tables.items[number].count, r->tables.items[number].values);
  }
  default:
    return balun_index_nonnegative(a);
  }
}

// ---- Nodes

// The terms of a reduction, which are never stored, may be far more than a tensor's elements.
static balun_shape get_shape(reader *r) {
  balun_shape shape = {.rank = get_below(r, BALUN_MAX_RANK + 1)};
  double elements = 1;
  for (int k = 0; k < shape.rank; k++) {
    shape.dims[k] = get(r, 0, INT32_MAX);
    elements *= (double)balun_max(shape.dims[k], 1);
  }
  expect(r, elements <= 0x1p62, "a shape is too large");
  return shape;
}

static balun_attributes get_attributes(reader *r, balun_op op) {
  balun_attributes attr = {.number = (int)get(r, 0, INT32_MAX)};
  bool combines = op == BALUN_OP_REDUCE || op == BALUN_OP_CUMULATIVE || op == BALUN_OP_SCATTER;
  attr.variant = combines ? get_member(r, &r->ops) : (int)get(r, 0, INT32_MAX);
  attr.loop = get_loop(r);
  attr.steps = (int)get(r, -1, INT32_MAX);
  return attr;
}

static const balun_node *get_earlier_node(reader *r) {
  int number = get_below(r, r->nodes.count);
  return r->nodes.items[number];
}

static void get_operands(reader *r, balun_node *x) {
  x->n_in = get_count(r);
  const balun_node **in = BALUN_NEW(r->arena, const balun_node *, x->n_in);
  for (int i = 0; i < x->n_in; i++)
    in[i] = get_earlier_node(r);
  x->in = in;

  x->n_map = get_below(r, BALUN_MAX_RANK + 1);
  const balun_index **map = BALUN_NEW(r->arena, const balun_index *, x->n_map);
  for (int i = 0; i < x->n_map; i++)
    map[i] = get_index(r);
  x->map = map;
}

static const void *get_data(reader *r, const balun_node *x) {
  int64_t count = balun_node_elements(x);
  expect(r, count <= INT32_MAX, "a constant is too large");
  const uint8_t *data = get_bytes(r, count * (int64_t)balun_dtype_size(x->dtype));
  for (int64_t i = 0; x->dtype == BALUN_BOOL && i < count; i++)
    expect(r, data[i] <= 1, "a boolean is neither 0 nor 1");
  return data;
}

// A loop comes once, after its carries, and agrees with them and with its step.
static void match_loop(reader *r, const balun_node *x) {
  loop_use *use = &r->loops[x->attr.loop - BALUN_FIRST_LOOP];
  expect(r, !use->closed, "a loop is used after its end");
  if (x->op == BALUN_OP_CARRY) {
    BALUN_PUSH(r->arena, use->carries, x);
    return;
  }
  use->closed = true;
  expect(r, !use->last_step || use->last_step == x->attr.steps - 1, "a step outruns its loop");
  BALUN_EACH (each, use->carries) {
    const balun_node *carry = *each;
    int k = carry->attr.number;
    expect(r,
           k < x->attr.number && carry->dtype == x->in[k]->dtype &&
               balun_shapes_match(&carry->shape, &x->in[k]->shape),
           "a carry does not match its loop");
  }
}

static const balun_node *get_node(reader *r) {
  balun_node model = {.op = (balun_op)get_member(r, &r->ops)};
  model.dtype = (balun_dtype)get_member(r, &r->dtypes);
  model.shape = get_shape(r);
  model.attr = get_attributes(r, model.op);
  int origin = get_below(r, r->origins.count + (int64_t)1);
  r->g->origin = origin ? r->origins.items[origin - 1] : NULL;
  get_operands(r, &model);
  if (model.op == BALUN_OP_CONSTANT)
    model.data = get_data(r, &model);
  expect(r, balun_node_is_valid(r->g, &model), "an operation does not fit its operands");

  const balun_node *x = balun_node_build(r->g, &model);
  if (model.attr.loop)
    match_loop(r, x);
  return x;
}

// ---- The whole

static balun_graph_port get_port(reader *r, bool is_input) {
  balun_graph_port port = {.name = get_string(r)};
  const balun_node *x = port.tensor.node = get_earlier_node(r);
  expect(r,
         !x->loop && x->op != BALUN_OP_LOOP && x->op != BALUN_OP_CUSTOM &&
             balun_node_elements(x) <= INT32_MAX,
         "a port is not a tensor");
  expect(r, !is_input || x->op == BALUN_OP_INPUT, "an input is computed");

  for (int k = 0; k < x->shape.rank; k++) {
    if (!get_below(r, 2))
      continue;
    const balun_index *length = port.tensor.lengths[k] = get_index(r);
    int size = length->last_symbol;
    expect(r,
           size >= 0 && size < BALUN_FIRST_LOOP && !length->variables && length->low >= 0 &&
               length->high <= x->shape.dims[k],
           "a length does not fit its axis");
    expect(r,
           !is_input ||
               length == balun_index_symbol(&r->g->pool, size, length->low, x->shape.dims[k]),
           "an input's length is not a size");
  }
  return port;
}

static void get_ports(reader *r) {
  balun_graph *g = r->g;
  for (int count = get_count(r), k = 0; k < count; k++) {
    BALUN_PUSH(&g->arena, g->inputs, get_port(r, true));
    expect(r, g->inputs.items[k].tensor.node->attr.number == k, "the inputs are out of order");
  }
  for (int count = get_count(r); count > 0; count--)
    BALUN_PUSH(&g->arena, g->outputs, get_port(r, false));

  BALUN_EACH (each, r->nodes) {
    int k = (*each)->attr.number;
    if ((*each)->op == BALUN_OP_INPUT)
      expect(r, k < g->inputs.count && g->inputs.items[k].tensor.node == *each,
             "an input is not declared");
  }
}

static void get_declarations(reader *r) {
  balun_graph *g = r->g;
  r->ops = get_names(r, BALUN_OP_COUNT, balun_name_of_op);
  r->dtypes = get_names(r, BALUN_DTYPE_COUNT, balun_name_of_dtype);
  r->kinds = get_names(r, BALUN_ATOM_KIND_COUNT, balun_name_of_atom);

  for (int count = get_below(r, BALUN_MAX_SIZES + 1); count > 0; count--) {
    const char *name = get_string(r);
    BALUN_PUSH(&g->arena, g->sizes, (balun_graph_size){name, .bound = get(r, 0, INT32_MAX)});
  }
  for (int count = get_count(r); count > 0; count--)
    balun_new_loop(g, get_loop(r));
  r->loops = BALUN_NEW(r->arena, loop_use, g->loop_parents.count);
  for (int count = get_count(r); count > 0; count--)
    BALUN_PUSH(r->arena, r->origins, get_string(r));

  for (int count = get_count(r); count > 0; count--) {
    balun_index_table table = {.count = get(r, 1, INT32_MAX)};
    int64_t size_bytes = table.count * (int64_t)sizeof(int32_t);
    table.values = balun_duplicate(r->arena, get_bytes(r, size_bytes), (size_t)size_bytes);
    BALUN_PUSH(r->arena, r->tables, table);
  }
}

static void check_envelope(reader *r, size_t size_bytes) {
  if (size_bytes < BALUN_GRAPH_MAGIC_BYTES ||
      memcmp(r->start, BALUN_GRAPH_MAGIC, BALUN_GRAPH_MAGIC_BYTES) != 0)
    balun_throw(r->arena, BALUN_INVALID, "the bytes are not a saved graph");
  r->at = r->start + BALUN_GRAPH_MAGIC_BYTES;
  r->end = r->start + size_bytes;

  uint64_t checksum;
  expect(r, (size_t)(r->end - r->at) >= sizeof checksum, "it ends early");
  r->end -= sizeof checksum;
  memcpy(&checksum, r->end, sizeof checksum);
  if (checksum != XXH3_64bits(r->start, size_bytes - sizeof checksum))
    balun_throw(r->arena, BALUN_INVALID, "the saved graph is damaged: its checksum is wrong");

  int64_t version = get(r, 1, INT32_MAX);
  if (version > BALUN_GRAPH_VERSION)
    balun_throw(r->arena, BALUN_UNSUPPORTED,
                "the saved graph has format %" PRId64 ", and this release of Balun reads up to %d",
                version, BALUN_GRAPH_VERSION);
}

static void get_graph(balun_graph *g, const void *bytes, size_t size_bytes) {
  BALUN_CATCH(&g->arena, );
  reader r = {.g = g, .arena = balun_arena_child(&g->arena), .start = bytes};
  check_envelope(&r, size_bytes);
  get_declarations(&r);
  for (int count = get_count(&r); count > 0; count--)
    BALUN_PUSH(r.arena, r.atoms, get_atom(&r));
  for (int count = get_count(&r); count > 0; count--)
    BALUN_PUSH(r.arena, r.nodes, get_node(&r));
  get_ports(&r);
  expect(&r, r.at == r.end, "bytes are left over");

  g->origin = NULL;
  balun_arena_release(r.arena);
}

balun_status balun_graph_deserialize(const void *bytes, size_t size_bytes, balun_graph **out,
                                     balun_error *err) {
  BALUN_TRY(balun_graph_create(out, err));
  get_graph(*out, bytes, size_bytes);
  balun_status status = balun_graph_check(*out, err);
  if (status != BALUN_OK) {
    balun_graph_destroy(*out);
    *out = NULL;
  }
  return status;
}
