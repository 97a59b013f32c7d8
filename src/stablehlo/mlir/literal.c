// Turns literals into numbers: single words, and `dense<...>` as a splat, as nested lists or as a
// string of hexadecimal bytes. Hosts and the bytes are both little-endian.
#include "stablehlo/mlir/parser.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "graph/scalar.h"

enum { MAX_NUMBER_BYTES = 400 }; // the largest double, written out in full, fits

typedef struct number {
  char text[MAX_NUMBER_BYTES];
  const char *at;
  const char *digits; // past the sign
  bool is_negative, is_hex;
} number;

static void scan_number(balun_parser *p, number *n) {
  size_t length = balun_parser_word_length(p);
  if (length >= sizeof n->text)
    balun_parser_expected(p, "a shorter number");
  memcpy(n->text, p->at, length);
  n->text[length] = '\0';
  n->at = p->at;
  n->is_negative = n->text[0] == '-';
  n->digits = n->text + n->is_negative;
  n->is_hex = n->digits[0] == '0' && n->digits[1] == 'x';
  if (!balun_is_digit(n->digits[0]))
    balun_parser_expected(p, "a number");
  balun_parser_advance(p, length);
}

// The bits of an integer, which as in MLIR may use either the signed or the unsigned range.
static uint64_t to_bits(balun_parser *p, const number *n, int width) {
  char *end;
  errno = 0;
  uint64_t magnitude = strtoull(n->digits, &end, n->is_hex ? 16 : 10);
  if (*end)
    balun_syntax_error(p->source, n->at, "expected an integer");
  uint64_t largest = n->is_negative ? (uint64_t)1 << (width - 1) : UINT64_MAX >> (64 - width);
  if (errno || magnitude > largest)
    balun_syntax_error(p->source, n->at, "expected a value that fits in %d bits", width);
  return n->is_negative ? -magnitude : magnitude;
}

static double to_real(balun_parser *p, const number *n) {
  // The host program's locale may have a decimal comma.
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain)
    balun_throw(p->arena, BALUN_NO_MEMORY, "out of memory");
  char *end;
  double value = strtod_l(n->text, &end, plain);
  freelocale(plain);
  if (*end)
    balun_syntax_error(p->source, n->at, "expected a number");
  return value;
}

// A float in hexadecimal is its bit pattern.
static void parse_real_element(balun_parser *p, balun_dtype dtype, char *out) {
  if (dtype == BALUN_BOOL && balun_is_letter(balun_parser_peek(p, 0))) {
    *out = (char)balun_parser_accept(p, "true");
    if (!*out && !balun_parser_accept(p, "false"))
      balun_parser_expected(p, "'true' or 'false'");
    return;
  }

  number n;
  scan_number(p, &n);
  size_t size_bytes = balun_dtype_size(dtype);
  if (dtype == BALUN_BOOL) {
    *out = (char)(to_bits(p, &n, 1) != 0);
  } else if (balun_dtype_is(dtype, BALUN_FLOATS) && !n.is_hex) {
    balun_element_store(dtype, out, 0, balun_element_of(dtype, to_real(p, &n)));
  } else {
    if (n.is_negative && !balun_dtype_is(dtype, BALUN_SIGNED))
      balun_syntax_error(p->source, n.at, "expected no sign");
    uint64_t bits = to_bits(p, &n, 8 * (int)size_bytes);
    memcpy(out, &bits, size_bytes);
  }
}

static bool is_narrow_float(const balun_mlir_type *type) {
  return type->narrow && type->narrow->kind != BALUN_NARROW_INTEGER;
}

static void parse_element(balun_parser *p, const balun_mlir_type *type, char *out) {
  balun_dtype dtype = type->dtype;
  if (is_narrow_float(type) && balun_parser_peek(p, 1) == 'x') {
    uint8_t code;
    parse_real_element(p, BALUN_U8, (char *)&code);
    memcpy(out, &(float){balun_narrow_value(type->narrow, code)}, sizeof(float));
    return;
  }
  if (!balun_dtype_is(dtype, BALUN_COMPLEXES)) {
    parse_real_element(p, dtype, out);
    return;
  }
  balun_dtype part = balun_dtype_real(dtype);
  balun_parser_expect(p, "(");
  parse_real_element(p, part, out);
  balun_parser_expect(p, ",");
  parse_real_element(p, part, out + balun_dtype_size(part));
  balun_parser_expect(p, ")");
}

// Returns the end of what it wrote.
static char *parse_lists(balun_parser *p, const balun_mlir_type *type, int axis, char *out) {
  if (axis == type->shape.rank) {
    parse_element(p, type, out);
    return out + balun_dtype_size(type->dtype);
  }

  const char *opener = p->at;
  int64_t extent = type->shape.dims[axis], count = 0;
  balun_parser_expect(p, "[");
  while (balun_parser_more(p, count > 0, "]") && ++count <= extent)
    out = parse_lists(p, type, axis + 1, out);
  if (count != extent)
    balun_syntax_error(p->source, opener, "expected %" PRId64 " items in this list", extent);
  return out;
}

