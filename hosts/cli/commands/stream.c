// `balun run` on a saved stream: a recording or a pipe goes through it in pieces, in constant
// memory. Results are written as they come, so however the run ends, those so far are kept.
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands/commands.h"
#include "common/process.h"
#include "files/recording.h"

enum { BAR_WIDTH = 30 };

typedef struct job {
  const char *path; // of the output
  balun_stream *stream;
  const balun_stream_info *info;
  FILE *file;
  bool is_npy;
  float *in;
  char *out;
  int64_t piece, capacity, written; // in samples
  balun_recording recording;
} job;

static volatile sig_atomic_t stopped_by;

static void stop(int number) {
  stopped_by = number;
}

bool balun_cli_is_stream(const char *path) {
  struct stat status;
  FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL;
  if (!file)
    return false;

  char start[8];
  bool is_stream = balun_is_saved_stream(start, fread(start, 1, sizeof start, file));
  fclose(file);
  return is_stream;
}

// ---- The output

// The header of a .npy file is brought up to date after each piece, so the file is always whole.
static bool write_header(const job *j) {
  const balun_sample_type *type = &j->info->out;
  balun_shape shape = {type->shape.rank + 1, {j->written}};
  memcpy(shape.dims + 1, type->shape.dims, type->shape.rank * sizeof *shape.dims);
  if (fseek(j->file, 0, SEEK_SET) != 0)
    return false;
  balun_npy_encode_header(type->dtype, &shape, true, j->file);
  return fseek(j->file, 0, SEEK_END) == 0;
}

// This waits for the first samples, so that a radio which fails to start costs no old file.
static balun_status open_output(job *j, balun_error *err) {
  j->is_npy = balun_has_ending(j->path, ".npy");
  j->file = strcmp(j->path, "-") ? fopen(j->path, "wb") : stdout;
  return j->file && (!j->is_npy || write_header(j)) ? BALUN_OK : balun_cli_fail_on(j->path, err);
}

static balun_status write_results(job *j, int64_t count, balun_error *err) {
  if (fwrite(j->out, j->info->out.size_bytes, count, j->file) != (size_t)count || fflush(j->file))
    return balun_cli_fail_on(j->path, err);
  j->written += count;
  return !j->is_npy || write_header(j) ? BALUN_OK : balun_cli_fail_on(j->path, err);
}

static balun_status check_output(const job *j, balun_error *err) {
  if (balun_has_ending(j->path, ".wav") || balun_has_ending(j->path, ".sigmf-meta"))
    return balun_cli_fail(err, BALUN_INVALID, "%s: a stream writes .npy or raw samples", j->path);

  // The samples may be in a file that the command line does not name.
  struct stat in, out;
  bool is_standard = !strcmp(j->path, "-");
  if (!fstat(j->recording.file, &in) && S_ISREG(in.st_mode) &&
      !(is_standard ? fstat(STDOUT_FILENO, &out) : stat(j->path, &out)) &&
      in.st_dev == out.st_dev && in.st_ino == out.st_ino)
    return balun_cli_fail(err, BALUN_INVALID, "-o %s would overwrite the recording", j->path);
  if (is_standard && isatty(STDOUT_FILENO))
    return balun_cli_fail(err, BALUN_INVALID, "-o - would write raw samples to a terminal");
  return BALUN_OK;
}

static balun_status make_room(job *j, int64_t count, balun_error *err) {
  if (count <= j->capacity)
    return BALUN_OK;
  char *larger = reallocarray(j->out, count, j->info->out.size_bytes);
  if (!larger)
    return balun_cli_no_memory(err);
  j->out = larger;
  j->capacity = count;
  return BALUN_OK;
}

// ---- Running

static balun_status check_samples(const job *j, balun_error *err) {
  const balun_recording *r = &j->recording;
  const balun_sample_type *type = &j->info->in;
  bool type_fits =
      type->dtype == BALUN_C64 || (type->dtype == BALUN_F32 && !r->encoding.is_complex);
  if (type_fits && type->size_bytes == balun_recording_floats(r) * sizeof(float))
    return BALUN_OK;
  return balun_cli_fail(
      err, BALUN_INVALID, "%s has %" PRId64 " %s channel%s, but each sample of the stream is %s",
      r->name, r->channels, r->encoding.is_complex ? "complex" : "real",
      r->channels == 1 ? "" : "s", balun_cli_name_type(type->dtype, &type->shape).text);
}

static balun_status start(job *j, const balun_options *options, balun_error *err) {
  balun_device *device;
  BALUN_TRY(balun_device_open(options->device, &device, err));
  BALUN_TRY(balun_stream_load(options->program, device, &j->stream, err));
  j->info = balun_stream_describe(j->stream);
  BALUN_TRY(balun_recording_open(options->inputs[0], options->format, &j->recording, err));
  BALUN_TRY(check_samples(j, err));

  j->piece = balun_cli_stream_piece(j->stream);
  j->in = calloc(j->piece, j->info->in.size_bytes);
  if (!j->in)
    return balun_cli_no_memory(err);
  BALUN_TRY(make_room(j, 1, err));
  return check_output(j, err);
}

