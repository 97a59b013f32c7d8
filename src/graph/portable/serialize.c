// Writes a graph in the layout of format.h.
//
// A first pass finds the nodes, atoms, tables, loops and origins that the ports need, and numbers
// them in their order of creation, so nothing that was built and then dropped shows in the bytes.
#include "graph/portable/serialize.h"

#include <string.h>

#include "graph/portable/format.h"

typedef struct writer {
  const balun_graph *g;
  balun_text *bytes;
  balun_arena *arena;

  // What is written, by id or order of creation, and the number that each gets.
  bool *live_nodes, *live_loops;
  const balun_atom **live_atoms;
  int *node_numbers, *loop_numbers, *atom_numbers;
  int n_nodes, n_loops, n_atoms;

  BALUN_LIST(const char *) origins;
  BALUN_LIST(const balun_index_table *) tables;
  balun_table origin_numbers, table_numbers;
} writer;

// ---- What is needed

// A key's number, which is `next` if the key is new.
static int number_of(writer *w, balun_table *numbers, const void *key, size_t key_bytes, int next) {
  void **slot = balun_table_slot(w->arena, numbers, key, key_bytes);
  if (!*slot)
    *slot = balun_duplicate(w->arena, &next, sizeof next);
  return *(int *)*slot;
}

static int origin_number(writer *w, const char *origin) {
  if (!origin)
    return -1;
  int number = number_of(w, &w->origin_numbers, origin, strlen(origin) + 1, w->origins.count);
  if (number == w->origins.count)
    BALUN_PUSH(w->arena, w->origins, origin);
  return number;
}

static int table_number(writer *w, const balun_index_table *table) {
  int number = number_of(w, &w->table_numbers, &table, sizeof table, w->tables.count);
  if (number == w->tables.count)
    BALUN_PUSH(w->arena, w->tables, table);
  return number;
}

static void need_index(writer *w, const balun_index *x) {
  for (int i = 0; x && i < x->n_terms; i++) {
    const balun_atom *atom = x->terms[i].atom;
    if (w->live_atoms[atom->order])
      continue;
    w->live_atoms[atom->order] = atom;
    need_index(w, atom->a);
    need_index(w, atom->b);
    if (atom->table)
      table_number(w, atom->table);
  }
}

static void need_port(writer *w, const balun_graph_port *port) {
  w->live_nodes[port->tensor.node->id] = true;
  for (int k = 0; k < port->tensor.node->shape.rank; k++)
    need_index(w, port->tensor.lengths[k]);
}

static void need_node(writer *w, const balun_node *x) {
  w->node_numbers[x->id] = w->n_nodes++;
  origin_number(w, x->origin);
  for (int i = 0; i < x->n_map; i++)
    need_index(w, x->map[i]);
  if (x->op == BALUN_OP_LOOP)
    w->live_loops[x->attr.loop - BALUN_FIRST_LOOP] = true;
}

static void number_everything(writer *w) {
  const balun_graph *g = w->g;
  w->live_nodes = balun_live_nodes(g, w->arena);
  w->live_loops = BALUN_NEW(w->arena, bool, g->loop_parents.count);
  w->live_atoms = BALUN_NEW(w->arena, const balun_atom *, g->pool.n_atoms);
  w->node_numbers = BALUN_NEW(w->arena, int, g->nodes.count);
  w->loop_numbers = BALUN_NEW(w->arena, int, g->loop_parents.count);
  w->atom_numbers = BALUN_NEW(w->arena, int, g->pool.n_atoms);

  BALUN_EACH (port, g->inputs)
    need_port(w, port);
  BALUN_EACH (port, g->outputs)
    need_port(w, port);
  for (int id = 0; id < g->nodes.count; id++)
    if (w->live_nodes[id])
      need_node(w, g->nodes.items[id]);

  for (int k = 0; k < g->loop_parents.count; k++)
    if (w->live_loops[k])
      w->loop_numbers[k] = w->n_loops++;
  for (int order = 0; order < g->pool.n_atoms; order++)
    if (w->live_atoms[order])
      w->atom_numbers[order] = w->n_atoms++;
}

static int symbol_number(const writer *w, int symbol) {
  if (symbol < BALUN_FIRST_LOOP)
    return symbol;
  return BALUN_FIRST_LOOP + w->loop_numbers[symbol - BALUN_FIRST_LOOP];
}

// ---- Writing

static void put(writer *w, int64_t number) {
  uint64_t rest = (uint64_t)number << 1 ^ (uint64_t)(number >> 63);
  uint8_t digits[10];
  size_t count = 0;
  for (; rest >= 128; rest >>= 7)
    digits[count++] = (uint8_t)(rest | 128);
  digits[count++] = (uint8_t)rest;
  balun_append(w->bytes, digits, count);
}