static inline uint8_t is_hex_digit(uint8_t c) {
  return ((uint8_t)(c - '0') < 10) | ((uint8_t)((c | 32) - 'a') < 6);
}

static inline uint8_t hex_value(uint8_t c) {
  return (uint8_t)((c & 15) + 9 * (c >> 6));
}

// Has no branch in its loop, so that compilers vectorize it. Returns whether all were digits.
static bool decode_hex(const uint8_t *restrict digits, size_t size_bytes, uint8_t *restrict out) {
  uint8_t valid = 1;
  for (size_t i = 0; i < size_bytes; i++) {
    uint8_t high = digits[2 * i], low = digits[2 * i + 1];
    valid &= is_hex_digit(high) & is_hex_digit(low);
    out[i] = (uint8_t)(hex_value(high) << 4 | hex_value(low));
  }
  return valid;
}

static uint8_t *parse_hex(balun_parser *p, balun_arena *arena, size_t *size_bytes) {
  if (!balun_parser_sees(p, "\"0x"))
    balun_parser_expected(p, "a string that starts with 0x");
  const char *digits = p->at + 3;
  const char *quote = memchr(digits, '"', (size_t)(p->end - digits)); // the parser saw one
  *size_bytes = (size_t)(quote - digits) / 2;

  uint8_t *bytes = balun_allocate(arena, *size_bytes, 1);
  if (!decode_hex((const uint8_t *)digits, *size_bytes, bytes) || (quote - digits) % 2) {
    while (is_hex_digit((uint8_t)*digits))
      digits++;
    balun_syntax_error(p->source, digits, "expected a hexadecimal digit");
  }
  balun_parser_advance(p, (size_t)(quote - p->at) + 1);
  return bytes;
}

static const void *parse_bytes(balun_parser *p, const balun_mlir_type *type, balun_arena *arena,
                               bool *is_splat) {
  const char *at = p->at;
  size_t size_bytes, element_bytes = type->narrow ? 1 : balun_dtype_size(type->dtype);
  size_t elements = (size_t)balun_shape_elements(&type->shape);
  uint8_t *bytes = parse_hex(p, arena, &size_bytes);

  // Releases of MLIR differ in whether a boolean takes a bit or a byte.
  if (type->dtype == BALUN_BOOL && size_bytes == (elements + 7) / 8) {
    uint8_t *flags = balun_allocate(arena, elements, 1);
    for (size_t i = 0; i < elements; i++)
      flags[i] = bytes[i / 8] >> i % 8 & 1;
    return flags;
  }

  *is_splat = size_bytes == element_bytes;
  if (!*is_splat && size_bytes != elements * element_bytes)
    balun_syntax_error(p->source, at, "expected %zu bytes, but the string holds %zu",
                       elements * element_bytes, size_bytes);
  for (size_t i = 0; type->dtype == BALUN_BOOL && i < size_bytes; i++)
    bytes[i] = bytes[i] != 0;
  if (!is_narrow_float(type))
    return bytes;

  float table[256], *values = BALUN_NEW(arena, float, size_bytes);
  for (unsigned code = 0; code < 256; code++)
    table[code] = balun_narrow_value(type->narrow, code);
  for (size_t i = 0; i < size_bytes; i++)
    values[i] = table[bytes[i]];
  return values;
}

const void *balun_mlir_dense(balun_mlir_source *source, const balun_mlir_attribute *dense,
                             balun_arena *arena, bool *is_splat) {
  const balun_mlir_type *type = dense->type;
  size_t element_bytes = balun_dtype_size(type->dtype);
  int64_t elements = balun_shape_elements(&type->shape);
  balun_parser p = balun_parser_at(source, dense->at + 1);
  const void *data;
  *is_splat = false;

  if (balun_parser_sees(&p, "\"")) {
    data = parse_bytes(&p, type, arena, is_splat);
  } else if (balun_parser_sees(&p, "[")) {
    if (elements > p.end - p.at)
      balun_syntax_error(source, p.at, "expected %" PRId64 " elements in this list", elements);
    char *out = balun_allocate(arena, (size_t)elements, element_bytes);
    parse_lists(&p, type, 0, out);
    data = out;
  } else {
    char *out = balun_allocate(arena, 1, element_bytes);
    if (elements || !balun_parser_sees(&p, ">"))
      parse_element(&p, type, out);
    *is_splat = true;
    data = out;
  }
  balun_parser_expect(&p, ">");
  return data;
}

int64_t balun_mlir_integer(balun_mlir_source *source, const balun_mlir_attribute *word) {
  balun_parser p = balun_parser_at(source, word->at);
  if (balun_parser_sees(&p, "true") || balun_parser_sees(&p, "false"))
    return balun_parser_sees(&p, "true");
  number n;
  scan_number(&p, &n);
  return (int64_t)to_bits(&p, &n, 64);
}

double balun_mlir_real(balun_mlir_source *source, const balun_mlir_attribute *word) {
  balun_parser p = balun_parser_at(source, word->at);
  number n;
  scan_number(&p, &n);
  return to_real(&p, &n);
}
