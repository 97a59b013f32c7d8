// A capture goes in, and its streams come out, each with the set-ups that fit its packets.
//
// A static set-up puts neither the compression nor the carrier on the wire. So every message is
// tried under every guess, and those guesses fit under which most messages end where their last
// section does. A few damaged packets therefore spoil nothing.
#include <stdlib.h>
#include <string.h>

#include "capture/capture.h"
#include "capture/pcap_file.h"

enum { LEAST_USUAL_WIDTH = 8 };

// ---- Streams

// The DU sends all of the C-plane, and the downlink.
static bool is_from_du(const balun_oran_header *header) {
  return header->plane == BALUN_ORAN_CONTROL || header->direction == BALUN_DOWNLINK;
}

balun_capture_stream *balun_capture_find(const balun_capture *capture,
                                         const balun_oran_header *header) {
  const uint8_t *du = is_from_du(header) ? header->source : header->destination;
  const uint8_t *ru = is_from_du(header) ? header->destination : header->source;

  for (int i = 0; i < capture->n_streams; i++) {
    balun_capture_stream *s = capture->streams[i];
    if (s->eaxc == header->eaxc && s->direction == header->direction && s->vlan == header->vlan &&
        s->filter == header->filter && !memcmp(s->du, du, 6) && !memcmp(s->ru, ru, 6))
      return s;
  }
  return NULL;
}

static balun_status add_stream(balun_capture *capture, const balun_oran_header *header,
                               balun_capture_stream **out, balun_error *err) {
  if (capture->n_streams == BALUN_CAPTURE_MAX_STREAMS)
    return balun_cli_fail(err, BALUN_UNSUPPORTED, "%s has more than %d streams", capture->path,
                          BALUN_CAPTURE_MAX_STREAMS);
  balun_capture_stream *s = calloc(1, sizeof *s);
  if (!s)
    return balun_cli_no_memory(err);

  memcpy(is_from_du(header) ? s->du : s->ru, header->source, 6);
  memcpy(is_from_du(header) ? s->ru : s->du, header->destination, 6);
  s->vlan = header->vlan;
  s->eaxc = header->eaxc;
  s->filter = header->filter;
  s->direction = header->direction;
  s->grid_index = -1;
  *out = capture->streams[capture->n_streams++] = s;
  return BALUN_OK;
}

static int compare_streams(const void *left, const void *right) {
  const balun_capture_stream *a = *(balun_capture_stream *const *)left;
  const balun_capture_stream *b = *(balun_capture_stream *const *)right;
  int keys[] = {(int)a->direction - (int)b->direction,
                memcmp(a->ru, b->ru, 6),
                memcmp(a->du, b->du, 6),
                a->filter - b->filter,
                a->vlan - b->vlan,
                a->eaxc - b->eaxc};

  size_t k = 0;
  while (k + 1 < sizeof keys / sizeof *keys && !keys[k])
    k++;
  return keys[k];
}

// ---- Guesses

static balun_oran_setup guess(int number) {
  return number == BALUN_CAPTURE_FORMATS
             ? (balun_oran_setup){.has_header = true}
             : (balun_oran_setup){.format = balun_capture_format(number)};
}

static void try_guess(balun_oran_message message, balun_oran_setup setup,
                      balun_capture_trial *trial) {
  int implied = balun_oran_implied_prbs(&message, &setup);
  setup.n_prb = implied < 0 ? BALUN_ORAN_MAX_PRB : implied;

  size_t padding_bytes;
  if (setup.n_prb > BALUN_ORAN_MAX_PRB ||
      balun_oran_check(&message, &setup, &padding_bytes) != BALUN_ORAN_GOOD)
    return;

  int end = 0;
  for (balun_oran_section s; balun_oran_next_section(&message, &s);) {
    int last = s.start_prb + (s.n_prb - 1) * (1 + s.every_other);
    end = last >= end ? last + 1 : end;
    trial->formats |=
        1u << ((s.format.compression == BALUN_BLOCK_FLOAT ? 0 : 16) + s.format.width - 1);
  }

  trial->n_exact += !padding_bytes;
  if (implied < 0)
    trial->partial[end]++;
  else
    trial->whole[implied]++;
}

// With a carrier of `n_prb`, or with the one that most messages fit if that is -1.
static balun_capture_fit fit_of(const balun_capture_stream *s, int number, int n_prb) {
  const balun_capture_trial *trial = &s->trials[number];
  balun_capture_fit fit = {.setup = guess(number), .formats = trial->formats};

  uint64_t n_partial = 0;
  for (int n = 1; n <= (n_prb < 0 ? BALUN_ORAN_MAX_PRB : n_prb); n++) {
    n_partial += trial->partial[n];
    if (n == n_prb || (n_prb < 0 && n_partial + trial->whole[n] > fit.n_messages)) {
      fit.n_messages = n_partial + trial->whole[n];
      fit.is_whole = trial->whole[n];
      fit.setup.n_prb = n;
    }
  }
  return fit;
}

