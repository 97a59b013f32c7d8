// Whole files, read and written. A relative path starts at the open `folder`, or at AT_FDCWD.
#ifndef BALUN_BASE_FILE_H
#define BALUN_BASE_FILE_H

#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

// Bytes from malloc, which their holder frees.
typedef struct balun_blob {
  char *data;
  size_t size_bytes;
} balun_blob;

// Reads the first `most_bytes` of a regular file, and puts a zero byte after them.
balun_status balun_file_read(int folder, const char *path, size_t most_bytes, balun_blob *out,
                             balun_error *err);

typedef enum balun_file_use {
  BALUN_FILE_KEPT,       // the user's: on disk before it replaces the old one
  BALUN_FILE_DISPOSABLE, // ours: private, and a power cut may damage it
} balun_file_use;

// Readers see the old file or the whole new one. Meanwhile it is an interim file beside `path`.
balun_status balun_file_write(int folder, const char *path, const void *data, size_t size_bytes,
                              balun_file_use use, balun_error *err);

// Writes everything to an open file, or returns -1 with errno set.
int balun_write_all(int file, const void *data, size_t size_bytes);

// Opens a folder, after making it and its parents, private to the user, where they are missing.
balun_status balun_folder_open(const char *path, int *folder, balun_error *err);

#endif
