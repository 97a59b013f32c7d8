// The files that commands read and write: JSON, and arrays as .npy or WAV.
#ifndef BALUN_CLI_FILES_H
#define BALUN_CLI_FILES_H

#include <stdio.h>

#include "common/report.h"

// The limits on what is read whole.
#define BALUN_MOST_SETTINGS_BYTES ((size_t)16 << 20)
#define BALUN_MOST_PROGRAM_BYTES ((size_t)4 << 30)
#define BALUN_MOST_ARRAY_BYTES ((size_t)16 << 30)

// The whole of a file or pipe. The caller frees `data`, which ends in an extra zero byte.
typedef struct balun_cli_contents {
  const char *path;
  char *data;
  size_t size_bytes;
} balun_cli_contents;

// A file with a zero byte near its start is no text, and may be huge: only that start is read,
// which is enough to tell what it is, or for a parser to refuse it.
balun_status balun_cli_read_text(const char *path, size_t most_bytes, balun_cli_contents *out,
                                 balun_error *err);

// `flags` are Jansson's. A byte order mark is skipped, and a repeated key refused.
balun_status balun_cli_read_json(const char *path, size_t most_bytes, size_t flags, json_t **out,
                                 balun_error *err);

// As balun_file_replace, but a symbolic link stays, and its target is replaced.
balun_status balun_cli_replace_file(const char *path, balun_file_writer *write, void *user,
                                    balun_error *err);

// Whether writing to one path would replace the file at the other.
bool balun_cli_is_same_file(const char *a, const char *b);

// Dense, row-major and in this machine's byte order. The caller frees `data`.
typedef struct balun_host_array {
  balun_dtype dtype;
  balun_shape shape;
  void *data;
} balun_host_array;

static inline size_t balun_host_array_bytes(const balun_host_array *array) {
  return balun_array_bytes(array->dtype, &array->shape);
}

// Gives `array` zeroed room for its type and shape.
balun_status balun_host_array_allocate(balun_host_array *array, balun_error *err);

// Reads either format, as `wanted` where it can: 64-bit floats are narrowed, two channels of a WAV
// file are I and Q, and one of 16 bits keeps its integers. `most_bytes` holds for the file, and for
// what it decodes to.
balun_status balun_cli_read_array(const char *path, balun_dtype wanted, size_t most_bytes,
                                  balun_host_array *out, balun_error *err);
// Writes .npy, atomically.
balun_status balun_cli_write_array(const char *path, const balun_host_array *array,
                                   balun_error *err);

bool balun_is_npy(const balun_cli_contents *file);
// The array may take over the file's data, which is then NULL.
balun_status balun_npy_decode(balun_cli_contents *file, balun_host_array *out, balun_error *err);
// One that is `growing` has the same length for any shape, so it can be written over.
void balun_npy_encode_header(balun_dtype dtype, const balun_shape *shape, bool growing,
                             FILE *stream);
void balun_npy_encode(const balun_host_array *array, FILE *stream);

balun_status balun_wav_decode(const balun_cli_contents *file, balun_dtype wanted, size_t most_bytes,
                              balun_host_array *out, balun_error *err);

#endif
