// Getting whole files in and out, and telling their formats apart by what they hold, not by name.
#include "files/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_PIPED_BYTES ((size_t)16 << 30)

static balun_status fail_on(const char *path, balun_error *err) {
  return balun_cli_fail(err, BALUN_IO, "%s: %s", path, strerror(errno));
}

static bool read_stream(FILE *stream, balun_cli_contents *out) {
  struct stat status;
  size_t known_bytes = fstat(fileno(stream), &status) == 0 ? (size_t)status.st_size : 0;
  for (size_t capacity = known_bytes + 4096;; capacity *= 2) {
    char *data = realloc(out->data, capacity + 1);
    if (!data)
      return false;

    out->data = data;
    out->size_bytes += fread(data + out->size_bytes, 1, capacity - out->size_bytes, stream);
    data[out->size_bytes] = 0;
    if (out->size_bytes < capacity)
      return !ferror(stream);
    if (capacity >= MAX_PIPED_BYTES) {
      errno = EFBIG;
      return false;
    }
  }
}

balun_status balun_cli_read_contents(const char *path, balun_cli_contents *out, balun_error *err) {
  *out = (balun_cli_contents){.path = path};
  FILE *stream = fopen(path, "rb");
  if (!stream)
    return fail_on(path, err);

  balun_status status = read_stream(stream, out) ? BALUN_OK : fail_on(path, err);
  fclose(stream);
  return status;
}

balun_status balun_cli_read_json(const char *path, json_t **out, balun_error *err) {
  balun_cli_contents file;
  balun_status status = balun_cli_read_contents(path, &file, err);
  if (status == BALUN_OK) {
    json_error_t syntax;
    size_t mark = strncmp(file.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    *out = json_loadb(file.data + mark, file.size_bytes - mark, JSON_REJECT_DUPLICATES, &syntax);
    if (!*out)
      status = balun_cli_fail(err, BALUN_INVALID, "%s: line %d, column %d: %s", path, syntax.line,
                              syntax.column, syntax.text);
  }
  free(file.data);
  return status;
}

static balun_status open_contents(const balun_cli_contents *file, balun_device *device,
                                  balun_engine **out, balun_error *err) {
  if (balun_is_saved_engine(file->data, file->size_bytes))
    return balun_engine_load(file->path, device, out, err);

  balun_graph *graph;
  BALUN_TRY(balun_stablehlo_read(file->data, file->size_bytes, file->path, &graph, err));
  balun_status status = balun_compile(graph, device, out, err);
  balun_graph_destroy(graph);
  return status;
}

balun_status balun_cli_open_program(const char *path, const char *device_name, balun_engine **out,
                                    balun_error *err) {
  balun_device *device;
  BALUN_TRY(balun_device_open(device_name, &device, err));

  balun_cli_contents file;
  balun_status status = balun_cli_read_contents(path, &file, err);
  if (status == BALUN_OK)
    status = open_contents(&file, device, out, err);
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

balun_status balun_cli_read_array(const char *path, balun_dtype wanted, balun_host_array *out,
                                  balun_error *err) {
  balun_cli_contents file;
  balun_status status = balun_cli_read_contents(path, &file, err);
  if (status == BALUN_OK && balun_is_npy(&file))
    status = balun_npy_decode(&file, out, err);
  else if (status == BALUN_OK)
    status = balun_wav_decode(&file, wanted == BALUN_C64, out, err);
  free(file.data);
  return status;
}

// Closes `stream`.
static bool write_stream(FILE *stream, const balun_host_array *array, bool to_disk) {
  balun_npy_encode(array, stream);
  bool written = fflush(stream) == 0 && !ferror(stream) && (!to_disk || !fsync(fileno(stream)));
  return fclose(stream) == 0 && written;
}

static bool replace_file(const char *path, const balun_host_array *array) {
  char *temporary;
  if (asprintf(&temporary, "%s.%d.tmp", path, (int)getpid()) < 0)
    return false;

  FILE *stream = fopen(temporary, "wbx");
  bool replaced = stream && write_stream(stream, array, true) && rename(temporary, path) == 0;
  int cause = errno;
  if (stream && !replaced)
    unlink(temporary);
  free(temporary);
  errno = cause;
  return replaced;
}

balun_status balun_cli_write_array(const char *path, const balun_host_array *array,
                                   balun_error *err) {
  // A pipe or a device, such as /dev/null, is written to and never replaced.
  struct stat existing;
  if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode)) {
    FILE *stream = fopen(path, "wb");
    return stream && write_stream(stream, array, false) ? BALUN_OK : fail_on(path, err);
  }

  char *linked = realpath(path, NULL);
  balun_status status = replace_file(linked ? linked : path, array) ? BALUN_OK : fail_on(path, err);
  free(linked);
  return status;
}

bool balun_cli_is_same_file(const char *a, const char *b) {
  struct stat x, y;
  if (stat(a, &x) != 0 || stat(b, &y) != 0)
    return strcmp(a, b) == 0;
  return S_ISREG(x.st_mode) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}
