// Putting a project on disk. It is written beside its place and then renamed, which the system
// refuses if anything but an empty folder is there.
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

  BALUN_EACH (file, p->files)
    BALUN_TRY(balun_file_write(draft, file->path, file->content.data, file->content.size_bytes,
                               BALUN_FILE_KEPT, err));
  return BALUN_OK;
}

static void empty(const balun_project *p, int draft) {
  BALUN_EACH (file, p->files)
    unlinkat(draft, file->path, 0);
  for (int i = 0; i < BALUN_COUNT(subfolders); i++)
    unlinkat(draft, subfolders[i], AT_REMOVEDIR);
}

balun_status balun_write_project(const balun_project *p, const char *folder, balun_error *err) {
  const char *path =
      balun_format(p->arena, "%s.%x-%x.part", folder, (unsigned)getpid(), (unsigned)balun_now_ns());
  struct stat old; // an empty folder that was private stays so
  if (mkdir(path, stat(folder, &old) == 0 ? (old.st_mode & 0777) | 0700 : 0777) != 0)
    return refuse(folder, errno, err);

  int draft = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  balun_status status = draft < 0 ? refuse(folder, errno, err) : fill(p, draft, folder, err);
  if (status == BALUN_OK && rename(path, folder) != 0)
    status = refuse(folder, errno, err);

  if (draft >= 0 && status != BALUN_OK)
    empty(p, draft);
  if (draft >= 0)
    close(draft);
  if (status != BALUN_OK)
    rmdir(path);
  return status;
}
