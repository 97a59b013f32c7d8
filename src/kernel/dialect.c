#include "kernel/dialect.h"

#include "base/embed.h"

BALUN_EMBED(balun_prelude_cuda, "kernel/prelude/cuda.inc");
BALUN_EMBED(balun_prelude_vector_c, "kernel/prelude/vector_c.inc");

static bool is_stable_argument(const balun_kernel *k, int argument) {
  BALUN_EACH (buffer, k->buffers)
    if ((*buffer)->argument == argument)
      return (*buffer)->is_stable;
  return false;
}

static void cuda_prelude(balun_text *text, const balun_kernel *k) {
  (void)k;
  balun_print(text, "%s\n", balun_prelude_cuda);
}

// Only stable memory is `restrict`: loads through such a pointer may move above the wait for the
// previous kernel.
static void open_cuda(balun_text *text, const balun_kernel *k) {
  balun_print(text, "extern \"C\" __global__ void __launch_bounds__(%d, %d)\n%s(", k->lanes,
              k->resident_groups, k->name);
  for (int i = 0; i < k->n_arguments; i++)
    balun_print(text, "%s%sp%d", i ? ", " : "",
                is_stable_argument(k, i) ? "const char *__restrict__ " : "char *", i);
  for (int i = 0; i < k->n_sizes; i++)
    balun_print(text, ", int s%d", i);
  balun_print(text, ") {\n"
                    "  extern __shared__ __align__(128) char local[];\n"
                    "  const index i0 = threadIdx.x, i1 = blockIdx.x;\n");
}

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
};
