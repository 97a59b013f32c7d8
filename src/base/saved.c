// Telling engines, streams and pipelines apart, so that one given to another's loader is named.
#include "base/saved.h"

#include <stdlib.h>
#include <string.h>

// As in PNG, the odd bytes show up a transfer that took the file for text.
static const struct {
  const char *name, *magic, *loaders;
} kinds[BALUN_SAVED_KINDS] = {
    [BALUN_SAVED_ENGINE] = {"engine", "\211BALUN\r\n", "balun.load or balun_engine_load"},
    [BALUN_SAVED_STREAM] = {"stream", "\211BALST\r\n", "balun.load_stream or balun_stream_load"},
    [BALUN_SAVED_PIPELINE] = {"pipeline", "BALUNPIP", "balun.Pipeline.load or balun_pipeline_load"},
};

const char *balun_saved_magic(balun_saved_kind kind) {
  return kinds[kind].magic;
}

bool balun_starts_as(balun_saved_kind kind, const void *start, size_t size_bytes) {
  return size_bytes >= BALUN_MAGIC_BYTES &&
         memcmp(start, kinds[kind].magic, BALUN_MAGIC_BYTES) == 0;
}

balun_status balun_saved_check(balun_saved_kind kind, const char *name, const void *start,
                               size_t size_bytes, balun_error *err) {
  if (balun_starts_as(kind, start, size_bytes))
    return BALUN_OK;

  for (balun_saved_kind other = 0; other < BALUN_SAVED_KINDS; other++)
    if (balun_starts_as(other, start, size_bytes))
      return balun_fail(err, BALUN_INVALID, "%s is not a saved %s but a saved %s: open it with %s",
                        name, kinds[kind].name, kinds[other].name, kinds[other].loaders);
  return balun_fail(err, BALUN_INVALID, "%s is not a saved %s, or is damaged", name,
                    kinds[kind].name);
}

balun_status balun_saved_read(balun_saved_kind kind, const char *path, balun_blob *out,
                              balun_error *err) {
  balun_blob start;
  BALUN_TRY(balun_file_read(AT_FDCWD, path, BALUN_MAGIC_BYTES, &start, err));
  balun_status status = balun_saved_check(kind, path, start.data, start.size_bytes, err);
  free(start.data);
  return status == BALUN_OK ? balun_file_read(AT_FDCWD, path, SIZE_MAX, out, err) : status;
}
