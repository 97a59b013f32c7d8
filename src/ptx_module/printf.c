// The host's half of printf: from a record that prelude/printf.inc wrote to its text. The C library
// does each conversion, from a specification that is rebuilt here out of harmless parts.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "ptx_module/module.h"

enum { MAX_WIDTH = 1 << 16 };

typedef struct record {
  const char *format, *next, *end;
} record;

static uint64_t take_number(record *r) {
  uint64_t x = 0;
  if (r->end - r->next >= (ptrdiff_t)sizeof x) {
    memcpy(&x, r->next, sizeof x);
    r->next += sizeof x;
  }
  return x;
}

static const char *take_string(record *r) {
  const char *string = r->next, *end = memchr(string, 0, (size_t)(r->end - string));
  r->next = end ? end + 1 : r->end;
  return end ? string : "";
}

static int take_width(record *r) {
  long width = 0;
  if (*r->format == '*') {
    r->format++;
    width = (int32_t)take_number(r);
  } else if (*r->format >= '0' && *r->format <= '9') {
    width = strtol(r->format, (char **)&r->format, 10);
  }
  return (int)balun_max(balun_min(width, MAX_WIDTH), -MAX_WIDTH);
}

// After the percent sign.
static void convert(record *r, FILE *out) {
  const char *flags = r->format;
  int n_flags = (int)strspn(flags, "-+ #0");
  r->format += n_flags;
  int width = take_width(r), precision = -1;
  if (*r->format == '.') {
    r->format++;
    precision = take_width(r);
  }

  size_t n_lengths = strspn(r->format, "hlLzjt"), n_short = strspn(r->format, "h");
  char letter = r->format[n_lengths], spec[32];
  r->format += n_lengths + (letter != 0);
  if (!letter || !strchr("diouxXcspaAeEfFgG", letter)) {
    fprintf(out, "%s%.*s", letter == '%' ? "" : "%", (int)(r->format - flags), flags);
    return;
  }

  bool is_integer = strchr("diouxX", letter), is_long = is_integer && n_lengths > n_short;
  const char *length = !is_integer ? "" : is_long ? "ll" : n_short > 1 ? "hh" : n_short ? "h" : "";
  snprintf(spec, sizeof spec, "%%%.*s*.*%s%c", (int)balun_min(n_flags, 8), flags, length, letter);
  if (letter == 's') {
    fprintf(out, spec, width, precision, take_string(r));
    return;
  }

  union {
    uint64_t bits;
    double real;
    void *pointer;
  } x = {take_number(r)};
  if (is_long)
    fprintf(out, spec, width, precision, (long long)x.bits);
  else if (is_integer || letter == 'c')
    fprintf(out, spec, width, precision, (int)x.bits);
  else if (letter == 'p')
    fprintf(out, spec, width, precision, x.pointer);
  else
    fprintf(out, spec, width, precision, x.real);
}

bool balun_ptx_format_record(const char *bytes, size_t size_bytes,
                             balun_ptx_output_handler *handler, void *user) {
  char *text;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  if (!out)
    return false;

  record r = {.next = bytes, .end = bytes + size_bytes};
  r.format = take_string(&r);
  for (char c; (c = *r.format++);) {
    if (c == '%')
      convert(&r, out);
    else
      fputc(c, out);
  }

  bool is_whole = fclose(out) == 0;
  if (is_whole)
    handler(text, length, user);
  free(text);
  return is_whole;
}
