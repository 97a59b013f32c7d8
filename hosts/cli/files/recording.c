// Reading a recording in pieces. libsndfile decodes WAV; all else is raw samples from a descriptor,
// taken as they come, so that a live radio's are not held up.
#include "files/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIPE_BYTES = 1 << 20, PATIENCE_MS = 100, MOST_CHANNELS = 1 << 14 };

bool balun_has_ending(const char *path, const char *ending) {
  size_t length = strlen(path), wanted = strlen(ending);
  return length >= wanted && !strcasecmp(path + length - wanted, ending);
}

static size_t sample_bytes(const balun_recording *r) {
  return (size_t)balun_recording_floats(r) * r->encoding.part_bytes;
}

// ---- Opening

static balun_status open_file(const char *path, balun_recording *r, balun_error *err) {
  r->file = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
  return r->file < 0 ? balun_cli_fail_on(path, err) : BALUN_OK;
}

static balun_status measure(balun_recording *r, int64_t header_bytes, int64_t trailing_bytes,
                            balun_error *err) {
  struct stat status;
  off_t start = lseek(r->file, header_bytes, SEEK_CUR);
  if (fstat(r->file, &status) != 0 || (start < 0 && header_bytes + trailing_bytes))
    return balun_cli_fail_on(r->name, err);
  if (S_ISDIR(status.st_mode))
    return balun_cli_fail(err, BALUN_INVALID, "%s: is a folder, expected a recording", r->name);

  // A larger pipe rides out longer stalls. If the system refuses, the present size will do.
  if (S_ISFIFO(status.st_mode)) {
    fcntl(r->file, F_SETPIPE_SZ, PIPE_BYTES);
    r->pipe_bytes = fcntl(r->file, F_GETPIPE_SZ);
  }
  if (!S_ISREG(status.st_mode))
    return BALUN_OK;

  int64_t size_bytes = status.st_size - start - trailing_bytes;
  if (size_bytes < 0)
    return balun_cli_fail(err, BALUN_INVALID, "%s: is shorter than its header and trailer",
                          r->name);
  r->length = size_bytes / (int64_t)sample_bytes(r);
  r->stray_bytes = (size_t)size_bytes % sample_bytes(r);
  return BALUN_OK;
}

static balun_status open_sigmf(const char *path, balun_recording *r, balun_error *err) {
  balun_sigmf meta;
  BALUN_TRY(balun_sigmf_read(path, &meta, err));
  if (meta.channels < 1 || meta.channels > MOST_CHANNELS)
    return balun_cli_fail(err, BALUN_INVALID, "%s: has %" PRId64 " channels, expected 1 to %d",
                          path, meta.channels, MOST_CHANNELS);

  r->encoding = meta.encoding;
  r->channels = meta.channels;
  BALUN_TRY(open_file(meta.data_path, r, err));
  return measure(r, meta.header_bytes, meta.trailing_bytes, err);
}

// libsndfile reads what there is, and says only in its log that the header promised more.
static bool is_cut_short(SNDFILE *sound) {
  char log[4096];
  sf_command(sound, SFC_GET_LOG_INFO, log, sizeof log);
  const char *line = strstr(log, "\ndata : ");
  const char *remark = line ? strstr(line, "(should be") : NULL;
  return remark && remark < strchrnul(line + 1, '\n');
}

static balun_status open_sound(balun_recording *r, balun_error *err) {
  SF_INFO info = {0};
  r->sound = sf_open_fd(r->file, SFM_READ, &info, SF_FALSE);
  if (!r->sound)
    return balun_cli_fail(err, BALUN_INVALID,
                          "%s: is not WAV (%s). Raw samples need --format, as in --format cu8",
                          r->name, sf_strerror(NULL));
  r->channels = info.channels;
  r->is_cut_short = info.seekable && is_cut_short(r->sound);
  r->length = info.seekable ? info.frames : -1;
  return BALUN_OK;
}

balun_status balun_recording_open(const char *path, const char *format, balun_recording *r,
                                  balun_error *err) {
  bool is_standard = !strcmp(path, "-");
  r->name = is_standard ? "standard input" : path;
  r->file = -1;
  r->length = -1;
  r->channels = 1;
  if (!format && (balun_has_ending(path, ".sigmf-meta") || balun_has_ending(path, ".sigmf-data")))
    return open_sigmf(path, r, err);
  if (format && !balun_parse_encoding(format, &r->encoding))
    return balun_cli_fail(err, BALUN_INVALID,
                          "unknown --format '%s': expected cf32, ci16, ci8, cu8, rf32 or another "
                          "of SigMF's data types",
                          format);
  if (!format && is_standard)
    return balun_cli_fail(err, BALUN_INVALID, "standard input needs --format, as in --format cu8");

  BALUN_TRY(open_file(path, r, err));
  const char *dot = strrchr(path, '.');
  if (format || (dot && balun_parse_encoding(dot + 1, &r->encoding)))
    return measure(r, 0, 0, err);

  r->encoding = (balun_encoding){0};
  return open_sound(r, err);
}

