// NumPy's .npy format, versions 1 to 3: a magic string, a Python dict literal that gives the type,
// order and shape, and the elements. Reading undoes a foreign byte order and Fortran order.
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "files/files.h"

#define MAGIC "\x93NUMPY"
#define MAGIC_BYTES 6
#define NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>')

// NumPy has no code for bfloat16, and saves that of ml_dtypes as two opaque bytes.
static const char *const type_codes[BALUN_DTYPE_COUNT] = {
    [BALUN_BOOL] = "b1", [BALUN_I8] = "i1",  [BALUN_I16] = "i2",   [BALUN_I32] = "i4",
    [BALUN_I64] = "i8",  [BALUN_U8] = "u1",  [BALUN_U16] = "u2",   [BALUN_U32] = "u4",
    [BALUN_U64] = "u8",  [BALUN_F16] = "f2", [BALUN_BF16] = "V2",  [BALUN_F32] = "f4",
    [BALUN_F64] = "f8",  [BALUN_C64] = "c8", [BALUN_C128] = "c16",
};

typedef struct layout {
  bool swapped, fortran;
} layout;

static const char *skip_spaces(const char *at) {
  while (isspace((unsigned char)*at))
    at++;
  return at;
}

// Where the value of `key` starts, or an empty string.
static const char *find_value(const char *header, const char *key) {
  const char *at = strstr(header, key);
  at = at ? strchr(at, ':') : NULL;
  return at ? skip_spaces(at + 1) : "";
}

static bool parse_type(const char *at, balun_dtype *dtype, layout *order) {
  if (*at != '\'' && *at != '"')
    return false;

  char quote = *at++;
  if (*at && strchr("<>|=", *at)) {
    order->swapped = (*at == '<' || *at == '>') && *at != NATIVE_ORDER;
    at++;
  }
  for (*dtype = 0; *dtype < BALUN_DTYPE_COUNT; (*dtype)++) {
    size_t length = strlen(type_codes[*dtype]);
    if (strncmp(at, type_codes[*dtype], length) == 0 && at[length] == quote)
      return true;
  }
  return false;
}

static bool parse_shape(const char *at, balun_shape *shape) {
  if (*at != '(')
    return false;

  for (at = skip_spaces(at + 1); *at != ')'; at = skip_spaces(at + (*at == ','))) {
    if (!isdigit((unsigned char)*at) || shape->rank == BALUN_MAX_RANK)
      return false;
    char *end;
    shape->dims[shape->rank++] = strtoll(at, &end, 10);
    at = skip_spaces(end + (*end == 'L')); // as Python 2 wrote them
  }
  return true;
}

static balun_status parse_header(const char *path, const char *header, balun_host_array *out,
                                 layout *order, balun_error *err) {
  const char *type = find_value(header, "descr"), *fortran = find_value(header, "fortran_order");
  order->fortran = strncmp(fortran, "True", 4) == 0;
  if (!*type || (!order->fortran && strncmp(fortran, "False", 5) != 0))
    return balun_cli_fail(err, BALUN_INVALID, "%s: the .npy header is damaged", path);
  if (!parse_type(type, &out->dtype, order))
    return balun_cli_fail(
        err, BALUN_UNSUPPORTED,
        "%s: holds objects, text, records or another type that is no plain number", path);
  if (!parse_shape(find_value(header, "shape"), &out->shape))
    return balun_cli_fail(err, BALUN_INVALID, "%s: the .npy shape is damaged or has over %d axes",
                          path, BALUN_MAX_RANK);
  return BALUN_OK;
}

// Counts an empty axis as 1, so that no product of lengths can overflow later.
static bool size_overflows(const balun_host_array *array) {
  int64_t size_bytes = (int64_t)balun_dtype_size(array->dtype);
  for (int k = 0; k < array->shape.rank; k++)
    if (array->shape.dims[k] &&
        __builtin_mul_overflow(size_bytes, array->shape.dims[k], &size_bytes))
      return true;
  return false;
}

