// As much of XLA's foreign function interface as a handler needs. Its structs only ever grow at
// their ends, so these are prefixes of those in jaxlib's xla/ffi/api/c_api.h, versions 0.3 and 0.4.
#ifndef BALUN_PYTHON_XLA_H
#define BALUN_PYTHON_XLA_H

#include <stddef.h>
#include <stdint.h>

enum {
  XLA_API_MAJOR = 0,
  XLA_API_MINOR = 3,
  XLA_EXTENSION_METADATA = 1,
  XLA_ERROR_INTERNAL = 13,
  XLA_ATTRIBUTE_SCALAR = 3,
  XLA_TYPE_U64 = 9,
};

typedef struct xla_error xla_error;

typedef struct xla_header {
  size_t struct_size;
  struct xla_extension *extension;
} xla_header;

typedef struct xla_version {
  xla_header header;
  int major, minor;
} xla_version;

typedef struct xla_metadata {
  size_t struct_size;
  xla_version version;
  uint32_t traits;
} xla_metadata;

typedef struct xla_extension {
  size_t struct_size;
  int type;
  struct xla_extension *next;
  xla_metadata *metadata; // if the type is XLA_EXTENSION_METADATA
} xla_extension;

typedef struct xla_error_request {
  xla_header header;
  const char *message;
  int code;
} xla_error_request;

typedef struct xla_stream_request {
  xla_header header;
  void *execution, *stream;
} xla_stream_request;

typedef struct xla_ordinal_request {
  xla_header header;
  void *execution;
  int32_t ordinal;
} xla_ordinal_request;

typedef struct xla_api {
  xla_header header;
  xla_version version;
  const void *internal;
  xla_error *(*create_error)(xla_error_request *);
  void (*before_stream[3])(void);
  xla_error *(*get_stream)(xla_stream_request *);
  void (*before_ordinal[12])(void);
  xla_error *(*get_ordinal)(xla_ordinal_request *);
} xla_api;

typedef struct xla_buffer {
  xla_header header;
  int dtype;
  void *data;
  int64_t rank, *dims;
} xla_buffer;

typedef struct xla_buffers {
  xla_header header;
  int64_t count;
  int *kinds;
  xla_buffer **items;
} xla_buffers;

typedef struct xla_scalar {
  int dtype;
  void *value;
} xla_scalar;

typedef struct xla_attributes {
  xla_header header;
  int64_t count;
  int *kinds;
  void *names, **items;
} xla_attributes;

typedef struct xla_call {
  xla_header header;
  const xla_api *api;
  void *execution;
  int stage;
  xla_buffers arguments, results;
  xla_attributes attributes;
} xla_call;

#endif
