// For targets whose lanes are threads: joins a lane's accesses to neighbouring elements into
// aligned ones of up to 16 bytes. Every buffer starts on such a boundary.
#include <stdlib.h>

#include "base/numbers.h"
#include "kernel/passes.h"

enum { WIDEST_BYTES = 16 };

static const balun_index *without_constant(balun_kernel *k, balun_instr *access) {
  (void)k;
  return balun_index_shift(access->index, -access->index->constant);
}

static int64_t common_scale(const balun_index *x, int64_t factor) {
  for (int i = 0; i < x->n_terms; i++)
    factor = balun_gcd(factor, x->terms[i].scale);
  return factor;
}

static int by_offset(const void *a, const void *b) {
  int64_t x = (*(balun_instr *const *)a)->index->constant;
  int64_t y = (*(balun_instr *const *)b)->index->constant;
  return (x > y) - (x < y);
}

static void pack_loads(balun_kernel *k, balun_instr **loads, int count, const balun_index *start,
                       int width) {
  balun_instr model = {BALUN_LOAD,          .dtype = loads[0]->dtype,   .count = width,
                       .block = k->current, .buffer = loads[0]->buffer, .index = start};
  model.checked = balun_may_overrun(model.buffer, start, width);
  balun_instr *pack = balun_intern_value(k, &model);
  for (int i = 0; i < count; i++)
    loads[i]->replacement = balun_part(k, pack, (int)(loads[i]->index->constant - start->constant));
}

static void pack_stores(balun_kernel *k, balun_instr **stores, int width) {
  balun_instr pack = *stores[0];
  pack.n_in = (int16_t)width;
  for (int i = 0; i < width; i++) {
    pack.in[i] = stores[i]->in[0];
    stores[i]->replacement = stores[i];
  }
  balun_emit(k, &pack);
}

// The accesses are in order of address.
static void pack_run(balun_kernel *k, const balun_family *family, balun_instr **accesses, int count,
                     int width) {
  for (int first = 0, end; width > 1 && first < count; first = end) {
    int64_t start = balun_floor_div(accesses[first]->index->constant, width) * width;
    bool distinct = true;
    for (end = first + 1; end < count && accesses[end]->index->constant < start + width; end++)
      distinct = distinct && accesses[end]->index != accesses[end - 1]->index;

    // A checked pack must lie wholly inside its buffer or wholly outside.
    const balun_index *at = balun_index_shift(family->base, start), *size = family->buffer->size;
    bool safe = !balun_may_overrun(family->buffer, at, width) ||
                common_scale(size, balun_gcd(size->constant, width)) == width;
    if (family->kind == BALUN_LOAD && safe && 2 * (end - first) > width)
      pack_loads(k, accesses + first, end - first, at, width);
    else if (family->kind == BALUN_STORE && distinct && end - first == width)
      pack_stores(k, accesses + first, width);
    else
      pack_run(k, family, accesses + first, end - first, width / 2);
  }
}

static void pack_family(balun_kernel *k, const balun_family *family) {
  int count = family->members.count;
  balun_instr **sorted = balun_duplicate(k->arena, family->members.items, count * sizeof(void *));
  qsort(sorted, (size_t)count, sizeof(void *), by_offset);
  int64_t widest = WIDEST_BYTES / (int64_t)balun_dtype_size(family->buffer->dtype);
  pack_run(k, family, sorted, count, (int)common_scale(family->base, widest));
}

void balun_pack_accesses(balun_kernel *k) {
  balun_merge_families(k, without_constant, pack_family);
}

bool balun_is_word_of_pack(const balun_instr *pair) {
  const balun_instr *low = pair->in[0], *high = pair->in[1];
  return low->kind == BALUN_PART && high->kind == BALUN_PART && low->in[0] == high->in[0] &&
         low->count % 2 == 0 && high->count == low->count + 1;
}
