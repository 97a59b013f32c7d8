// `balun bench` and `balun explain` on a saved stream: its rate on noise, and what its engines
// hold.
#include <inttypes.h>
#include <stdlib.h>

#include "commands/commands.h"
#include "common/process.h"

enum { PUSH_BYTES = 1 << 18, MOST_RESULT_BYTES = 1 << 24 };

int64_t balun_cli_stream_piece(const balun_stream *stream) {
  const balun_stream_info *info = balun_stream_describe(stream);
  int64_t piece = 1 + PUSH_BYTES / (int64_t)info->in.size_bytes;
  while (piece > 1 && balun_stream_push_yields(stream, piece) >
                          MOST_RESULT_BYTES / (int64_t)info->out.size_bytes)
    piece /= 2;
  return piece;
}

static balun_status print_rate(const balun_stream_info *info, int64_t piece, double samples_per_s,
                               bool as_json, balun_error *err) {
  const balun_device_info *device = balun_device_describe(info->device);
  if (as_json)
    return balun_cli_print_json(json_pack("{s:s, s:I, s:f}", "device", device->name, "push",
                                          (json_int_t)piece, "samples_per_s", samples_per_s),
                                err);

  printf("%s (%s): %.3f M samples a second, in pushes of %" PRId64 " from the host\n", device->name,
         device->model, samples_per_s / 1e6, piece);
  return BALUN_OK;
}

static balun_status time_pushes(balun_stream *stream, const balun_host_array *in,
                                const balun_host_array *out, const balun_options *options,
                                balun_error *err) {
  int64_t piece = in->shape.dims[0], capacity = out->shape.dims[0], produced, n_pushes = 0;
  BALUN_TRY(balun_stream_push(stream, in->data, piece, out->data, capacity, &produced, err));

  double began = balun_cli_seconds_now(), seconds;
  do {
    BALUN_TRY(balun_stream_push(stream, in->data, piece, out->data, capacity, &produced, err));
    n_pushes++;
    seconds = balun_cli_seconds_now() - began;
  } while (seconds < options->seconds);

  double samples_per_s = (double)(n_pushes * piece) / seconds;
  return print_rate(balun_stream_describe(stream), piece, samples_per_s, options->json, err);
}

static balun_host_array samples_of(const balun_sample_type *type, int64_t count) {
  return (balun_host_array){type->dtype, {2, {count, balun_shape_elements(&type->shape)}}, NULL};
}

static balun_status bench(balun_stream *stream, const balun_options *options, balun_error *err) {
  const balun_stream_info *info = balun_stream_describe(stream);
  int64_t piece = balun_cli_stream_piece(stream);
  balun_host_array in = samples_of(&info->in, piece);
  balun_host_array out =
      samples_of(&info->out, balun_stream_push_yields(stream, piece) + 2 * info->burst);

  balun_status status = balun_cli_invent_array(&in, err);
  if (status == BALUN_OK)
    status = balun_host_array_allocate(&out, err);
  if (status == BALUN_OK)
    status = time_pushes(stream, &in, &out, options, err);
  free(in.data);
  free(out.data);
  return status;
}

static balun_status explain(balun_stream *stream, const balun_options *options, balun_error *err) {
  if (options->json && balun_stream_engine(stream, 1))
    return balun_cli_fail(err, BALUN_INVALID, "--json explains one engine, and %s has several",
                          options->program);

  for (int i = 0; balun_stream_engine(stream, i); i++)
    BALUN_TRY(balun_explain_command(options, balun_stream_engine(stream, i), err));
  return BALUN_OK;
}

balun_status balun_cli_study_stream(balun_cli_command *command, const balun_options *options,
                                    balun_error *err) {
  if (command != balun_bench_command && command != balun_explain_command)
    return balun_cli_fail(err, BALUN_INVALID,
                          "%s is a stream, which only `balun run`, `bench` and `explain` take",
                          options->program);
  if (options->n_inputs || options->tune_seconds > 0)
    return balun_cli_fail(err, BALUN_INVALID,
                          "a stream is timed on noise, with no INPUT or --tune");

  balun_device *device;
  balun_stream *stream;
  BALUN_TRY(balun_device_open(options->device, &device, err));
  BALUN_TRY(balun_stream_load(options->program, device, &stream, err));
  balun_status status = (command == balun_bench_command ? bench : explain)(stream, options, err);
  balun_stream_destroy(stream);
  return status;
}
