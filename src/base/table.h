// A hash table from byte strings to pointers, in an arena.
#ifndef BALUN_BASE_TABLE_H
#define BALUN_BASE_TABLE_H

#include "base/arena.h"

// Zero is an empty table.
typedef struct balun_table {
  struct balun_table_entry **entries;
  size_t count, capacity;
} balun_table;

// Returns where the key's value is kept, which is NULL for a new key and never moves. The key is
// copied and compared byte by byte, so it must have no padding.
void **balun_table_slot(balun_arena *arena, balun_table *table, const void *key, size_t key_bytes);

// Returns the key's value, or NULL.
void *balun_table_find(const balun_table *table, const void *key, size_t key_bytes);

#endif
