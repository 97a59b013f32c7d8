// Sound files, decoded by libsndfile from memory, as float32 with full scale at 1, or as int16.
#include <sndfile.h>
#include <string.h>

#include "files/files.h"

typedef struct cursor {
  const balun_cli_contents *file;
  sf_count_t position;
} cursor;

static sf_count_t cursor_length(void *user) {
  return (sf_count_t)((cursor *)user)->file->size_bytes;
}

static sf_count_t cursor_tell(void *user) {
  return ((cursor *)user)->position;
}

static sf_count_t cursor_seek(sf_count_t offset, int whence, void *user) {
  cursor *at = user;
  sf_count_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? at->position : cursor_length(at);
  if (__builtin_add_overflow(base, offset, &offset) || offset < 0)
    return -1;
  at->position = offset;
  return offset;
}

static sf_count_t cursor_read(void *to, sf_count_t count, void *user) {
  cursor *at = user;
  sf_count_t left = cursor_length(at) - at->position;
  count = count < left ? count : left;
  if (count <= 0)
    return 0;

  memcpy(to, at->file->data + at->position, (size_t)count);
  at->position += count;
  return count;
}

static balun_status read_frames(const char *path, SNDFILE *sound, const SF_INFO *info,
                                balun_dtype wanted, size_t most_bytes, balun_host_array *out,
                                balun_error *err) {
  if (info->frames < 0 || info->frames > INT64_MAX / (int64_t)sizeof(float) / info->channels)
    return balun_cli_fail(err, BALUN_INVALID, "%s: does not state its length", path);
  if ((size_t)info->frames * info->channels * sizeof(float) > most_bytes)
    return balun_cli_fail(err, BALUN_UNSUPPORTED,
                          "%s: decodes to more than %zu MiB, the limit for this file", path,
                          most_bytes >> 20);

  *out = (balun_host_array){BALUN_F32, {2, {info->frames, info->channels}}, NULL};
  if (wanted == BALUN_C64 && info->channels == 2)
    out->dtype = BALUN_C64;
  if (wanted == BALUN_I16 && (info->format & SF_FORMAT_SUBMASK) == SF_FORMAT_PCM_16)
    out->dtype = BALUN_I16;
  if (out->dtype == BALUN_C64 || info->channels == 1)
    out->shape.rank = 1;

  BALUN_TRY(balun_host_array_allocate(out, err));
  sf_count_t count = out->dtype == BALUN_I16 ? sf_readf_short(sound, out->data, info->frames)
                                             : sf_readf_float(sound, out->data, info->frames);
  if (count != info->frames)
    return balun_cli_fail(err, BALUN_INVALID, "%s: ends before its last sample", path);
  return BALUN_OK;
}

balun_status balun_wav_decode(const balun_cli_contents *file, balun_dtype wanted, size_t most_bytes,
                              balun_host_array *out, balun_error *err) {
  SF_VIRTUAL_IO io = {
      .get_filelen = cursor_length, .seek = cursor_seek, .read = cursor_read, .tell = cursor_tell};
  cursor at = {.file = file};
  SF_INFO info = {0};
  SNDFILE *sound = sf_open_virtual(&io, SFM_READ, &info, &at);
  if (!sound)
    return balun_cli_fail(err, BALUN_INVALID, "%s: is neither .npy nor readable WAV: %s",
                          file->path, sf_strerror(NULL));

  balun_status status = read_frames(file->path, sound, &info, wanted, most_bytes, out, err);
  sf_close(sound);
  return status;
}
