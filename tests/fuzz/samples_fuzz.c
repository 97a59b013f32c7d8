// A libFuzzer target for the command line's files of samples: .npy, WAV, SigMF and packet captures,
// told apart by their first bytes. Any bytes give samples or a message.
#include <limits.h>

#include "capture/capture.h"
#include "files/recording.h"
#include "fuzz.h"

enum { DATA_BYTES = 300, MOST_FLOATS = 1 << 15 };

static char folder[] = "/tmp/balun-fuzz-XXXXXX", meta_path[PATH_MAX], data_path[PATH_MAX];

static void remove_folder(void) {
  unlink(meta_path);
  unlink(data_path);
  rmdir(folder);
}

// SigMF needs two files with its own endings.
int LLVMFuzzerInitialize(int *argc, char ***argv) {
  require(mkdtemp(folder) && atexit(remove_folder) == 0);
  snprintf(meta_path, sizeof meta_path, "%s/a.sigmf-meta", folder);
  snprintf(data_path, sizeof data_path, "%s/a.sigmf-data", folder);
  require(symlink(as_file("", 0), meta_path) == 0);

  FILE *data = fopen(data_path, "wb");
  for (int i = 0; i < DATA_BYTES; i++)
    fputc(i * i, data);
  return fclose(data);
}

static void read_array(const char *path, balun_dtype wanted) {
  balun_host_array array = {0};
  balun_error err = {0};
  if (succeeded(balun_cli_read_array(path, wanted, 1 << 20, &array, &err), &err) &&
      array.shape.rank)
    require(array.shape.dims[0] >= 0 && array.data);
  free(array.data);
}

static void read_recording(const char *path) {
  static balun_recording r;
  static float floats[MOST_FLOATS];
  memset(&r, 0, offsetof(balun_recording, bytes));

  balun_error err = {0};
  int64_t count;
  if (succeeded(balun_recording_open(path, NULL, &r, &err), &err))
    succeeded(
        balun_recording_read(&r, floats, MOST_FLOATS / balun_recording_floats(&r), &count, &err),
        &err);
  balun_recording_close(&r);
}

static void read_capture(const char *path, int n_prb) {
  balun_capture capture;
  balun_error err = {0};
  succeeded(balun_capture_survey(path, (balun_capture_hints){n_prb, -1, -1}, &capture, &err), &err);
  balun_capture_free(&capture);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
  const char *path = as_file(data, size_bytes);
  if (starts_with(data, size_bytes, "\x93NUMPY")) {
    read_array(path, BALUN_F32);
  } else if (starts_with(data, size_bytes, "RIFF")) {
    read_array(path, size_bytes % 2 ? BALUN_F32 : BALUN_C64);
    read_recording(path);
  } else if (starts_with(data, size_bytes, "{")) {
    read_recording(meta_path);
  } else {
    read_capture(path, size_bytes % 4 ? -1 : 1 + (int)(size_bytes / 4 % BALUN_ORAN_MAX_PRB));
  }
  return 0;
}
