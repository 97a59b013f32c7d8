#include "base/arena.h"

#include <assert.h>
#include <limits.h>
#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 64 * 1024 };

typedef struct balun_chunk {
  struct balun_chunk *previous;
  max_align_t data[];
} balun_chunk;

static char *add_chunk(balun_arena *arena, size_t size_bytes) {
  balun_chunk *chunk = calloc(1, sizeof *chunk + size_bytes);
  if (!chunk)
    balun_throw(arena, BALUN_NO_MEMORY, "out of memory: could not get %zu bytes", size_bytes);
  chunk->previous = arena->chunks;
  arena->chunks = chunk;
  return (char *)chunk->data;
}

void *balun_allocate(balun_arena *arena, size_t count, size_t item_bytes) {
  size_t size_bytes;
  if (__builtin_mul_overflow(count, item_bytes, &size_bytes) || size_bytes > PTRDIFF_MAX / 2)
    balun_throw(arena, BALUN_NO_MEMORY, "out of memory: could not get %zu items", count);
  size_bytes = (size_bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  if (size_bytes > CHUNK_BYTES / 4)
    return add_chunk(arena, size_bytes);
  if (!arena->next || size_bytes > (size_t)(arena->end - arena->next)) {
    arena->next = add_chunk(arena, CHUNK_BYTES);
    arena->end = arena->next + CHUNK_BYTES;
  }
  void *memory = arena->next;
  arena->next += size_bytes;
  return memory;
}

void *balun_duplicate(balun_arena *arena, const void *data, size_t size_bytes) {
  void *copy = balun_allocate(arena, size_bytes, 1);
  return size_bytes ? memcpy(copy, data, size_bytes) : copy;
}

char *balun_format(balun_arena *arena, const char *format, ...) {
  va_list args;
  va_start(args, format);
  size_t size_bytes = (size_t)vsnprintf(NULL, 0, format, args) + 1;
  va_end(args);
  char *text = balun_allocate(arena, size_bytes, 1);
  va_start(args, format);
  vsnprintf(text, size_bytes, format, args);
  va_end(args);
  return text;
}

void *balun_grow(balun_arena *arena, void *items, int count, int *capacity, size_t item_bytes) {
  if (count < *capacity)
    return items;
  if (count > INT_MAX / 2)
    balun_throw(arena, BALUN_NO_MEMORY, "out of memory: a list has %d items", count);
  int larger = count ? 2 * count : 4;
  void *moved = balun_allocate(arena, (size_t)larger, item_bytes);
  *capacity = larger;
  return count ? memcpy(moved, items, (size_t)count * item_bytes) : moved;
}

balun_arena *balun_arena_child(balun_arena *parent) {
  balun_arena *child = BALUN_NEW(parent, balun_arena, 1);
  child->parent = parent;
  child->sibling = parent->children;
  parent->children = child;
  return child;
}

void balun_arena_release(balun_arena *arena) {
  for (balun_arena *child = arena->children; child; child = child->sibling)
    balun_arena_release(child);
  arena->children = NULL;
  while (arena->chunks) {
    balun_chunk *previous = arena->chunks->previous;
    free(arena->chunks);
    arena->chunks = previous;
  }
  arena->next = arena->end = NULL;
}

_Noreturn void balun_throw(balun_arena *arena, balun_status status, const char *format, ...) {
  while (arena->parent)
    arena = arena->parent;
  va_list args;
  va_start(args, format);
  balun_vfail(&arena->error, status, format, args);
  va_end(args);
  assert(arena->handler);
  longjmp(*arena->handler, 1);
}

void balun_catcher_begin(balun_catcher *catcher, balun_arena *arena) {
  catcher->arena = arena->handler ? NULL : arena;
  if (catcher->arena)
    arena->handler = &catcher->jump;
}

void balun_catcher_end(balun_catcher *catcher) {
  if (catcher->arena)
    catcher->arena->handler = NULL;
}
