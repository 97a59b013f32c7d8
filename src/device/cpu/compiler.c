// From a kernel's source to the bytes of a shared object, by the system's C compiler.
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/settings.h"
#include "device/cpu/cpu.h"
#include "device/flags.h"
#include "device/tool.h"

// For the other family of processors, the cross compiler has the name that distributions give it.
static const char *compiler_for(const char *target) {
  const char *chosen = balun_read_settings().cc;
  if (chosen)
    return chosen;
#ifdef __aarch64__
  return strncmp(target, "x86", 3) == 0 ? "x86_64-linux-gnu-gcc" : "cc";
#else
  return strncmp(target, "arm", 3) == 0 ? "aarch64-linux-gnu-gcc" : "cc";
#endif
}

balun_status balun_cpu_compile(void *device, const char *target, const balun_source *source,
                               void **code, size_t *code_bytes, balun_error *err) {
  (void)device;
  char march[64], job[256];
  snprintf(march, sizeof march, "-march=%s", target);
  snprintf(job, sizeof job, "kernel %s for %s", source->name, target);

  // With the start files, unloading takes a lock that glibc before 2.36 holds throughout a fork,
  // which in turn waits for the unloading.
  const char *const rest[] = {march, "-shared", "-nostartfiles", "-x", "c", "-", "-lm", NULL};
  const char *words[1 + BALUN_COUNT(balun_cpu_flags) + BALUN_COUNT(rest)] = {compiler_for(target)};
  memcpy(words + 1, balun_cpu_flags, sizeof balun_cpu_flags);
  memcpy(words + 1 + BALUN_COUNT(balun_cpu_flags), rest, sizeof rest);

  balun_tool cc = {"the C compiler",
                   "Compiling for a CPU needs one: install gcc or clang, or for another family of "
                   "processors its cross compiler, or name it in BALUN_CC",
                   words};
  balun_blob text = {(char *)source->text, strlen(source->text)}, object;
  BALUN_TRY(balun_run_tool(&cc, job, text, &object, err));
  *code = object.data;
  *code_bytes = object.size_bytes;
  return BALUN_OK;
}

// The flags are part of the build, which is in the cache's key already, as is the target.
void balun_cpu_name_compiler(void *device, char *text, size_t capacity) {
  (void)device;
  const char *chosen = balun_read_settings().cc;
  snprintf(text, capacity, "%s", chosen ? chosen : "cc");
}
