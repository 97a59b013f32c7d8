// What the libFuzzer targets share. docs/limits.md says how to run them.
#ifndef BALUN_TESTS_FUZZ_H
#define BALUN_TESTS_FUZZ_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "balun/status.h"

static inline void require(bool condition) {
  if (!condition)
    abort();
}

// A failure must come with its message.
static inline bool succeeded(balun_status status, const balun_error *err) {
  require(status == BALUN_OK || (err->status == status && err->message[0]));
  return status == BALUN_OK;
}

static inline bool starts_with(const void *data, size_t size_bytes, const char *start) {
  return size_bytes >= strlen(start) && memcmp(data, start, strlen(start)) == 0;
}

// The path of a file in memory that holds these bytes until the next call.
static inline const char *as_file(const void *data, size_t size_bytes) {
  static char path[32];
  static int file;
  if (!*path) {
    file = memfd_create("fuzz", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  }

  require(pwrite(file, data, size_bytes, 0) == (ssize_t)size_bytes);
  require(ftruncate(file, (off_t)size_bytes) == 0);
  return path;
}

#endif
