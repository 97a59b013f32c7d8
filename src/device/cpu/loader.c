// From the bytes of a shared object to a function, through a file in memory. It needs no compiler
// and no writable folder, and keeps no descriptor open.
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/cpu/cpu.h"

enum { PATH_BYTES = 256 };

// dlopen answers a path it has seen with the library it loaded then, and descriptor numbers come
// round again. So the path also spells the file's inode, in steps that lead nowhere: "./" for a
// one and "/" for a zero. It names the process by number, since "self" would mislead a debugger.
static int spell_unique_path(int file, char path[PATH_BYTES]) {
  char process[16] = {0};
  struct stat status;
  if (readlink("/proc/self", process, sizeof process - 1) < 0 || fstat(file, &status) != 0)
    return -1;

  int length = snprintf(path, PATH_BYTES, "/proc/%s/fd/", process);
  for (ino_t bits = status.st_ino; bits; bits >>= 1)
    length += snprintf(path + length, PATH_BYTES - length, "%s", bits & 1 ? "./" : "/");
  snprintf(path + length, PATH_BYTES - length, "%d", file);
  return 0;
}

// Returns NULL, or why it failed.
static const char *open_library(const void *code, size_t code_bytes, void **library) {
  int file = memfd_create("balun-kernel", MFD_CLOEXEC);
  if (file < 0)
    return strerror(errno);

  const char *reason = NULL;
  char path[PATH_BYTES];
  if (balun_write_all(file, code, code_bytes) != 0 || spell_unique_path(file, path) != 0)
    reason = strerror(errno);
  else if (!(*library = dlopen(path, RTLD_NOW | RTLD_LOCAL)))
    reason = dlerror();

  close(file);
  return reason;
}

balun_status balun_cpu_load(void *device, const balun_source *source, const void *code,
                            size_t code_bytes, balun_executable *out, balun_error *err) {
  (void)device;
  void *library = NULL;
  balun_hold_forks();
  const char *reason = open_library(code, code_bytes, &library);
  void *function = library ? dlsym(library, source->name) : NULL;
  if (library && !function)
    dlclose(library);
  balun_allow_forks();

  if (!library)
    return balun_fail(err, strstr(reason, strerror(ENOMEM)) ? BALUN_NO_MEMORY : BALUN_FAILED,
                      "cannot load kernel %s: %s", source->name, reason);
  if (!function)
    return balun_fail(err, BALUN_FAILED, "kernel %s has no function of that name", source->name);

  out->module = library;
  out->function = function;
  return BALUN_OK;
}

void balun_cpu_unload(void *device, const balun_executable *executable) {
  (void)device;
  balun_hold_forks();
  dlclose(executable->module);
  balun_allow_forks();
}
