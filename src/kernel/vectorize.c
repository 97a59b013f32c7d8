// For targets whose lanes are a SIMD vector: turns the lanes' accesses into contiguous ones.
//
// Where an index is a uniform base plus a pattern of the lane alone, all accesses with that base
// are served together by contiguous vectors and a network of permutations. That one rule covers
// complex numbers, strides, interleaving and transposition. Where the pattern is known only to stay
// within a vector or two, lanes are picked at run time. The rest remain gathers and scatters.
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "kernel/passes.h"

static const uint64_t lane_bit = 1 << BALUN_LANE_VARIABLE;

static bool depends_on_lane_alone(const balun_atom *atom) {
  return atom->variables == lane_bit && atom->last_symbol < 0;
}

// The terms of an index that are neither constant nor of the lane alone.
static const balun_index *base_of(balun_kernel *k, const balun_index *index) {
  const balun_index *base = balun_index_constant(k->pool, 0);
  for (int i = 0; i < index->n_terms; i++)
    if (!depends_on_lane_alone(index->terms[i].atom))
      base = balun_index_add_scaled(base, balun_index_of_atom(k->pool, index->terms[i].atom),
                                    index->terms[i].scale);
  return base;
}

static int64_t at_lane(const balun_index *pattern, int64_t lane) {
  return balun_index_evaluate(pattern, &lane, NULL);
}

static balun_instr *load_vector(balun_kernel *k, const balun_buffer *buffer,
                                const balun_index *start) {
  balun_instr load = {BALUN_LOAD,       .dtype = buffer->dtype, .block = k->current,
                      .buffer = buffer, .index = start,         .contiguous = true};
  load.checked = balun_may_overrun(buffer, start, k->lanes);
  return balun_intern_value(k, &load);
}

static void load_from_window(balun_kernel *k, balun_instr *load) {
  balun_span span = balun_index_span(load->index, lane_bit);
  if (span.extent > 2 * (int64_t)k->lanes || balun_index_varies(k, span.start))
    return;
  balun_instr *low = load_vector(k, load->buffer, span.start), *high = low;
  if (span.extent > k->lanes)
    high = load_vector(k, load->buffer, balun_index_shift(span.start, k->lanes));
  balun_instr *lanes = balun_position(k, BALUN_I32, balun_index_sub(load->index, span.start));
  load->replacement = balun_intern_value(
      k, &(balun_instr){BALUN_PICK, .dtype = load->dtype, .n_in = 3, .in = {low, high, lanes}});
}

static const balun_index *family_base(balun_kernel *k, balun_instr *access) {
  bool load = access->kind == BALUN_LOAD;
  if (load && !balun_index_varies(k, access->index))
    return NULL;
  const balun_index *base = base_of(k, access->index);
  if (!balun_index_varies(k, base))
    return base;
  if (load)
    load_from_window(k, access);
  return NULL;
}

// One lane of one member of a family.
typedef struct {
  int64_t offset;
  int member, lane;
} element;

typedef BALUN_LIST(element) element_list;

static int by_offset(const void *a, const void *b) {
  const element *x = a, *y = b;
  if (x->offset != y->offset)
    return x->offset < y->offset ? -1 : 1;
  return x->member != y->member ? x->member - y->member : x->lane - y->lane;
}

static balun_route *new_routes(balun_kernel *k, int count) {
  balun_route *routes = BALUN_NEW(k->arena, balun_route, count);
  for (int i = 0; i < count; i++)
    memset(routes[i].from, -1, sizeof routes[i].from);
  return routes;
}

static void load_family(balun_kernel *k, const balun_family *family) {
  element_list scattered = {0};
  balun_instrs routed = {0};
  BALUN_EACH (load, family->members) {
    const balun_index *pattern = balun_index_sub((*load)->index, family->base);
    int64_t first = at_lane(pattern, 0);
    if (balun_index_shift(pattern, -first) == k->lane) {
      (*load)->replacement = load_vector(k, family->buffer, balun_index_shift(family->base, first));
      continue;
    }
    for (int lane = 0; lane < k->lanes; lane++)
      BALUN_PUSH(k->arena, scattered, (element){at_lane(pattern, lane), routed.count, lane});
    BALUN_PUSH(k->arena, routed, *load);
  }
  if (!routed.count)
    return;

  qsort(scattered.items, (size_t)scattered.count, sizeof(element), by_offset);
  balun_route *routes = new_routes(k, routed.count);
  balun_instrs vectors = {0};
  int64_t start = 0;
  BALUN_EACH (e, scattered) {
    if (!vectors.count || e->offset >= start + k->lanes) {
      start = e->offset;
      BALUN_PUSH(k->arena, vectors,
                 load_vector(k, family->buffer, balun_index_shift(family->base, start)));
    }
    routes[e->member].from[e->lane] = (vectors.count - 1) * k->lanes + (int)(e->offset - start);
  }
  balun_build_routes(k, vectors.items, routed.count, routes);
  for (int i = 0; i < routed.count; i++)
    routed.items[i]->replacement = routes[i].value;
}

