#include "base/table.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct balun_table_entry {
  void *value;
  uint64_t hash;
  size_t key_bytes;
  char key[];
} entry;

static entry **probe(const balun_table *table, uint64_t hash, const void *key, size_t key_bytes) {
  for (size_t at = hash;; at++) {
    entry **place = &table->entries[at & (table->capacity - 1)];
    const entry *found = *place;
    if (!found || (found->hash == hash && found->key_bytes == key_bytes &&
                   memcmp(found->key, key, key_bytes) == 0))
      return place;
  }
}

static void enlarge(balun_arena *arena, balun_table *table) {
  balun_table larger = {.count = table->count};
  larger.capacity = table->capacity ? 4 * table->capacity : 64;
  larger.entries = BALUN_NEW(arena, entry *, larger.capacity);
  for (size_t i = 0; i < table->capacity; i++) {
    entry *old = table->entries[i];
    if (old)
      *probe(&larger, old->hash, old->key, old->key_bytes) = old;
  }
  *table = larger;
}

void **balun_table_slot(balun_arena *arena, balun_table *table, const void *key, size_t key_bytes) {
  if (2 * table->count >= table->capacity)
    enlarge(arena, table);
  uint64_t hash = XXH3_64bits(key, key_bytes);
  entry **place = probe(table, hash, key, key_bytes);
  if (!*place) {
    entry *fresh = balun_allocate(arena, sizeof *fresh + key_bytes, 1);
    fresh->hash = hash;
    fresh->key_bytes = key_bytes;
    memcpy(fresh->key, key, key_bytes);
    *place = fresh;
    table->count++;
  }
  return &(*place)->value;
}

void *balun_table_find(const balun_table *table, const void *key, size_t key_bytes) {
  if (!table->count)
    return NULL;
  const entry *found = *probe(table, XXH3_64bits(key, key_bytes), key, key_bytes);
  return found ? found->value : NULL;
}
