// `balun nr capture`: the O-RAN streams in a capture file, and their resource grids.
#ifndef BALUN_CLI_CAPTURE_H
#define BALUN_CLI_CAPTURE_H

#include "balun/oran.h"
#include "common/report.h"

// Takes the words from `capture` on, and gives the exit status.
int balun_capture_main(int argc, char **argv);

// Each static format, and then whatever compression headers say.
enum { BALUN_CAPTURE_FORMATS = 32, BALUN_CAPTURE_GUESSES = BALUN_CAPTURE_FORMATS + 1 };

// How a stream's U-plane messages fare under one guess at its set-up.
typedef struct balun_capture_trial {
  uint64_t n_exact; // that fit with no padding
  uint32_t formats; // a bit for each that its sections have
  // Those that fit, by the carrier that "all PRBs" implies, or else by where their last PRB ends.
  uint64_t whole[BALUN_ORAN_MAX_PRB + 1], partial[BALUN_ORAN_MAX_PRB + 1];
} balun_capture_trial;

typedef struct balun_capture_fit {
  balun_oran_setup setup; // its n_prb is the least that holds the stream
  bool is_whole;          // and is exact, if its sections say "all PRBs"
  uint32_t formats;
  uint64_t n_messages;
} balun_capture_fit;

// One eAxC in one direction between two addresses.
typedef struct balun_capture_stream {
  uint8_t du[6], ru[6];
  int vlan, eaxc, filter;
  balun_direction direction;
  uint64_t n_control, n_user;
  balun_oran_header first, last; // of its U-plane
  balun_capture_trial trials[BALUN_CAPTURE_GUESSES];

  int n_fits;
  balun_capture_fit fits[BALUN_CAPTURE_GUESSES];
  balun_capture_fit chosen; // of no messages if the choice is open
  int grid_index;           // or -1
  uint64_t n_duplicates;
} balun_capture_stream;

enum { BALUN_CAPTURE_MAX_STREAMS = 1024 };

typedef struct balun_capture {
  const char *path;
  uint64_t n_frames, n_foreign, n_unsupported, n_malformed;
  bool is_cut;
  int n_streams;
  balun_capture_stream *streams[BALUN_CAPTURE_MAX_STREAMS];
} balun_capture;

// What the user says of the set-up, each -1 if nothing.
typedef struct balun_capture_hints {
  int n_prb, width, compression;
} balun_capture_hints;

static inline balun_iq_format balun_capture_format(int number) {
  return (balun_iq_format){number < 16 ? BALUN_BLOCK_FLOAT : BALUN_UNCOMPRESSED, number % 16 + 1};
}

// Reads the file through, and lists what fits each stream. Free the result even if this fails.
balun_status balun_capture_survey(const char *path, balun_capture_hints hints, balun_capture *out,
                                  balun_error *err);
void balun_capture_free(const balun_capture *capture);
// NULL if the survey saw no such stream.
balun_capture_stream *balun_capture_find(const balun_capture *capture,
                                         const balun_oran_header *header);

// Reads the file again, and writes complex64 [slot, stream, 14, 12 n_prb] for the streams that have
// a grid index. Each slot's numbers are appended to `slots`.
balun_status balun_capture_write_grids(const balun_capture *capture, int n_grids, int n_prb,
                                       balun_device *device, const char *path, json_t *slots,
                                       balun_error *err);

#endif
