#include "base/text.h"

#include <stdio.h>
#include <string.h>

static void reserve(balun_text *text, size_t more_bytes) {
  if (text->length + more_bytes < text->capacity)
    return;
  size_t capacity = 2 * text->length + more_bytes + 256;
  char *data = balun_allocate(text->arena, capacity, 1);
  if (text->length)
    memcpy(data, text->data, text->length);
  text->data = data;
  text->capacity = capacity;
}

void balun_append(balun_text *text, const void *bytes, size_t size_bytes) {
  reserve(text, size_bytes);
  if (size_bytes)
    memcpy(text->data + text->length, bytes, size_bytes);
  text->length += size_bytes;
  text->data[text->length] = '\0';
}

void balun_print(balun_text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  size_t length = (size_t)vsnprintf(NULL, 0, format, args);
  va_end(args);
  reserve(text, length);
  va_start(args, format);
  vsnprintf(text->data + text->length, length + 1, format, args);
  va_end(args);
  text->length += length;
}