void balun_recording_close(const balun_recording *r) {
  if (r->sound)
    sf_close(r->sound);
  if (r->file >= 0)
    close(r->file);
}

// ---- Reading

// Called with a constant size, so that each has a loop of its own.
static inline void decode_parts(balun_encoding e, int size, const unsigned char *bytes,
                                int64_t count, float *out) {
  for (int64_t i = 0; i < count; i++, bytes += size) {
    uint64_t word = 0;
    for (int k = 0; k < size; k++)
      word |= (uint64_t)bytes[e.big_endian ? size - 1 - k : k] << 8 * k;

    uint32_t top = size < 8 ? (uint32_t)word << (32 - 8 * size) : 0;
    if (size == 8) {
      double value;
      memcpy(&value, &word, sizeof value);
      out[i] = (float)value;
    } else if (e.kind == 'f') {
      memcpy(&out[i], &top, sizeof top);
    } else {
      out[i] = (float)(int32_t)(e.kind == 'u' ? top ^ 0x80000000U : top) * 0x1p-31f;
    }
  }
}

static void decode(balun_encoding e, const unsigned char *bytes, int64_t count, float *out) {
  if (e.part_bytes == 1)
    decode_parts(e, 1, bytes, count, out);
  else if (e.part_bytes == 2)
    decode_parts(e, 2, bytes, count, out);
  else if (e.part_bytes == 4)
    decode_parts(e, 4, bytes, count, out);
  else
    decode_parts(e, 8, bytes, count, out);
}

// Its pages need not be filled to the brim for a pipe to be full.
static void watch_pipe(balun_recording *r) {
  int waiting_bytes = 0;
  ioctl(r->file, FIONREAD, &waiting_bytes);
  bool is_full = waiting_bytes >= r->pipe_bytes / 8 * 7;
  r->overruns += is_full && !r->pipe_is_full;
  r->pipe_is_full = is_full;
}

static balun_status read_raw(balun_recording *r, float *out, int64_t most, int64_t *count,
                             balun_error *err) {
  if (poll(&(struct pollfd){.fd = r->file, .events = POLLIN}, 1, PATIENCE_MS) <= 0)
    return BALUN_OK;
  if (r->pipe_bytes > 0)
    watch_pipe(r);

  size_t size = sample_bytes(r), room = most * size;
  room = room < sizeof r->bytes ? room : sizeof r->bytes;
  ssize_t got = read(r->file, r->bytes + r->held_bytes, room - r->held_bytes);
  if (got < 0)
    return errno == EAGAIN || errno == EINTR ? BALUN_OK : balun_cli_fail_on(r->name, err);

  r->ended = got == 0;
  if (r->ended)
    r->stray_bytes = r->held_bytes;
  r->held_bytes += got;
  *count = (int64_t)(r->held_bytes / size);
  decode(r->encoding, r->bytes, *count * balun_recording_floats(r), out);
  r->held_bytes %= size;
  memmove(r->bytes, r->bytes + *count * size, r->held_bytes);
  return BALUN_OK;
}

static balun_status read_sound(balun_recording *r, float *out, int64_t most, int64_t *count,
                               balun_error *err) {
  *count = sf_readf_float(r->sound, out, most);
  r->ended = *count == 0;
  if (sf_error(r->sound))
    return balun_cli_fail(err, BALUN_IO, "%s: %s", r->name, sf_strerror(r->sound));
  return BALUN_OK;
}

balun_status balun_recording_read(balun_recording *r, float *out, int64_t most, int64_t *count,
                                  balun_error *err) {
  *count = 0;
  if (r->length >= 0 && most > r->length - r->samples_read)
    most = r->length - r->samples_read;
  r->ended = most == 0;
  if (r->ended)
    return BALUN_OK;

  BALUN_TRY(r->sound ? read_sound(r, out, most, count, err) : read_raw(r, out, most, count, err));
  r->samples_read += *count;
  return BALUN_OK;
}
