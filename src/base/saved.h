// The kinds of file that Balun saves, which their first bytes tell apart.
#ifndef BALUN_BASE_SAVED_H
#define BALUN_BASE_SAVED_H

#include <stdbool.h>

#include "base/file.h"

typedef enum balun_saved_kind {
  BALUN_SAVED_ENGINE,
  BALUN_SAVED_STREAM,
  BALUN_SAVED_PIPELINE,
  BALUN_SAVED_KINDS,
} balun_saved_kind;

enum { BALUN_MAGIC_BYTES = 8 };

const char *balun_saved_magic(balun_saved_kind kind);
bool balun_starts_as(balun_saved_kind kind, const void *start, size_t size_bytes);

// Fails unless the data starts as that kind does, and says which other kind it is.
balun_status balun_saved_check(balun_saved_kind kind, const char *name, const void *start,
                               size_t size_bytes, balun_error *err);
// Reads the whole file only if it passes that check, since one given by mistake may be huge.
balun_status balun_saved_read(balun_saved_kind kind, const char *path, balun_blob *out,
                              balun_error *err);

#endif
