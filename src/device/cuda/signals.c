// Three small kernels that let host and device signal each other through flags in host memory. They
// are written in PTX, which the driver compiles, so a deployed program needs no NVRTC.
#include "base/numbers.h"
#include "device/cuda/cuda.h"

// `AWAIT` waits for the kernel before, where launches overlap.
#define SIGNAL_KERNELS(TARGET, AWAIT)                                                       \
  ".version 7.8\n"                                                                          \
  ".target " TARGET "\n"                                                                    \
  ".address_size 64\n"                                                                      \
                                                                                            \
  ".visible .entry gate(.param .u64 trigger, .param .u64 veto, .param .u64 timeout_ns) {\n" \
  "  .reg .pred p; .reg .u32 word; .reg .u64 flag, now, end;\n"                             \
  "  ld.param.u64 flag, [trigger];\n"                                                       \
  "  ld.param.u64 end, [timeout_ns];\n"                                                     \
  "  mov.u64 now, %globaltimer;\n"                                                          \
  "  add.u64 end, end, now;\n"                                                              \
  "poll:\n"                                                                                 \
  "  ld.volatile.global.u32 word, [flag];\n"                                                \
  "  mov.u64 now, %globaltimer;\n"                                                          \
  "  setp.ne.u32 p, word, 0;\n"                                                             \
  "  @p ret;\n"                                                                             \
  "  setp.lt.u64 p, now, end;\n"                                                            \
  "  @p bra poll;\n"                                                                        \
  "  ld.param.u64 flag, [veto];\n"                                                          \
  "  st.volatile.global.u32 [flag], 1;\n"                                                   \
  "  fence.sc.sys;\n"                                                                       \
  "}\n"                                                                                     \
                                                                                            \
  ".visible .entry raise(.param .u64 done) {\n"                                             \
  "  .reg .u64 flag;\n"                                                                     \
  "  ld.param.u64 flag, [done];\n" AWAIT "  st.volatile.global.u32 [flag], 1;\n"            \
  "}\n"                                                                                     \
                                                                                            \
  ".visible .entry move(.param .u64 to, .param .u64 from, .param .u64 address,\n"           \
  "                     .param .u64 veto, .param .u64 size_bytes) {\n"                      \
  "  .reg .pred p; .reg .u32 a, b, c, d; .reg .u64 source, sink, cell, at, step, end;\n"    \
  "  .shared .u64 chosen;\n" AWAIT "  mov.u32 a, %tid.x;\n"                                 \
  "  setp.ne.u32 p, a, 0;\n"                                                                \
  "  @p bra share;\n"                                                                       \
  "  ld.param.u64 source, [from];\n"                                                        \
  "  ld.param.u64 cell, [address];\n"                                                       \
  "  setp.ne.u64 p, cell, 0;\n"                                                             \
  "  @p ld.volatile.global.u64 source, [cell];\n"                                           \
  "  ld.param.u64 cell, [veto];\n"                                                          \
  "  setp.ne.u64 p, cell, 0;\n"                                                             \
  "  mov.u32 b, 0;\n"                                                                       \
  "  @p ld.volatile.global.u32 b, [cell];\n"                                                \
  "  setp.ne.u32 p, b, 0;\n"                                                                \
  "  @p mov.u64 source, 0;\n"                                                               \
  "  st.shared.u64 [chosen], source;\n"                                                     \
  "share:\n"                                                                                \
  "  barrier.sync 0;\n"                                                                     \
  "  ld.shared.u64 source, [chosen];\n"                                                     \
  "  setp.eq.u64 p, source, 0;\n"                                                           \
  "  @p ret;\n"                                                                             \
  "  ld.param.u64 sink, [to];\n"                                                            \
  "  ld.param.u64 end, [size_bytes];\n"                                                     \
  "  mov.u32 b, %ntid.x; mov.u32 c, %ctaid.x; mov.u32 d, %nctaid.x;\n"                      \
  "  mad.lo.u32 a, b, c, a;\n"                                                              \
  "  mul.wide.u32 at, a, 16;\n"                                                             \
  "  mul.lo.u32 d, d, b;\n"                                                                 \
  "  mul.wide.u32 step, d, 16;\n"                                                           \
  "next:\n"                                                                                 \
  "  setp.ge.u64 p, at, end;\n"                                                             \
  "  @p ret;\n"                                                                             \
  "  add.u64 cell, source, at;\n"                                                           \
  "  ld.volatile.global.v4.u32 {a, b, c, d}, [cell];\n"                                     \
  "  add.u64 cell, sink, at;\n"                                                             \
  "  st.global.v4.u32 [cell], {a, b, c, d};\n"                                              \
  "  add.u64 at, at, step;\n"                                                               \
  "  bra next;\n"                                                                           \
  "}\n"

