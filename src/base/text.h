// Text or bytes that grow in an arena.
#ifndef BALUN_BASE_TEXT_H
#define BALUN_BASE_TEXT_H

#include "base/arena.h"

// Start with {.arena = arena}. Once anything is appended, `data` ends in a zero byte.
typedef struct balun_text {
  balun_arena *arena;
  char *data;
  size_t length, capacity;
} balun_text;

void balun_append(balun_text *text, const void *bytes, size_t size_bytes);
void balun_print(balun_text *text, const char *format, ...) BALUN_PRINTF(2);

#endif
