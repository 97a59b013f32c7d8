// Recordings, read a piece at a time as floats with full scale at 1: SigMF, WAV and raw samples.
#ifndef BALUN_CLI_RECORDING_H
#define BALUN_CLI_RECORDING_H

#include <sndfile.h>

#include "files/files.h"

// One of SigMF's data types.
typedef struct balun_encoding {
  bool is_complex, big_endian;
  char kind; // 'f', 'i' or 'u'
  int part_bytes;
} balun_encoding;

typedef struct balun_recording {
  const char *name;
  int file;       // or -1
  SNDFILE *sound; // for WAV, which needs no encoding
  balun_encoding encoding;
  int64_t channels;
  int64_t length; // in samples, or -1 if it is not known
  bool ended;
  bool is_cut_short; // it is shorter than its header says

  int64_t samples_read;
  uint64_t overruns; // times that a pipe filled up, so that its writer had to wait
  int pipe_bytes;    // its capacity, or 0 for a file
  bool pipe_is_full;
  size_t stray_bytes; // at the end, too few for a sample
  size_t held_bytes;  // of a sample that is not yet whole
  unsigned char bytes[1 << 18];
} balun_recording;

static inline int64_t balun_recording_floats(const balun_recording *r) {
  return r->channels * (r->encoding.is_complex ? 2 : 1);
}

// `path` may be "-", and `format` NULL to go by the file's name. Close it even if this fails.
balun_status balun_recording_open(const char *path, const char *format, balun_recording *r,
                                  balun_error *err);
// Gives up to `most` samples; none, after a moment, if a pipe has none yet.
balun_status balun_recording_read(balun_recording *r, float *out, int64_t most, int64_t *count,
                                  balun_error *err);
void balun_recording_close(const balun_recording *r);

// As in "cf32" or "ri16_be", in any letter case. Without an order, it is little-endian.
bool balun_parse_encoding(const char *text, balun_encoding *out);
// Whether the name ends so, in any letter case.
bool balun_has_ending(const char *path, const char *ending);

typedef struct balun_sigmf {
  char data_path[4096];
  balun_encoding encoding;
  int64_t channels, header_bytes, trailing_bytes;
} balun_sigmf;

// `path` ends in .sigmf-meta or .sigmf-data.
balun_status balun_sigmf_read(const char *path, balun_sigmf *out, balun_error *err);

#endif
