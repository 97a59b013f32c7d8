// Putting a project on disk. It is written beside its place and then renamed, which the system
// refuses if anything but an empty folder is there.
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/interim.h"
#include "base/numbers.h"
#include "export/export.h"

static const char *const subfolders[] = {"include", "kernels", "src"};

static balun_status refuse(const char *folder, int cause, balun_error *err) {
  const char *reason = cause == ENOTEMPTY || cause == EEXIST ? "it is not empty"
                       : cause == EBUSY                      ? "it is in use: name a new folder"
                                                             : strerror(cause);
  return balun_fail(err, BALUN_IO, "cannot export to '%s': %s", folder, reason);
}

static balun_status fill(const balun_project *p, int draft, const char *folder, balun_error *err) {
  for (int i = 0; i < BALUN_COUNT(subfolders); i++)
    if (mkdirat(draft, subfolders[i], 0777) != 0)
      return refuse(folder, errno, err);

  balun_error cause;
  BALUN_EACH (file, p->files)
    if (balun_file_write(draft, file->path, file->content.data, file->content.size_bytes,
                         BALUN_FILE_KEPT, &cause) != BALUN_OK)
      return balun_fail(err, cause.status, "cannot export to '%s': %s", folder, cause.message);
  return BALUN_OK;
}

balun_status balun_write_project(const balun_project *p, const char *folder, balun_error *err) {
  struct stat old; // an empty folder that was private stays so
  mode_t mode = stat(folder, &old) == 0 ? (old.st_mode & 0777) | 0700 : 0777;
  balun_interim draft;
  int cause = balun_interim_create(AT_FDCWD, folder, S_IFDIR | mode, &draft);
  if (cause)
    return refuse(folder, cause, err);

  balun_status status = fill(p, draft.file, folder, err);
  if (status != BALUN_OK) {
    balun_interim_remove(&draft);
    return status;
  }
  cause = balun_interim_keep(&draft, folder);
  return cause ? refuse(folder, cause, err) : BALUN_OK;
}
