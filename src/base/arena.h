// Memory that is freed all at once, and the way out of work that uses it.
//
// Since an arena owns everything that a compilation makes, the compiler needs no clean-up on its
// error paths: a fault, running out of memory included, jumps straight back to the entry point.
#ifndef BALUN_BASE_ARENA_H
#define BALUN_BASE_ARENA_H

#include <setjmp.h>
#include <stddef.h>

#include "base/error.h"

// Zero is an empty arena.
typedef struct balun_arena {
  struct balun_chunk *chunks;
  char *next, *end;
  struct balun_arena *parent; // if set, faults go to it and this arena is released with it
  struct balun_arena *children, *sibling;
  jmp_buf *handler;
  balun_error error; // the fault that was thrown
} balun_arena;

// Returns zeroed memory for `count` items, aligned for any type, or throws.
void *balun_allocate(balun_arena *arena, size_t count, size_t item_bytes);
void *balun_duplicate(balun_arena *arena, const void *data, size_t size_bytes);
char *balun_format(balun_arena *arena, const char *format, ...) BALUN_PRINTF(2);
#define BALUN_NEW(arena, type, count) ((type *)balun_allocate(arena, count, sizeof(type)))

// An arena for short-lived work, which may be released many times before its parent is.
balun_arena *balun_arena_child(balun_arena *parent);
// Frees all memory. The arena can be used again.
void balun_arena_release(balun_arena *arena);

// Records a fault in the arena and returns from the outermost function that said BALUN_CATCH.
_Noreturn void balun_throw(balun_arena *arena, balun_status status, const char *format, ...)
    BALUN_PRINTF(3);

// Reports the fault that was thrown in an arena.
static inline balun_status balun_pass_on(const balun_arena *arena, balun_error *err) {
  return balun_fail(err, arena->error.status, "%s", arena->error.message);
}

typedef struct balun_catcher {
  balun_arena *arena; // NULL if an outer function already catches
  jmp_buf jump;
} balun_catcher;

void balun_catcher_begin(balun_catcher *catcher, balun_arena *arena);
void balun_catcher_end(balun_catcher *catcher);

// Makes the enclosing function return `on_fault` if anything is thrown before it ends.
#define BALUN_CATCH(arena, on_fault)                                  \
  balun_catcher catcher_ __attribute__((cleanup(balun_catcher_end))); \
  balun_catcher_begin(&catcher_, arena);                              \
  if (setjmp(catcher_.jump))                                          \
  return on_fault

// A growing array in an arena. Zero is an empty one. Pushing may move the items.
#define BALUN_LIST(type) \
  struct {               \
    type *items;         \
    int count, capacity; \
  }

void *balun_grow(balun_arena *arena, void *items, int count, int *capacity, size_t item_bytes);

#define BALUN_PUSH(arena, list, ...)                                                              \
  do {                                                                                            \
    __typeof__(*(list).items) item_ = __VA_ARGS__;                                                \
    (list).items = balun_grow(arena, (list).items, (list).count, &(list).capacity, sizeof item_); \
    (list).items[(list).count++] = item_;                                                         \
  } while (0)

// Loops with `item` pointing at each item.
#define BALUN_EACH(item, list) \
  for (__auto_type item = (list).items; item && item != (list).items + (list).count; item++)

#endif
