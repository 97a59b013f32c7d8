// Finding NVTX. A tool announces itself in the environment, and only then is the toolkit's library
// opened, which passes ranges on to it.
#include "base/ranges.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>

#include "base/library.h"
#include "base/numbers.h"
#include "base/settings.h"

balun_range_functions balun_ranges;

static void *open_nvtx(const char *cuda_home) {
  static const char *const names[] = {"libnvtx3interop.so.1", "libnvToolsExt.so.1"};
  void *library = NULL;
  for (int i = 0; !library && i < BALUN_COUNT(names); i++) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/lib64/%s", cuda_home, names[i]);
    library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
    if (!library)
      library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  }
  return library;
}

static void attach(void) {
  balun_settings settings = balun_read_settings();
  void *library = settings.nvtx_tool ? open_nvtx(settings.cuda_home) : NULL;
  if (!library)
    return;

  balun_range_functions found;
  const char *missing = NULL;
  balun_find_function(library, "nvtxRangePushA", (void *)&found.push, &missing);
  balun_find_function(library, "nvtxRangePop", (void *)&found.pop, &missing);
  if (!missing)
    balun_ranges = found;
}

void balun_ranges_attach(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, attach);
}