static void show_progress(const balun_recording *r, double seconds) {
  double done = (double)r->samples_read;
  fputc('\r', stderr);
  if (r->length > 0) {
    double share = done / (double)r->length;
    fprintf(stderr, "[%-*.*s] %3d%%  ", BAR_WIDTH, (int)(share * BAR_WIDTH),
            "##############################", (int)(100 * share));
  }
  fprintf(stderr, "%.1f M samples, %.1f M/s", done / 1e6, done / 1e6 / seconds);
  if (r->pipe_bytes > 0)
    fprintf(stderr, ", %" PRIu64 " overruns", r->overruns);
  fputs("\033[K", stderr);
}

static balun_status pass_piece(job *j, balun_error *err) {
  int64_t count, produced;
  BALUN_TRY(balun_recording_read(&j->recording, j->in, j->piece, &count, err));
  if (count > 0 && !j->file)
    BALUN_TRY(open_output(j, err));
  BALUN_TRY(make_room(j, balun_stream_push_yields(j->stream, count), err));
  BALUN_TRY(balun_stream_push(j->stream, j->in, count, j->out, j->capacity, &produced, err));
  return produced ? write_results(j, produced, err) : BALUN_OK;
}

static balun_status pass_all(job *j, balun_error *err) {
  // A second Ctrl-C ends the process at once.
  struct sigaction action = {.sa_handler = stop, .sa_flags = SA_RESTART | SA_RESETHAND};
  sigaction(SIGINT, &action, NULL);

  bool on_terminal = isatty(STDERR_FILENO);
  double began = balun_cli_seconds_now(), shown = 0;
  balun_status status = BALUN_OK;
  while (status == BALUN_OK && !j->recording.ended && !stopped_by) {
    status = pass_piece(j, err);
    double seconds = balun_cli_seconds_now() - began;
    if (on_terminal && (shown == 0 || seconds > shown + 0.1))
      show_progress(&j->recording, shown = seconds);
  }
  if (on_terminal)
    fputs("\r\033[K", stderr);
  BALUN_TRY(status);
  if (!j->file && stopped_by)
    return BALUN_OK;
  if (!j->file)
    return balun_cli_fail(err, BALUN_INVALID, "%s has no samples", j->recording.name);

  int64_t produced;
  BALUN_TRY(make_room(j, balun_stream_finish_yields(j->stream), err));
  BALUN_TRY(balun_stream_finish(j->stream, j->out, j->capacity, &produced, err));
  return write_results(j, produced, err);
}

static balun_status report(const job *j, bool as_json, balun_error *err) {
  const balun_recording *r = &j->recording;
  if (r->is_cut_short)
    fprintf(stderr, "balun: %s is cut short: it ends before the length in its header\n", r->name);
  if (r->stray_bytes)
    fprintf(stderr,
            "balun: %s ends in the middle of a sample: it is cut short, or of another type\n",
            r->name);
  if (as_json)
    return balun_cli_print_json(
        json_pack("{s:s, s:I, s:I, s:I}", "device", balun_device_describe(j->info->device)->name,
                  "samples_in", (json_int_t)r->samples_read, "samples_out", (json_int_t)j->written,
                  "overruns", (json_int_t)r->overruns),
        err);

  fprintf(stderr, "%" PRId64 " samples in, %" PRId64 " out", r->samples_read, j->written);
  if (r->pipe_bytes > 0)
    fprintf(stderr, ", %" PRIu64 " overruns", r->overruns);
  fputc('\n', stderr);
  return BALUN_OK;
}

balun_status balun_cli_run_stream(const balun_options *options, balun_error *err) {
  if (options->n_inputs != 1 || options->n_outputs != 1 || options->tune_seconds > 0)
    return balun_cli_fail(err, BALUN_INVALID, "a stream takes one INPUT, one -o, and no --tune");
  if (options->json && !strcmp(options->outputs[0], "-"))
    return balun_cli_fail(err, BALUN_INVALID, "--json and -o - both need standard output");

  static job j;
  j.path = options->outputs[0];
  j.recording.file = -1;
  balun_status status = start(&j, options, err);
  if (status == BALUN_OK)
    status = pass_all(&j, err);
  if (j.file && j.file != stdout && fclose(j.file) != 0 && status == BALUN_OK)
    status = balun_cli_fail_on(j.path, err);
  if (status == BALUN_OK)
    status = report(&j, options->json, err);

  balun_recording_close(&j.recording);
  balun_stream_destroy(j.stream);
  free(j.in);
  free(j.out);
  if (fflush(stdout) != 0 && status == BALUN_OK)
    return balun_cli_fail_on("standard output", err);
  return status == BALUN_OK && stopped_by ? balun_cli_fail(err, BALUN_CANCELLED, "%s", "") : status;
}
