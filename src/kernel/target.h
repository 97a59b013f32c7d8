// What the compiler knows of a device: the scheduler and the printers see nothing else.
#ifndef BALUN_KERNEL_TARGET_H
#define BALUN_KERNEL_TARGET_H

#include <stdbool.h>
#include <stdint.h>

typedef enum balun_dialect {
  BALUN_DIALECT_VECTOR_C,
  BALUN_DIALECT_CUDA,
  BALUN_DIALECT_OPENCL,
  BALUN_DIALECT_HIP,
} balun_dialect;

// How the lanes of a subgroup pass each other values in OpenCL C.
typedef enum balun_shuffles {
  BALUN_SHUFFLES_NONE, // through local memory, between barriers
  BALUN_SHUFFLES_KHR,  // cl_khr_subgroup_shuffle
  BALUN_SHUFFLES_INTEL,
  BALUN_SHUFFLES_PTX, // inline assembly
} balun_shuffles;

// Loops that end by their data return early once the byte this far from scratch memory is set.
enum { BALUN_CANCEL_OFFSET = -256 };

// OpenCL C cannot say how many registers a lane may use, so a comment tells the back end.
#define BALUN_REGISTERS_MARK "// Registers: "

typedef struct balun_target {
  char name[32]; // "x86-64-v4", "sm_90", "gfx90a", "cl-32-ptx", "spirv-16"
  balun_dialect dialect;
  balun_shuffles shuffles;
  bool is_spirv;          // its OpenCL C goes through SPIR-V
  bool lanes_are_threads; // else a work-group is one thread, and its lanes are one SIMD vector
  bool has_fma, has_float64;
  bool has_matrix_units;  // that multiply tiles of 16-bit floats
  bool overlaps_launches; // a kernel may start early, and waits for the one before it by itself
  bool avoids_barriers_in_branches; // its compiler copies all the code that follows one
  bool avoids_exchanges;    // they are barriers on a CPU, which gain nothing and compile slowly
  int cores;                // threads of a CPU, multiprocessors of a GPU
  int subgroup_lanes;       // a warp, or the 32-bit lanes of a vector
  int max_group_lanes;      // in one work-group
  int resident_lanes;       // on one core at once
  int registers;            // that one lane can use, of 32 bits
  int64_t core_registers;   // that the lanes on a core share
  int64_t local_bytes;      // that one work-group can use
  int64_t core_local_bytes; // that the work-groups on a core share
  int64_t near_cache_bytes; // a core's first-level cache
  int64_t own_cache_bytes;  // the largest that it has to itself
  int64_t far_cache_bytes;  // the last-level cache
  double clock_ghz;
  double issue_rate;           // instructions a cycle on one core, each for a whole subgroup
  double memory_gb_s;          // from main memory, for all cores
  double core_bytes_per_cycle; // between one core and the last-level cache
  double launch_us;            // for one more dependent kernel
} balun_target;

// Fills in the usual chip of that name, or returns false. A real device then corrects the figures
// that it knows.
bool balun_target_named(const char *name, balun_target *out);

// The next target down whose code runs on a processor of this one, or NULL.
const char *balun_target_narrower(const char *name);

// Given what the device allows a work-group. Exchanges between lanes may need some of it.
void balun_target_set_local_bytes(balun_target *target, int64_t size_bytes);

#endif