static void copy_from_fortran_order(const char *from, balun_host_array *array) {
  const balun_shape *shape = &array->shape;
  size_t element_bytes = balun_dtype_size(array->dtype);
  int64_t count = balun_shape_elements(shape);
  for (int64_t i = 0; i < count; i++) {
    int64_t rest = i, position = 0;
    for (int k = shape->rank - 1; k >= 0; k--) {
      position = position * shape->dims[k] + rest % shape->dims[k];
      rest /= shape->dims[k];
    }
    memcpy((char *)array->data + i * element_bytes, from + position * element_bytes, element_bytes);
  }
}

static void swap_bytes(balun_host_array *array) {
  bool is_complex = array->dtype == BALUN_C64 || array->dtype == BALUN_C128;
  size_t width = balun_dtype_size(array->dtype) / (is_complex ? 2 : 1);
  char *end = (char *)array->data + balun_host_array_bytes(array);
  for (char *number = array->data; number < end; number += width) {
    for (char *low = number, *high = number + width - 1; low < high; low++, high--) {
      char byte = *low;
      *low = *high;
      *high = byte;
    }
  }
}

static balun_status find_header(const balun_cli_contents *file, size_t *start, size_t *length,
                                balun_error *err) {
  const unsigned char *bytes = (const unsigned char *)file->data;
  int version = bytes[MAGIC_BYTES];
  *start = version == 1 ? 10 : 12;
  *length = 0;
  if (file->size_bytes >= *start) {
    if (version < 1 || version > 3)
      return balun_cli_fail(err, BALUN_UNSUPPORTED, "%s: .npy version %d is not one of 1, 2 and 3",
                            file->path, version);
    for (size_t i = *start; i > 8; i--)
      *length = *length << 8 | bytes[i - 1];
  }
  if (file->size_bytes < *start + *length)
    return balun_cli_fail(err, BALUN_INVALID, "%s: ends inside its .npy header", file->path);
  return BALUN_OK;
}

bool balun_is_npy(const balun_cli_contents *file) {
  return file->size_bytes >= MAGIC_BYTES && memcmp(file->data, MAGIC, MAGIC_BYTES) == 0;
}

balun_status balun_npy_decode(balun_cli_contents *file, balun_host_array *out, balun_error *err) {
  size_t start, length;
  BALUN_TRY(find_header(file, &start, &length, err));
  char *header = strndup(file->data + start, length);
  if (!header)
    return balun_cli_fail(err, BALUN_NO_MEMORY, "%s: out of memory", file->path);

  layout order = {0};
  *out = (balun_host_array){0};
  balun_status status = parse_header(file->path, header, out, &order, err);
  free(header);
  BALUN_TRY(status);

  const char *elements = file->data + start + length;
  size_t present_bytes = file->size_bytes - start - length;
  if (size_overflows(out) || balun_host_array_bytes(out) != present_bytes)
    return balun_cli_fail(err, BALUN_INVALID, "%s: its %zu bytes of data are not the size of %s",
                          file->path, present_bytes,
                          balun_cli_name_type(out->dtype, &out->shape).text);

  if (order.fortran) {
    BALUN_TRY(balun_host_array_allocate(out, err));
    copy_from_fortran_order(elements, out);
  } else {
    out->data = memmove(file->data, elements, present_bytes);
    file->data = NULL;
  }
  if (order.swapped)
    swap_bytes(out);
  return BALUN_OK;
}

void balun_npy_encode_header(balun_dtype dtype, const balun_shape *shape, bool growing,
                             FILE *stream) {
  char header[512]; // enough for BALUN_MAX_RANK lengths of 19 digits
  int length =
      snprintf(header, sizeof header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
               NATIVE_ORDER, type_codes[dtype]);
  for (int k = 0; k < shape->rank; k++)
    length += snprintf(header + length, sizeof header - length, "%" PRId64 ",", shape->dims[k]);
  length += snprintf(header + length, sizeof header - length, ")}");

  // Spaces and a newline bring the elements to a multiple of 64 bytes.
  int padded = (growing ? (int)sizeof header : (10 + length + 1 + 63) / 64 * 64) - 10;
  fprintf(stream, MAGIC "%c%c%c%c%-*s\n", 1, 0, padded & 255, padded >> 8, padded - 1, header);
}

void balun_npy_encode(const balun_host_array *array, FILE *stream) {
  balun_npy_encode_header(array->dtype, &array->shape, false, stream);
  fwrite(array->data, 1, balun_host_array_bytes(array), stream);
}
