#include "kernel/dialect.h"

#include "base/embed.h"

BALUN_EMBED(balun_prelude_vector_c, "kernel/prelude/vector_c.inc");
BALUN_EMBED(balun_prelude_threads, "kernel/prelude/threads.inc");
BALUN_EMBED(balun_prelude_cpp, "kernel/prelude/cpp.inc");
BALUN_EMBED(balun_prelude_ptx, "kernel/prelude/ptx.inc");
BALUN_EMBED(balun_prelude_tiles, "kernel/prelude/tiles.inc");
BALUN_EMBED(balun_prelude_cuda, "kernel/prelude/cuda.inc");
BALUN_EMBED(balun_prelude_hip, "kernel/prelude/hip.inc");
BALUN_EMBED(balun_prelude_opencl_types, "kernel/prelude/opencl_types.inc");
BALUN_EMBED(balun_prelude_opencl, "kernel/prelude/opencl.inc");

const char *const balun_type_names[BALUN_DTYPE_COUNT] = {
    "b32", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64",
};

static bool is_stable_argument(const balun_kernel *k, int argument) {
  BALUN_EACH (buffer, k->buffers)
    if ((*buffer)->argument == argument)
      return (*buffer)->is_stable;
  return false;
}

static void print_sizes(balun_text *text, const balun_kernel *k) {
  for (int i = 0; i < k->n_sizes; i++)
    balun_print(text, ", int s%d", i);
}

static void print_tiles(balun_text *text, const balun_kernel *k) {
  balun_print(text, "%s\n", k->target->has_matrix_units ? balun_prelude_tiles : "");
}

// ---- CUDA and HIP

static void cuda_prelude(balun_text *text, const balun_kernel *k) {
  balun_print(text,
              "#define NVIDIA_ARCH __CUDA_ARCH__\n#define WORDS(n) uint##n\n\n%s\n%s\n%s\n%s\n",
              balun_prelude_cpp, balun_prelude_threads, balun_prelude_ptx, balun_prelude_cuda);
  print_tiles(text, k);
}

// The C library, which some of HIP's headers include, has a function called `index`.
static void hip_prelude(balun_text *text, const balun_kernel *k) {
  balun_print(text,
              "#define SHUFFLES 1\n#define SUBGROUP_LANES %d\n#define index index_t\n"
              "#define WORDS(n) unsigned __attribute__((vector_size(4 * n)))\n\n%s\n%s\n%s\n",
              k->target->subgroup_lanes, balun_prelude_cpp, balun_prelude_threads,
              balun_prelude_hip);
}

// Only stable memory is `restrict`: loads through such a pointer may move above the wait for the
// previous kernel.
static void open_cpp(balun_text *text, const balun_kernel *k) {
  balun_print(text, "\n%s(", k->name);
  for (int i = 0; i < k->n_arguments; i++)
    balun_print(text, "%s%sp%d", i ? ", " : "",
                is_stable_argument(k, i) ? "const char *__restrict__ " : "char *", i);
  print_sizes(text, k);
  balun_print(text, ") {\n"
                    "  extern __shared__ __attribute__((aligned(128))) char local[];\n"
                    "  const index i0 = threadIdx.x, i1 = blockIdx.x;\n");
}

static void open_cuda(balun_text *text, const balun_kernel *k) {
  balun_print(text, "extern \"C\" __global__ void __launch_bounds__(%d, %d)", k->lanes,
              k->resident_groups);
  open_cpp(text, k);
}

static void open_hip(balun_text *text, const balun_kernel *k) {
  balun_print(text, "extern \"C\" __global__ void __launch_bounds__(%d)", k->lanes);
  open_cpp(text, k);
}

// ---- OpenCL C

static void define_packs(balun_text *text, balun_dtype dtype) {
  static const char *const words[] = {[2] = "ushort", [4] = "uint", [8] = "uint2", [16] = "uint4"};
  int item_bytes = (int)balun_dtype_size(dtype);
  for (int count = 2; count * item_bytes <= 16; count *= 2)
    balun_print(text, "DEFINE_PACK(%s, %d, %s)\n", balun_type_names[dtype], count,
                words[count * item_bytes]);
}

