// `balun cuda`: starts a program with our stand-ins for NVIDIA's libraries in its environment.
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands/commands.h"
#include "common/process.h"

enum { CANNOT_RUN = 126, NOT_FOUND = 127 };

static const char help[] =
    "Usage: balun cuda [OPTION]... [--] PROGRAM [ARG]...\n"
    "Run a CUDA program on any device. It needs PTX and the shared runtime, as from\n"
    "nvcc -cudart shared -arch=compute_80. Check that your toolkit's licence allows this.\n"
    "\n"
    "  -d, --device NAME   cpu, opencl, hip, level-zero, or cuda for NVIDIA's own libraries\n"
    "                      (default: $BALUN_DEVICE, else the best present)\n"
    "      --trace         log each call, and each kernel's time, to standard error\n"
    "  -h, --help          print this help\n";

static const char *const libraries[] = {"libcuda.so.1", "libcudart.so.13", "libcudart.so.12",
                                        "libcufft.so.12", "libcufft.so.11"};

// They are beside the command in a build tree, and in the library folder once installed.
static balun_status find_folder(char folder[PATH_MAX], balun_error *err) {
  static const char *const places[] = {"cuda/libbalun-cuda.so",
                                       BALUN_LIBRARY_DIR "/balun/cuda/libbalun-cuda.so"};
  for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
    char core[PATH_MAX];
    if (balun_cli_find_nearby(places[i], core) && realpath(core, folder)) {
      *strrchr(folder, '/') = '\0';
      return BALUN_OK;
    }
  }
  return balun_cli_fail(err, BALUN_UNAVAILABLE,
                        "the CUDA libraries are missing. CMake builds them where libzstd-dev and "
                        "liblz4-dev are installed");
}

static balun_status add_to_list(const char *variable, const char *before, const char *after,
                                balun_error *err) {
  char *list;
  if (asprintf(&list, "%s%s%s", before ?: "", before && *before && after && *after ? ":" : "",
               after ?: "") < 0)
    return balun_cli_no_memory(err);

  setenv(variable, list, 1);
  free(list);
  return BALUN_OK;
}

// The search path alone would lose to a program's own RPATH, so they are preloaded too.
static balun_status use_stand_ins(balun_error *err) {
  char folder[PATH_MAX], path[2 * PATH_MAX];
  BALUN_TRY(find_folder(folder, err));
  if (strpbrk(folder, ":;"))
    return balun_cli_fail(err, BALUN_UNSUPPORTED,
                          "the loader cannot search %s, whose name has a colon or a semicolon",
                          folder);
  BALUN_TRY(add_to_list("LD_LIBRARY_PATH", folder, getenv("LD_LIBRARY_PATH"), err));

  // LD_PRELOAD cannot hold a space.
  for (size_t i = 0; i < sizeof libraries / sizeof *libraries && !strchr(folder, ' '); i++) {
    snprintf(path, sizeof path, "%s/%s", folder, libraries[i]);
    BALUN_TRY(add_to_list("LD_PRELOAD", getenv("LD_PRELOAD"), path, err));
  }
  return BALUN_OK;
}

static balun_status set_environment(const char *device_name, bool traces, balun_error *err) {
  balun_device *device;
  BALUN_TRY(balun_device_open(device_name, &device, err));
  const balun_device_info *info = balun_device_describe(device);
  if (info->compile_only)
    return balun_cli_fail(err, BALUN_INVALID, "%s can only compile; name a device that is present",
                          info->name);

  if (info->kind != BALUN_DEVICE_CUDA) {
    setenv("BALUN_DEVICE", info->name, 1);
    if (traces)
      setenv("BALUN_CUDA_TRACE", "1", 1);
    return use_stand_ins(err);
  }

  if (traces || info->ordinal)
    return balun_cli_fail(err, BALUN_UNSUPPORTED,
                          "on %s the program runs on NVIDIA's own libraries: trace it with nsys, "
                          "and choose its GPU with CUDA_VISIBLE_DEVICES",
                          info->name);
  return BALUN_OK;
}

int balun_cli_cuda_main(int argc, char **argv) {
  static const struct option known[] = {
      {"device", required_argument, NULL, 'd'},
      {"trace", no_argument, NULL, 't'},
      {"help", no_argument, NULL, 'h'},
      {0},
  };
  const char *device = NULL;
  bool traces = false;
  balun_error err = {0};

  for (int letter; (letter = getopt_long(argc, argv, "+:d:h", known, NULL)) != -1;) {
    if (letter == 'h') {
      fputs(help, stdout);
      return EXIT_SUCCESS;
    }
    if (letter == ':' || letter == '?') {
      balun_cli_refuse_option(letter, argv, &err);
      return balun_cli_misuse("cuda", &err);
    }
    device = letter == 'd' ? optarg : device;
    traces |= letter == 't';
  }
  if (optind == argc) {
    balun_cli_fail(&err, BALUN_INVALID, "cuda needs a PROGRAM to run");
    return balun_cli_misuse("cuda", &err);
  }

  balun_status status = set_environment(device, traces, &err);
  if (status != BALUN_OK)
    return balun_cli_exit_status(status, &err);

  execvp(argv[optind], argv + optind);
  int exit_status = errno == ENOENT ? NOT_FOUND : CANNOT_RUN;
  fprintf(stderr, "balun: cannot run %s: %s\n", argv[optind], strerror(errno));
  return exit_status;
}
