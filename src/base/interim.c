#include "base/interim.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { NUMBERS_ALWAYS_SWEPT = 16, MOST_NUMBERS = 4096, MOST_DEPTH = 8 };

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
static const int looking = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;

// It allocates nothing, so it also clears up after memory has run out.
static void remove_tree(int folder, const char *path, int depth) {
  if (unlinkat(folder, path, 0) == 0 || depth == MOST_DEPTH)
    return;
  int inner = openat(folder, path, looking | O_DIRECTORY);
  if (inner < 0)
    return;

  struct dirent64 batch[4];
  for (ssize_t size_bytes; (size_bytes = getdents64(inner, batch, sizeof batch)) > 0;) {
    for (ssize_t at = 0; at < size_bytes;) {
      const struct dirent64 *item = (const struct dirent64 *)((const char *)batch + at);
      if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
        remove_tree(inner, item->d_name, depth + 1);
      at += item->d_reclen;
    }
  }
  close(inner);
  unlinkat(folder, path, AT_REMOVEDIR);
}

static bool take_name(balun_interim *interim, const char *stem, int number) {
  return snprintf(interim->path, PATH_MAX, "%s.%d.balun-part", stem, number) < PATH_MAX;
}

// Until a file is locked, another process may remove it, and give its name to a new one.
static bool still_has_name(const balun_interim *interim) {
  struct stat opened, named;
  return fstat(interim->file, &opened) == 0 &&
         fstatat(interim->folder, interim->path, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

bool balun_interim_is_own(const balun_interim *interim) {
  struct stat status;
  return fstat(interim->file, &status) == 0 && status.st_uid == geteuid();
}

static void remove_abandoned(int folder, const char *stem) {
  balun_interim old = {.folder = folder};
  for (int number = 0; number < MOST_NUMBERS && take_name(&old, stem, number); number++) {
    old.file = openat(folder, old.path, looking);
    if (old.file < 0 && number >= NUMBERS_ALWAYS_SWEPT)
      return;
    if (old.file < 0)
      continue;

    if (balun_interim_is_own(&old) && flock(old.file, LOCK_EX | LOCK_NB) == 0 &&
        still_has_name(&old))
      remove_tree(folder, old.path, 0);
    close(old.file);
  }
}

// EEXIST also stands for having lost it to a sweep.
static int create_and_lock(balun_interim *interim, mode_t mode) {
  if (!S_ISDIR(mode)) {
    interim->file =
        openat(interim->folder, interim->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (interim->file < 0)
      return errno;
  } else {
    if (mkdirat(interim->folder, interim->path, mode & ~(mode_t)S_IFMT) != 0)
      return errno;
    interim->file = openat(interim->folder, interim->path, looking | O_DIRECTORY);
    if (interim->file < 0)
      return errno == ENOENT ? EEXIST : errno;
  }

  // Where there are no locks, nothing is swept either.
  bool is_taken = flock(interim->file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!is_taken && still_has_name(interim))
    return 0;
  close(interim->file);
  return EEXIST;
}

int balun_interim_create(int folder, const char *stem, mode_t mode, balun_interim *out) {
  remove_abandoned(folder, stem);
  out->folder = folder;
  int cause = EEXIST;
  for (int number = 0; cause == EEXIST && number < MOST_NUMBERS; number++)
    cause = take_name(out, stem, number) ? create_and_lock(out, mode) : ENAMETOOLONG;
  return cause;
}

int balun_interim_keep(const balun_interim *interim, const char *path) {
  if (renameat(interim->folder, interim->path, interim->folder, path) != 0) {
    int cause = errno;
    balun_interim_remove(interim);
    return cause;
  }
  close(interim->file);
  return 0;
}

void balun_interim_remove(const balun_interim *interim) {
  remove_tree(interim->folder, interim->path, 0);
  close(interim->file);
}