// A guard is the product of a part that is known for each lane now, and a part that is not.
static void split_guard(const balun_index *guard, const balun_index **known,
                        const balun_index **rest) {
  const balun_atom *atom = guard->n_terms == 1 && !guard->constant ? guard->terms[0].atom : NULL;
  if (guard->variables == lane_bit && guard->last_symbol < 0) {
    *known = *known ? balun_index_mul(*known, guard) : guard;
  } else if (atom && atom->kind == BALUN_ATOM_PRODUCT) {
    split_guard(atom->a, known, rest);
    split_guard(atom->b, known, rest);
  } else {
    *rest = *rest ? balun_index_mul(*rest, guard) : guard;
  }
}

static void store_vector(balun_kernel *k, const balun_family *family, int64_t start,
                         const balun_route *route, const balun_index *guard) {
  balun_instr store = {BALUN_STORE,
                       .dtype = family->buffer->dtype,
                       .buffer = family->buffer,
                       .contiguous = true,
                       .n_in = 1,
                       .in = {route->value}};
  store.index = balun_index_shift(family->base, start);
  balun_route enabled = *route;
  for (int lane = 0; lane < k->lanes; lane++) {
    store.skipped |= (uint16_t)((route->from[lane] < 0) << lane);
    enabled.from[lane] = route->from[lane] < 0 ? -1 : route->from[lane] % k->lanes;
  }
  if (guard && balun_index_varies(k, guard)) {
    balun_instr *condition = balun_position(k, BALUN_BOOL, guard);
    balun_build_routes(k, &condition, 1, &enabled);
    store.in[store.n_in++] = enabled.value;
  } else {
    store.guard = guard;
  }
  balun_emit(k, &store);
}

static void store_family(balun_kernel *k, const balun_family *family) {
  const balun_index *known = NULL, *guard = NULL;
  if (family->guard)
    split_guard(family->guard, &known, &guard);

  element_list written = {0};
  balun_instrs values = {0};
  BALUN_EACH (store, family->members) {
    const balun_index *pattern = balun_index_sub((*store)->index, family->base);
    for (int lane = 0; lane < k->lanes; lane++)
      if (!known || at_lane(known, lane))
        BALUN_PUSH(k->arena, written, (element){at_lane(pattern, lane), values.count, lane});
    BALUN_PUSH(k->arena, values, (*store)->in[0]);
    (*store)->replacement = *store;
  }
  if (!written.count)
    return;

  qsort(written.items, (size_t)written.count, sizeof(element), by_offset);
  BALUN_LIST(int64_t) starts = {0};
  BALUN_LIST(balun_route) routes = {0};
  BALUN_EACH (e, written) {
    if (!starts.count || e->offset >= starts.items[starts.count - 1] + k->lanes) {
      BALUN_PUSH(k->arena, starts, e->offset);
      BALUN_PUSH(k->arena, routes, *new_routes(k, 1));
    }
    int last = routes.count - 1;
    routes.items[last].from[e->offset - starts.items[last]] = e->member * k->lanes + e->lane;
  }
  balun_build_routes(k, values.items, routes.count, routes.items);
  for (int i = 0; i < routes.count; i++)
    store_vector(k, family, starts.items[i], &routes.items[i], guard);
}

static void vectorize_family(balun_kernel *k, const balun_family *family) {
  if (family->kind == BALUN_LOAD)
    load_family(k, family);
  else
    store_family(k, family);
}

void balun_vectorize_accesses(balun_kernel *k) {
  balun_merge_families(k, family_base, vectorize_family);
}
