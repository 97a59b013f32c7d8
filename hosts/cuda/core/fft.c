// Running cuFFT's plans. A plan has an engine for each direction, in place or not, which is
// compiled on first use. An engine's output may overlap no input, and a GPU wants its arrays
// aligned; where the program's are not so, the data passes through a spare array. On a CPU a large
// batch goes in slices, so that this array stays in the cache.
#include "balun/engine.h"
#include "core/internal.h"

enum { GPU_ALIGNMENT = 16, SLICE_BYTES_A_CORE = 128 << 10 };

typedef struct variant {
  balun_context *context;
  balun_cu_fft_array input, output; // of one slice
  int64_t n_slices, slice_bytes;
  void *spare_input, *spare_before, *spare_output;
} variant;

struct balun_cu_fft {
  balun_cu_object object;
  balun_cu_fft_config config;
  variant variants[2][2]; // by whether it is the inverse, and in place
};

static void release(void *self) {
  balun_cu_fft *plan = self;
  for (int i = 0; i < 4; i++) {
    variant *v = &plan->variants[i / 2][i % 2];
    balun_context_destroy(v->context);
    balun_memory_free(balun_cu_device, v->spare_input);
    balun_memory_free(balun_cu_device, v->spare_before);
    balun_memory_free(balun_cu_device, v->spare_output);
  }
}

cudaError_t balun_cu_fft_create(const balun_cu_fft_config *config, balun_cu_fft **out) {
  balun_cu_fft_array output = balun_cu_fft_lay_out(config, true, false);
  if (!balun_cu_fft_is_nested(&output))
    return balun_cu_lacks("an FFT whose output batches overlap");

  BALUN_CU_TRY(balun_cu_object_create(BALUN_CU_FFT, sizeof **out, NULL, release, out));
  (*out)->config = *config;
  return cudaSuccess;
}

static bool holds(const void *memory, balun_cu_fft_array array) {
  balun_cu_range range = balun_cu_range_of(memory);
  if (!range.start)
    return memory && balun_cu_attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
  return balun_cu_device_address(memory) &&
         array.span_bytes <= range.size_bytes - ((const char *)memory - range.start);
}

cudaError_t balun_cu_check_transform(const balun_cu_transform *t) {
  BALUN_CU_TRY(balun_cu_check(t->plan, BALUN_CU_FFT));
  bool in_place = t->input == t->output;
  bool fits = holds(t->input, balun_cu_fft_lay_out(&t->plan->config, false, in_place)) &&
              holds(t->output, balun_cu_fft_lay_out(&t->plan->config, true, in_place));
  return fits ? cudaSuccess : cudaErrorInvalidValue;
}

// The distance between the transforms of a batch in place, or 0 unless each keeps to its own part.
static int64_t own_bytes(balun_cu_fft_config config) {
  config.shape.dims[0] = 1;
  balun_cu_fft_array in = balun_cu_fft_lay_out(&config, false, true);
  balun_cu_fft_array out = balun_cu_fft_lay_out(&config, true, true);
  size_t distance = in.layout.strides[0] * balun_dtype_size(in.dtype);
  bool is_own = distance == out.layout.strides[0] * balun_dtype_size(out.dtype) &&
                in.span_bytes <= distance && out.span_bytes <= distance;
  return is_own ? (int64_t)distance : 0;
}

// Slices are equal, so that one engine serves all, and long enough to be worth a run each.
static int64_t batch_of_slice(const balun_cu_fft_config *config) {
  const balun_device_info *device = balun_cu_device_info();
  int64_t batch = config->shape.dims[0], each_bytes = own_bytes(*config);
  if (device->kind != BALUN_DEVICE_CPU || !each_bytes)
    return batch;

  int64_t most = (int64_t)SLICE_BYTES_A_CORE * device->cores / each_bytes + 1;
  for (int64_t count = most; count < batch && 4 * count >= most; count--)
    if (batch % count == 0)
      return count;
  return batch;
}

static balun_status compile(variant *v, balun_cu_fft_config config, bool is_inverse, bool in_place,
                            balun_error *err) {
  int64_t batch = in_place ? batch_of_slice(&config) : config.shape.dims[0];
  v->n_slices = config.shape.dims[0] / batch;
  v->slice_bytes = batch * own_bytes(config);
  config.shape.dims[0] = batch;
  v->input = balun_cu_fft_lay_out(&config, false, in_place);
  v->output = balun_cu_fft_lay_out(&config, true, in_place);

  balun_graph *g;
  balun_engine *engine = NULL;
  BALUN_TRY(balun_graph_create(&g, err));
  balun_cu_fft_build(g, &config, is_inverse, in_place);
  balun_status status = balun_compile(g, balun_cu_device, &engine, err);
  balun_graph_destroy(g);

  if (status == BALUN_OK)
    status = balun_context_create_on(engine, balun_cu_queue, &v->context, err);
  balun_engine_destroy(engine);
  return status;
}

static bool is_aligned(const void *memory) {
  return balun_cu_device_info()->kind == BALUN_DEVICE_CPU || (uintptr_t)memory % GPU_ALIGNMENT == 0;
}

static balun_status reserve(void **spare, size_t size_bytes, balun_error *err) {
  return *spare ? BALUN_OK : balun_memory_allocate(balun_cu_device, size_bytes, spare, err);
}

// Through `spare`, unless that is NULL.
static balun_status bind_input(variant *v, int number, const void *memory, size_t size_bytes,
                               void **spare, balun_error *err) {
  if (spare) {
    BALUN_TRY(reserve(spare, size_bytes, err));
    BALUN_TRY(balun_queue_copy(balun_cu_queue, *spare, memory, size_bytes, err));
  }
  return balun_context_bind_input(v->context, number, spare ? *spare : memory, size_bytes, err);
}

static balun_status run(variant *v, const char *input, char *output, balun_error *err) {
  size_t input_bytes = v->input.span_bytes, output_bytes = v->output.span_bytes;
  bool overlap = (uintptr_t)input < (uintptr_t)output + output_bytes &&
                 (uintptr_t)output < (uintptr_t)input + input_bytes;

  void **spare = overlap || !is_aligned(input) ? &v->spare_input : NULL;
  BALUN_TRY(bind_input(v, 0, input, input_bytes, spare, err));
  if (v->output.has_gaps)
    BALUN_TRY(bind_input(v, 1, output, output_bytes, &v->spare_before, err));

  bool is_direct = is_aligned(output);
  if (!is_direct)
    BALUN_TRY(reserve(&v->spare_output, output_bytes, err));
  void *to = is_direct ? output : v->spare_output;
  BALUN_TRY(balun_context_bind_output(v->context, 0, to, output_bytes, err));
  BALUN_TRY(balun_context_run(v->context, err));
  return is_direct ? BALUN_OK : balun_queue_copy(balun_cu_queue, output, to, output_bytes, err);
}

cudaError_t balun_cu_run_transform(const balun_cu_transform *t) {
  bool in_place = t->input == t->output;
  variant *v = &t->plan->variants[t->is_inverse][in_place];

  balun_error err;
  if (!v->context)
    BALUN_CU_TRY(balun_cu_result(compile(v, t->plan->config, t->is_inverse, in_place, &err), &err));

  for (int64_t n = 0; n < v->n_slices; n++) {
    int64_t at = n * v->slice_bytes;
    BALUN_CU_TRY(
        balun_cu_result(run(v, (const char *)t->input + at, (char *)t->output + at, &err), &err));
  }
  return cudaSuccess;
}
