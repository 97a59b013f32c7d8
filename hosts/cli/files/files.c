// Getting whole files in and out, and telling their formats apart by what they hold, not by name.
#include "files/files.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_PIECE_BYTES = 4096 };

static balun_status refuse_size(const char *path, size_t most_bytes, balun_error *err) {
  return balun_cli_fail(err, BALUN_UNSUPPORTED,
                        "%s: has more than %zu MiB, the limit for this file", path,
                        most_bytes >> 20);
}

static balun_status read_stream(FILE *stream, size_t most_bytes, bool is_text,
                                balun_cli_contents *out, balun_error *err) {
  struct stat status;
  size_t known_bytes = fstat(fileno(stream), &status) == 0 ? (size_t)status.st_size : 0;

  for (size_t capacity = FIRST_PIECE_BYTES;;) {
    char *data = realloc(out->data, capacity + 1);
    if (!data)
      return balun_cli_fail_on(out->path, err);

    out->data = data;
    out->size_bytes += fread(data + out->size_bytes, 1, capacity - out->size_bytes, stream);
    data[out->size_bytes] = 0;
    if (out->size_bytes < capacity)
      return ferror(stream) ? balun_cli_fail_on(out->path, err) : BALUN_OK;
    if (is_text && strlen(data) < FIRST_PIECE_BYTES)
      return BALUN_OK;
    if (out->size_bytes > most_bytes || known_bytes > most_bytes)
      return refuse_size(out->path, most_bytes, err);

    // One more byte than is expected shows whether the file ends there.
    capacity = MIN(known_bytes >= capacity ? known_bytes : 2 * capacity, most_bytes) + 1;
  }
}

static balun_status read_contents(const char *path, size_t most_bytes, bool is_text,
                                  balun_cli_contents *out, balun_error *err) {
  *out = (balun_cli_contents){.path = path};
  FILE *stream = fopen(path, "rb");
  if (!stream)
    return balun_cli_fail_on(path, err);

  balun_status status = read_stream(stream, most_bytes, is_text, out, err);
  fclose(stream);
  return status;
}

balun_status balun_cli_read_text(const char *path, size_t most_bytes, balun_cli_contents *out,
                                 balun_error *err) {
  return read_contents(path, most_bytes, true, out, err);
}

balun_status balun_cli_read_json(const char *path, size_t most_bytes, size_t flags, json_t **out,
                                 balun_error *err) {
  balun_cli_contents file;
  balun_status status = balun_cli_read_text(path, most_bytes, &file, err);
  if (status == BALUN_OK) {
    json_error_t syntax;
    size_t mark = strncmp(file.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    *out = json_loadb(file.data + mark, file.size_bytes - mark, JSON_REJECT_DUPLICATES | flags,
                      &syntax);
    if (!*out)
      status = balun_cli_fail(err, BALUN_INVALID, "%s: line %d, column %d: %s", path, syntax.line,
                              syntax.column, syntax.text);
  }
  free(file.data);
  return status;
}

balun_status balun_host_array_allocate(balun_host_array *array, balun_error *err) {
  array->data = calloc(balun_host_array_bytes(array) + 1, 1);
  if (!array->data)
    return balun_cli_fail(err, BALUN_NO_MEMORY, "out of memory for %s",
                          balun_cli_name_type(array->dtype, &array->shape).text);
  return BALUN_OK;
}

// NumPy computes in 64 bits unless told otherwise, and JAX in 32.
static void narrow(balun_host_array *array, balun_dtype wanted) {
  if (!(array->dtype == BALUN_F64 && wanted == BALUN_F32) &&
      !(array->dtype == BALUN_C128 && wanted == BALUN_C64))
    return;

  size_t count = balun_host_array_bytes(array) / sizeof(double);
  for (size_t i = 0; i < count; i++) {
    float value = (float)((double *)array->data)[i];
    memcpy((float *)array->data + i, &value, sizeof value);
  }
  array->dtype = wanted;
}

balun_status balun_cli_read_array(const char *path, balun_dtype wanted, size_t most_bytes,
                                  balun_host_array *out, balun_error *err) {
  balun_cli_contents file;
  balun_status status = read_contents(path, most_bytes, false, &file, err);
  if (status == BALUN_OK && balun_is_npy(&file))
    status = balun_npy_decode(&file, out, err);
  else if (status == BALUN_OK)
    status = balun_wav_decode(&file, wanted, most_bytes, out, err);
  if (status == BALUN_OK)
    narrow(out, wanted);
  free(file.data);
  return status;
}

balun_status balun_cli_replace_file(const char *path, balun_file_writer *write, void *user,
                                    balun_error *err) {
  char linked[PATH_MAX];
  struct stat named;
  bool is_link = lstat(path, &named) == 0 && S_ISLNK(named.st_mode) && realpath(path, linked);
  return balun_file_replace(is_link ? linked : path, write, user, err);
}

static balun_status write_npy(FILE *stream, void *array, balun_error *err) {
  (void)err;
  balun_npy_encode(array, stream);
  return BALUN_OK;
}

balun_status balun_cli_write_array(const char *path, const balun_host_array *array,
                                   balun_error *err) {
  struct stat existing;
  if (stat(path, &existing) != 0 || S_ISREG(existing.st_mode))
    return balun_cli_replace_file(path, write_npy, (void *)array, err);

  // A pipe or a device, such as /dev/null, is written to and never replaced.
  FILE *stream = fopen(path, "wb");
  if (!stream)
    return balun_cli_fail_on(path, err);
  balun_npy_encode(array, stream);
  bool has_failed = ferror(stream);
  return fclose(stream) != 0 || has_failed ? balun_cli_fail_on(path, err) : BALUN_OK;
}

bool balun_cli_is_same_file(const char *a, const char *b) {
  struct stat x, y;
  if (stat(a, &x) != 0 || stat(b, &y) != 0)
    return strcmp(a, b) == 0;
  return S_ISREG(x.st_mode) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}