static const char plain_text[] = SIGNAL_KERNELS("sm_70", "");
static const char overlapping_text[] = SIGNAL_KERNELS("sm_90", "  griddepcontrol.wait;\n");

balun_status balun_cuda_load_signals(const balun_device *device, balun_cuda_signals *out,
                                     balun_error *err) {
  out->overlaps = balun_cuda_overlaps(device);
  BALUN_CUDA_TRY(cuModuleLoadData, &out->module, out->overlaps ? overlapping_text : plain_text);
  BALUN_CUDA_TRY(cuModuleGetFunction, &out->gate, out->module, "gate");
  BALUN_CUDA_TRY(cuModuleGetFunction, &out->raise, out->module, "raise");
  BALUN_CUDA_TRY(cuModuleGetFunction, &out->move, out->module, "move");
  return BALUN_OK;
}

balun_status balun_cuda_launch(const balun_cuda_kernel_node *kernel, bool overlap,
                               balun_cuda_track *track, balun_error *err) {
  balun_cuda_launch_attribute programmatic = {
      .id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, .value = {1}};
  balun_cuda_launch_config config = {
      .grid = {kernel->grid[0], 1, 1},
      .block = {kernel->block[0], 1, 1},
      .shared_bytes = kernel->shared_bytes,
      .stream = track->stream,
      .attributes = &programmatic,
      .n_attributes = overlap && track->after_kernel,
  };
  BALUN_CUDA_TRY(cuLaunchKernelEx, &config, kernel->function, kernel->parameters, NULL);
  track->after_kernel = true;
  return BALUN_OK;
}

balun_status balun_cuda_launch_gate(const balun_cuda_signals *signals, const void *trigger,
                                    void *veto, int64_t timeout_ns, balun_cuda_track *track,
                                    balun_error *err) {
  void *parameters[] = {&trigger, &veto, &timeout_ns};
  balun_cuda_kernel_node kernel = {signals->gate, {1}, {1}, .parameters = parameters};
  return balun_cuda_launch(&kernel, false, track, err);
}

balun_status balun_cuda_launch_raise(const balun_cuda_signals *signals, void *flag,
                                     balun_cuda_track *track, balun_error *err) {
  void *parameters[] = {&flag};
  balun_cuda_kernel_node kernel = {signals->raise, {1}, {1}, .parameters = parameters};
  return balun_cuda_launch(&kernel, signals->overlaps, track, err);
}

balun_status balun_cuda_launch_move(const balun_cuda_signals *signals, balun_cuda_move move,
                                    balun_cuda_track *track, balun_error *err) {
  enum { LANES = 512, MOST_GROUPS = 64 }; // each group reads the flags across the bus
  if (!move.size_bytes)
    return BALUN_OK;

  int64_t groups = balun_ceil_div((int64_t)move.size_bytes, LANES * BALUN_CUDA_COPY_UNIT);
  void *parameters[] = {&move.to, &move.from, &move.address, &move.veto, &move.size_bytes};
  balun_cuda_kernel_node kernel = {
      signals->move, {(unsigned)balun_min(groups, MOST_GROUPS)}, {LANES}, .parameters = parameters};
  return balun_cuda_launch(&kernel, signals->overlaps, track, err);
}
