// SigMF 1.x metadata: where a recording's samples are, and how they are encoded.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "files/recording.h"

enum { MOST_METADATA_BYTES = 256 << 20 }; // room for a million annotations

#define REFUSE(format, ...) balun_cli_fail(err, BALUN_INVALID, "%s: " format, path, ##__VA_ARGS__)

bool balun_parse_encoding(const char *text, balun_encoding *out) {
  static const char *const parts[] = {"f32", "f64", "i32", "i16", "i8", "u32", "u16", "u8"};
  int domain = tolower((unsigned char)text[0]);
  if (domain != 'c' && domain != 'r')
    return false;

  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
    if (strncasecmp(text + 1, parts[i], strlen(parts[i])) != 0)
      continue;
    const char *order = text + 1 + strlen(parts[i]);
    *out = (balun_encoding){domain == 'c', !strcasecmp(order, "_be"), parts[i][0],
                            (int)strtol(parts[i] + 1, NULL, 10) / 8};
    return !*order || out->big_endian || !strcasecmp(order, "_le");
  }
  return false;
}

// Leaves `out` as it is if the field is absent.
static balun_status read_count(const char *path, const json_t *object, const char *key,
                               int64_t *out, balun_error *err) {
  const json_t *field = json_object_get(object, key);
  if (!field)
    return BALUN_OK;

  double value = json_number_value(field);
  if (!json_is_number(field) || value < 0 || value > 0x1p53 || value != (double)(int64_t)value)
    return REFUSE("%s must be a whole number", key);
  *out = (int64_t)value;
  return BALUN_OK;
}

static balun_status read_captures(const char *path, const json_t *captures, balun_sigmf *out,
                                  balun_error *err) {
  for (size_t i = 0; i < json_array_size(captures); i++) {
    int64_t start = 0, header_bytes = 0;
    BALUN_TRY(read_count(path, json_array_get(captures, i), "core:sample_start", &start, err));
    BALUN_TRY(
        read_count(path, json_array_get(captures, i), "core:header_bytes", &header_bytes, err));
    if (header_bytes && (i || start))
      return REFUSE("core:header_bytes is supported only before the first sample");
    out->header_bytes += header_bytes;
  }
  return BALUN_OK;
}

static balun_status read_fields(const char *path, const json_t *root, balun_sigmf *out,
                                balun_error *err) {
  const json_t *global = json_object_get(root, "global");
  const char *datatype = json_string_value(json_object_get(global, "core:datatype"));
  if (!datatype || !balun_parse_encoding(datatype, &out->encoding))
    return REFUSE("expected a core:datatype such as cf32_le in \"global\", got %s",
                  datatype ? datatype : "none");
  if (json_is_true(json_object_get(global, "core:metadata_only")))
    return REFUSE("has no samples, since it says core:metadata_only");

  // A dataset of another name lies in the same folder.
  const char *dataset = json_string_value(json_object_get(global, "core:dataset"));
  if (dataset && strchr(dataset, '/'))
    return REFUSE("core:dataset must be a file's name, without a folder");
  if (dataset) {
    int folder_length = (int)(basename(path) - path);
    snprintf(out->data_path, sizeof out->data_path, "%.*s%s", folder_length, path, dataset);
  }

  BALUN_TRY(read_count(path, global, "core:num_channels", &out->channels, err));
  BALUN_TRY(read_count(path, global, "core:trailing_bytes", &out->trailing_bytes, err));
  return read_captures(path, json_object_get(root, "captures"), out, err);
}

balun_status balun_sigmf_read(const char *path, balun_sigmf *out, balun_error *err) {
  *out = (balun_sigmf){.channels = 1};
  char meta_path[sizeof out->data_path];
  int stem_length = (int)(strlen(path) - strlen("meta"));
  bool upper = isupper((unsigned char)path[stem_length]);
  snprintf(meta_path, sizeof meta_path, "%.*s%s", stem_length, path, upper ? "META" : "meta");
  snprintf(out->data_path, sizeof meta_path, "%.*s%s", stem_length, path, upper ? "DATA" : "data");

  json_t *root;
  BALUN_TRY(balun_cli_read_json(meta_path, MOST_METADATA_BYTES,
                                JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &root, err));
  balun_status status = read_fields(meta_path, root, out, err);
  json_decref(root);
  return status;
}
