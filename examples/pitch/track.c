// Prints the pitch in Hz and its confidence, for float32 samples on standard input, with the stream
// that pitch.py saves. Blocks are a sound card's, and need not match the stream's frames.
//
//   track pitch.balun < voice.rf32
#include <balun/balun.h>
#include <stdio.h>

enum { BLOCK = 256, MOST_RESULTS = 4 };

typedef struct estimate {
  float pitch_hz, confidence;
} estimate;

static balun_status track(balun_stream *stream, balun_error *err) {
  const balun_stream_info *info = balun_stream_describe(stream);
  if (info->in.size_bytes != sizeof(float) || info->out.size_bytes != sizeof(estimate)) {
    *err = (balun_error){BALUN_INVALID, "this stream is not the pitch tracker"};
    return err->status;
  }

  while (!feof(stdin) && !ferror(stdin)) {
    float block[BLOCK];
    int64_t count = (int64_t)fread(block, sizeof *block, BLOCK, stdin), produced;

    estimate results[MOST_RESULTS];
    BALUN_TRY(balun_stream_push(stream, block, count, results, MOST_RESULTS, &produced, err));
    for (int i = 0; i < produced; i++)
      printf("%.4f %.6f\n", results[i].pitch_hz, results[i].confidence);
  }
  return BALUN_OK;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: track STREAM < SAMPLES\n");
    return 2;
  }

  balun_error err;
  balun_stream *stream = NULL;
  bool failed = balun_stream_load(argv[1], NULL, &stream, &err) || track(stream, &err);
  if (failed)
    fprintf(stderr, "track: %s\n", err.message);

  balun_stream_destroy(stream);
  return failed;
}
