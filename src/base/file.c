#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

static balun_status fail_io(balun_error *err, const char *action, const char *path, int cause) {
  return balun_fail(err, BALUN_IO, "cannot %s %s: %s", action, path, strerror(cause));
}

static balun_status read_open_file(int file, const char *path, size_t most_bytes, balun_blob *out,
                                   balun_error *err) {
  struct stat status;
  if (fstat(file, &status) != 0)
    return fail_io(err, "read", path, errno);
  if (!S_ISREG(status.st_mode))
    return balun_fail(err, BALUN_IO, "cannot read %s: it is not a regular file", path);

  size_t wanted = (size_t)status.st_size < most_bytes ? (size_t)status.st_size : most_bytes;
  char *data = malloc(wanted + 1);
  if (!data)
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory: %s has %zu bytes", path, wanted);

  size_t length = 0;
  while (length < wanted) {
    ssize_t got = TEMP_FAILURE_RETRY(read(file, data + length, wanted - length));
    if (got < 0) {
      int cause = errno;
      free(data);
      return fail_io(err, "read", path, cause);
    }
    if (got == 0)
      break;
    length += (size_t)got;
  }

  data[length] = '\0';
  *out = (balun_blob){data, length};
  return BALUN_OK;
}

balun_status balun_file_read(int folder, const char *path, size_t most_bytes, balun_blob *out,
                             balun_error *err) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  int file = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0)
    return fail_io(err, "read", path, errno);

  balun_status status = read_open_file(file, path, most_bytes, out, err);
  close(file);
  return status;
}

int balun_write_all(int file, const void *data, size_t size_bytes) {
  for (size_t done = 0; done < size_bytes;) {
    ssize_t written = TEMP_FAILURE_RETRY(write(file, (const char *)data + done, size_bytes - done));
    if (written < 0)
      return -1;
    done += (size_t)written;
  }
  return 0;
}

// Returns 0 or an errno.
static int fill_and_close(int file, const void *data, size_t size_bytes, bool durable) {
  int cause = 0;
  if (balun_write_all(file, data, size_bytes) != 0 || (durable && fsync(file) != 0))
    cause = errno;
  if (close(file) != 0 && !cause)
    cause = errno;
  return cause;
}

balun_status balun_file_write(int folder, const char *path, const void *data, size_t size_bytes,
                              balun_file_use use, balun_error *err) {
  struct stat old;
  bool replaces = fstatat(folder, path, &old, 0) == 0;
  if (replaces && !S_ISREG(old.st_mode))
    return balun_fail(err, BALUN_IO, "cannot write %s: it is not a regular file", path);

  // Containers that share a folder may share process ids too, hence the time.
  static atomic_uint drafts;
  char draft[PATH_MAX];
  if (snprintf(draft, sizeof draft, "%s.%x-%x-%x.part", path, (unsigned)getpid(),
               atomic_fetch_add(&drafts, 1), (unsigned)balun_now_ns()) >= (int)sizeof draft)
    return fail_io(err, "write", path, ENAMETOOLONG);

  bool kept = use == BALUN_FILE_KEPT;
  mode_t mode = !kept ? 0600 : replaces ? old.st_mode & 0777 : 0666;
  int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (file < 0)
    return fail_io(err, "write", path, errno);

  int cause = fill_and_close(file, data, size_bytes, kept);
  if (!cause && renameat(folder, draft, folder, path) != 0)
    cause = errno;
  if (!cause)
    return BALUN_OK;

  unlinkat(folder, draft, 0);
  return fail_io(err, "write", path, cause);
}

balun_status balun_folder_open(const char *path, int *folder, balun_error *err) {
  char prefix[PATH_MAX];
  size_t length = strnlen(path, sizeof prefix - 1);
  for (size_t end = 1; end <= length; end++) {
    if (path[end] != '/' && path[end] != '\0')
      continue;
    memcpy(prefix, path, end);
    prefix[end] = '\0';
    mkdir(prefix, 0700); // if this matters and fails, so does the open
  }

  *folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  return *folder < 0 ? fail_io(err, "make the folder", path, errno) : BALUN_OK;
}
