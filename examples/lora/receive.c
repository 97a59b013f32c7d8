// Prints the LoRa frame in a capture, with the engine that lora.py saves, on the default device.
//
//   receive lora.balun capture.cf32
#include <balun/balun.h>
#include <stdio.h>

enum { SAMPLES = 50000, SYMBOLS = 43 };

static float capture[SAMPLES][2];

static bool read_capture(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file)
    return false;

  bool is_whole = fread(capture, sizeof capture, 1, file) == 1;
  fclose(file);
  return is_whole;
}

static balun_status print_frame(balun_context *context, balun_error *err) {
  int32_t start;
  float snr_db;
  uint16_t symbols[SYMBOLS];

  // The names are those that `balun compile lora.balun` prints, in any order.
  balun_host_input input = {"x", capture, sizeof capture};
  balun_host_output outputs[] = {
      {"result['start']", &start, sizeof start},
      {"result['snr_db']", &snr_db, sizeof snr_db},
      {"result['symbols']", symbols, sizeof symbols},
  };
  BALUN_TRY(balun_context_run_from_host(context, 1, &input, 3, outputs, err));

  printf("payload at sample %d, SNR %.3f dB\n", start, snr_db);
  for (int i = 0; i < SYMBOLS; i++)
    printf("%d%c", symbols[i], i + 1 < SYMBOLS ? ' ' : '\n');
  return BALUN_OK;
}

int main(int argc, char **argv) {
  if (argc != 3 || !read_capture(argv[2])) {
    fprintf(stderr, "usage: receive ENGINE CAPTURE, with %d complex samples\n", SAMPLES);
    return 2;
  }

  balun_error err;
  balun_engine *engine = NULL;
  balun_context *context = NULL;
  bool failed = balun_engine_load(argv[1], NULL, &engine, &err) ||
                balun_context_create(engine, &context, &err) || print_frame(context, &err);
  if (failed)
    fprintf(stderr, "receive: %s\n", err.message);

  balun_context_destroy(context);
  balun_engine_destroy(engine);
  return failed;
}