static void opencl_prelude(balun_text *text, const balun_kernel *k) {
  balun_shuffles shuffles = k->target->shuffles;
  balun_print(text,
              "#define BY_KHR %d\n#define BY_INTEL %d\n#define BY_PTX %d\n#define SHUFFLES %d\n"
              "#define SUBGROUP_LANES %d\n",
              BALUN_SHUFFLES_KHR, BALUN_SHUFFLES_INTEL, BALUN_SHUFFLES_PTX, shuffles,
              k->target->subgroup_lanes);
  balun_print(text, "\n%s\n%s\n%s\n%s\n", balun_prelude_opencl_types, balun_prelude_threads,
              shuffles == BALUN_SHUFFLES_PTX ? balun_prelude_ptx : "", balun_prelude_opencl);

  bool has_packs[BALUN_DTYPE_COUNT] = {[BALUN_F32] = true};
  define_packs(text, BALUN_F32);
  BALUN_EACH (item, k->buffers) {
    const balun_buffer *buffer = *item;
    balun_print(text, "#define %s_space %s\n", buffer->name,
                buffer->argument < 0 ? "__local" : "__global");
    if (!has_packs[buffer->dtype])
      define_packs(text, buffer->dtype);
    has_packs[buffer->dtype] = true;
  }
  print_tiles(text, k);
}

static void print_opencl_attributes(balun_text *text, const balun_kernel *k) {
  const balun_target *target = k->target;
  if (target->shuffles == BALUN_SHUFFLES_KHR || target->shuffles == BALUN_SHUFFLES_INTEL)
    balun_print(text,
                "#ifdef cl_intel_required_subgroup_size\n"
                "__attribute__((intel_reqd_sub_group_size(%d)))\n#endif\n",
                target->subgroup_lanes);
  if (target->shuffles == BALUN_SHUFFLES_PTX && k->resident_groups > 1)
    balun_print(text, BALUN_REGISTERS_MARK "%d\n",
                (int)(target->core_registers / k->resident_groups / k->lanes) & ~7);
  balun_print(text, "__attribute__((reqd_work_group_size(%d, 1, 1)))\n", k->lanes);
}

static void open_opencl(balun_text *text, const balun_kernel *k) {
  print_opencl_attributes(text, k);
  balun_print(text, "__kernel void %s(", k->name);
  for (int i = 0; i < k->n_arguments; i++)
    balun_print(text, "%sp%d, ulong o%d, ",
                is_stable_argument(k, i) ? "const __global char *restrict " : "__global char *", i,
                i);
  balun_print(text, "__local uint4 *local_words");
  print_sizes(text, k);

  balun_print(text, ") {\n  __local int answer;\n");
  if (k->target->shuffles == BALUN_SHUFFLES_NONE)
    balun_print(text, "  __local u32 exchanged[%d];\n", k->lanes);
  balun_print(text, "  const index i0 = get_local_id(0), i1 = get_group_id(0);\n");
}

// ---- C with vectors

static void vector_c_prelude(balun_text *text, const balun_kernel *k) {
  balun_print(text, "#define LANES %d\n%s\n#define i0 ((i32){0", k->lanes, balun_prelude_vector_c);
  for (int lane = 1; lane < k->lanes; lane++)
    balun_print(text, ", %d", lane);
  balun_print(text, "})\n\n");
}

static void open_vector_c(balun_text *text, const balun_kernel *k) {
  balun_print(
      text,
      "void %s(void *const *arguments, const int *sizes, int first, int end, char *local) {\n"
      "  for (index i1 = first; i1 < end; i1++) {\n",
      k->name);
}

const balun_dialect_table balun_dialects[] = {
    [BALUN_DIALECT_VECTOR_C] = {vector_c_prelude, open_vector_c, "  }\n}\n", "continue",
                                "#pragma GCC unroll 1", 2},
    [BALUN_DIALECT_CUDA] = {cuda_prelude, open_cuda, "}\n", "return", "#pragma unroll 1", 1},
    [BALUN_DIALECT_OPENCL] = {opencl_prelude, open_opencl, "}\n", "return", "#pragma unroll 1", 1},
    [BALUN_DIALECT_HIP] = {hip_prelude, open_hip, "}\n", "return", "#pragma unroll 1", 1},
};

static bool is_short_integer(balun_dtype dtype) {
  return balun_dtype_is(dtype, BALUN_INTEGERS) && balun_dtype_size(dtype) < 4;
}

// In vectors, short integers reach other types by way of int32.
const char *balun_conversion_words(const balun_kernel *k, const char *x, balun_dtype from,
                                   balun_dtype to) {
  const char *type = balun_type_names[to];
  if (k->target->lanes_are_threads || is_short_integer(from) == is_short_integer(to))
    return balun_format(k->arena, "convert(%s, %s)", type, x);
  if (is_short_integer(from))
    return balun_format(k->arena, "convert(%s, widen_%s(i32, %s))", type, balun_type_names[from],
                        x);
  return balun_format(k->arena, "narrow_%zu(%s, convert(i32, %s))", 8 * balun_dtype_size(to), type,
                      x);
}