// TS 38.104, tables 5.3.2-1 and 5.3.2-2, and the carriers of LTE.
static bool is_standard_carrier(int n_prb) {
  static const int carriers[] = {6,   11,  15,  18,  24,  25,  31,  32,  38,  44,
                                 50,  51,  52,  58,  65,  66,  75,  78,  79,  92,
                                 93,  100, 106, 107, 119, 121, 132, 133, 135, 160,
                                 162, 188, 189, 216, 217, 242, 245, 264, 270, 273};
  for (size_t i = 0; i < sizeof carriers / sizeof *carriers; i++)
    if (carriers[i] == n_prb)
      return true;
  return false;
}

static bool obeys(const balun_capture_fit *fit, balun_capture_hints hints) {
  for (int number = 0; number < BALUN_CAPTURE_FORMATS; number++) {
    balun_iq_format format = balun_capture_format(number);
    if (fit->formats >> number & 1 && (hints.width < 0 || hints.width == format.width) &&
        (hints.compression < 0 || hints.compression == (int)format.compression))
      return true;
  }
  return false;
}

// The one fit that agrees with the hints, or else the only one whose carrier a standard has.
static void choose(balun_capture_stream *s, const int *numbers, balun_capture_hints hints) {
  balun_capture_fit any = {0}, standard = {0};
  int n_any = 0, n_standard = 0;

  for (int i = 0; i < s->n_fits; i++) {
    balun_capture_fit fit = fit_of(s, numbers[i], hints.n_prb);
    if (!obeys(&fit, hints) || 10 * fit.n_messages < 9 * s->fits[i].n_messages)
      continue;

    any = fit;
    n_any++;
    if (fit.is_whole && is_standard_carrier(fit.setup.n_prb)) {
      standard = fit;
      n_standard++;
    }
  }

  if (n_any == 1 || n_standard == 1)
    s->chosen = n_any == 1 ? any : standard;
}

// Padding makes a fit worse, as narrower samples with more of it may fit too.
static void find_fits(balun_capture_stream *s, balun_capture_hints hints) {
  int numbers[BALUN_CAPTURE_GUESSES];
  uint64_t best = 0;

  for (int number = 0; number < BALUN_CAPTURE_GUESSES; number++) {
    balun_capture_fit fit = fit_of(s, number, -1);
    int width = fit.setup.format.width;
    bool is_rare = !fit.setup.has_header && width < LEAST_USUAL_WIDTH && width != hints.width;
    uint64_t score = fit.n_messages + s->trials[number].n_exact;
    if (is_rare || 2 * fit.n_messages < s->n_user || !score || score < best)
      continue;

    s->n_fits = score > best ? 0 : s->n_fits;
    best = score;
    numbers[s->n_fits] = number;
    s->fits[s->n_fits++] = fit;
  }
  choose(s, numbers, hints);
}

// ---- The file

static balun_status take_message(balun_capture *capture, const balun_oran_message *message,
                                 balun_oran_verdict verdict, balun_error *err) {
  capture->n_foreign += verdict == BALUN_ORAN_FOREIGN;
  capture->n_unsupported += verdict == BALUN_ORAN_UNSUPPORTED;
  capture->n_malformed += verdict == BALUN_ORAN_MALFORMED;
  if (verdict != BALUN_ORAN_GOOD)
    return BALUN_OK;

  balun_capture_stream *s = balun_capture_find(capture, &message->header);
  if (!s)
    BALUN_TRY(add_stream(capture, &message->header, &s, err));
  if (message->header.plane == BALUN_ORAN_CONTROL) {
    s->n_control++;
    return BALUN_OK;
  }

  s->last = message->header;
  if (!s->n_user++)
    s->first = s->last;
  for (int number = 0; number < BALUN_CAPTURE_GUESSES; number++)
    try_guess(*message, guess(number), &s->trials[number]);
  return BALUN_OK;
}

static balun_status take_frames(balun_capture *capture, balun_pcap_reader *reader,
                                balun_error *err) {
  for (balun_frame frame; balun_pcap_read(reader, &frame);) {
    balun_oran_message message;
    balun_oran_verdict verdict = balun_oran_read(frame.data, frame.size_bytes, &message);
    do
      BALUN_TRY(take_message(capture, &message, verdict, err));
    while (balun_oran_read_next(frame.data, frame.size_bytes, &message, &verdict));
  }

  capture->n_frames = reader->n_frames;
  capture->is_cut = reader->is_cut;
  return BALUN_OK;
}

balun_status balun_capture_survey(const char *path, balun_capture_hints hints, balun_capture *out,
                                  balun_error *err) {
  *out = (balun_capture){.path = path};
  balun_pcap_reader *reader;
  BALUN_TRY(balun_pcap_open(path, &reader, err));
  balun_status status = take_frames(out, reader, err);
  balun_pcap_close(reader);
  BALUN_TRY(status);

  qsort(out->streams, (size_t)out->n_streams, sizeof *out->streams, compare_streams);
  for (int i = 0; i < out->n_streams; i++) {
    balun_capture_stream *s = out->streams[i];
    find_fits(s, hints);

    const balun_capture_fit *fit = s->chosen.n_messages ? &s->chosen : s->fits;
    out->n_malformed += s->filter ? 0 : s->n_user - (s->n_fits ? fit->n_messages : 0);
  }
  return BALUN_OK;
}

void balun_capture_free(const balun_capture *capture) {
  for (int i = 0; i < capture->n_streams; i++)
    free(capture->streams[i]);
}
