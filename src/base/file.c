#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "balun/file.h"
#include "base/interim.h"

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

// ---- Replacing a file

static balun_status begin_draft(int folder, const char *path, balun_file_use use,
                                balun_interim *draft, balun_error *err) {
  struct stat old;
  bool replaces = fstatat(folder, path, &old, 0) == 0;
  if (replaces && !S_ISREG(old.st_mode))
    return balun_fail(err, BALUN_IO, "cannot write %s: it is not a regular file", path);

  mode_t mode = use != BALUN_FILE_KEPT ? 0600 : replaces ? old.st_mode & 0777 : 0666;
  int cause = balun_interim_create(folder, path, mode, draft);
  return cause ? fail_io(err, "write", path, cause) : BALUN_OK;
}

// `cause` is the errno of writing it, or 0.
static balun_status end_draft(const balun_interim *draft, const char *path, balun_file_use use,
                              int cause, balun_error *err) {
  if (!cause && use == BALUN_FILE_KEPT && fsync(draft->file) != 0)
    cause = errno;
  if (cause)
    balun_interim_remove(draft);
  else
    cause = balun_interim_keep(draft, path);
  return cause ? fail_io(err, "write", path, cause) : BALUN_OK;
}

balun_status balun_file_write(int folder, const char *path, const void *data, size_t size_bytes,
                              balun_file_use use, balun_error *err) {
  // Writing past the limit would end the process with a signal.
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_bytes > limit.rlim_cur)
    return fail_io(err, "write", path, EFBIG);

  balun_interim draft;
  BALUN_TRY(begin_draft(folder, path, use, &draft, err));
  int cause = balun_write_all(draft.file, data, size_bytes) ? errno : 0;
  return end_draft(&draft, path, use, cause, err);
}

// A stream over the draft that remembers its first fault, which stdio would not name later.
typedef struct sink {
  int file, cause;
} sink;

static ssize_t write_to_sink(void *user, const char *data, size_t size_bytes) {
  sink *s = user;
  if (!s->cause && balun_write_all(s->file, data, size_bytes) != 0)
    s->cause = errno;
  errno = s->cause;
  return s->cause ? 0 : (ssize_t)size_bytes;
}

static int seek_in_sink(void *user, off64_t *offset, int whence) {
  *offset = lseek64(((sink *)user)->file, *offset, whence);
  return *offset < 0 ? -1 : 0;
}

balun_status balun_file_replace(const char *path, balun_file_writer *write, void *user,
                                balun_error *err) {
  balun_interim draft;
  BALUN_TRY(begin_draft(AT_FDCWD, path, BALUN_FILE_KEPT, &draft, err));
  sink s = {.file = draft.file};
  FILE *stream =
      fopencookie(&s, "w", (cookie_io_functions_t){.write = write_to_sink, .seek = seek_in_sink});
  balun_status status = stream ? write(stream, user, err) : balun_no_memory(err);
  if (stream)
    fclose(stream);

  if (status == BALUN_OK || s.cause)
    return end_draft(&draft, path, BALUN_FILE_KEPT, s.cause, err);
  balun_interim_remove(&draft);
  return status;
}

// ---- Folders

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