static void put_string(writer *w, const char *text) {
  put(w, (int64_t)strlen(text));
  balun_append(w->bytes, text, strlen(text));
}

static void put_names(writer *w, int count, const char *(*name_of)(int)) {
  put(w, count);
  for (int k = 0; k < count; k++)
    put_string(w, name_of(k));
}

static void put_index(writer *w, const balun_index *x) {
  put(w, x->constant);
  put(w, x->n_terms);
  for (int i = 0; i < x->n_terms; i++) {
    put(w, x->terms[i].scale);
    put(w, w->atom_numbers[x->terms[i].atom->order]);
  }
}

static void put_atom(writer *w, const balun_atom *atom) {
  put(w, atom->kind);
  if (!atom->a) {
    put(w, atom->kind == BALUN_ATOM_SYMBOL ? symbol_number(w, atom->id) : atom->id);
    put(w, atom->low);
    put(w, atom->high);
    return;
  }
  put_index(w, atom->a);
  if (atom->b)
    put_index(w, atom->b);
  if (atom->divisor)
    put(w, atom->divisor);
  if (atom->table)
    put(w, table_number(w, atom->table));
}

static void put_node(writer *w, const balun_node *x) {
  put(w, x->op);
  put(w, x->dtype);
  put(w, x->shape.rank);
  for (int k = 0; k < x->shape.rank; k++)
    put(w, x->shape.dims[k]);
  put(w, x->attr.number);
  put(w, x->attr.variant);
  put(w, symbol_number(w, x->attr.loop));
  put(w, x->attr.steps);
  put(w, origin_number(w, x->origin) + 1);

  put(w, x->n_in);
  for (int i = 0; i < x->n_in; i++)
    put(w, w->node_numbers[x->in[i]->id]);
  put(w, x->n_map);
  for (int i = 0; i < x->n_map; i++)
    put_index(w, x->map[i]);
  if (x->op == BALUN_OP_CONSTANT)
    balun_append(w->bytes, x->data, (size_t)balun_node_elements(x) * balun_dtype_size(x->dtype));
}

static void put_ports(writer *w, int count, const balun_graph_port *ports) {
  put(w, count);
  for (int j = 0; j < count; j++) {
    const balun_tensor *x = &ports[j].tensor;
    put_string(w, ports[j].name);
    put(w, w->node_numbers[x->node->id]);
    for (int k = 0; k < x->node->shape.rank; k++) {
      put(w, x->lengths[k] != NULL);
      if (x->lengths[k])
        put_index(w, x->lengths[k]);
    }
  }
}

static void put_declarations(writer *w) {
  const balun_graph *g = w->g;
  put_names(w, BALUN_OP_COUNT, balun_name_of_op);
  put_names(w, BALUN_DTYPE_COUNT, balun_name_of_dtype);
  put_names(w, BALUN_ATOM_KIND_COUNT, balun_name_of_atom);

  put(w, g->sizes.count);
  BALUN_EACH (size, g->sizes) {
    put_string(w, size->name);
    put(w, size->bound);
  }
  put(w, w->n_loops);
  for (int k = 0; k < g->loop_parents.count; k++)
    if (w->live_loops[k])
      put(w, symbol_number(w, g->loop_parents.items[k]));
  put(w, w->origins.count);
  BALUN_EACH (origin, w->origins)
    put_string(w, *origin);
  put(w, w->tables.count);
  BALUN_EACH (table, w->tables) {
    put(w, (*table)->count);
    balun_append(w->bytes, (*table)->values, (size_t)(*table)->count * sizeof(int32_t));
  }
}

void balun_graph_serialize(const balun_graph *g, balun_text *bytes) {
  writer w = {.g = g, .bytes = bytes, .arena = balun_arena_child(bytes->arena)};
  number_everything(&w);

  size_t start = bytes->length;
  balun_append(bytes, BALUN_GRAPH_MAGIC, BALUN_GRAPH_MAGIC_BYTES);
  put(&w, BALUN_GRAPH_VERSION);
  put_declarations(&w);

  put(&w, w.n_atoms);
  for (int order = 0; order < g->pool.n_atoms; order++)
    if (w.live_atoms[order])
      put_atom(&w, w.live_atoms[order]);
  put(&w, w.n_nodes);
  for (int id = 0; id < g->nodes.count; id++)
    if (w.live_nodes[id])
      put_node(&w, g->nodes.items[id]);
  put_ports(&w, g->inputs.count, g->inputs.items);
  put_ports(&w, g->outputs.count, g->outputs.items);

  uint64_t checksum = XXH3_64bits(bytes->data + start, bytes->length - start);
  balun_append(bytes, &checksum, sizeof checksum);
  balun_arena_release(w.arena);
}
