// The parts of the OpenCL back end. Most functions are entries of balun_backend, in which a device
// is a balun_cl_device and a queue a cl_command_queue.
#ifndef BALUN_DEVICE_OPENCL_OPENCL_H
#define BALUN_DEVICE_OPENCL_OPENCL_H

#include "base/digest.h"
#include "device/opencl/api.h"

typedef struct balun_cl_device {
  void *platform, *id;
  balun_device_info info;
  char options[128];     // of the compiler
  balun_digest identity; // of all that makes one device's binaries useless to another

  // Once it is open.
  void *context;
  void *queue;                      // for work that is complete when its call returns
  balun_cl_recording_api recording; // NULLs if it has no command buffers
  bool replays_overlap;             // a command buffer can be queued while it is pending

  // Once balun_cl_true_addresses has been called.
  balun_executable locator;
  void *true_addresses;
  _Atomic uint64_t located_serial; // of the last allocation that is in there
} balun_cl_device;

// devices.c
balun_status balun_cl_count(int *count, balun_error *err);
balun_status balun_cl_describe(int ordinal, balun_device_info *info, balun_error *err);
balun_status balun_cl_open(const balun_device_info *info, void **device,
                           balun_native_device *native, balun_error *err);

// memory.c
enum { BALUN_CL_OFFSET_BITS = 38, BALUN_CL_MOST_BUFFERS = 1 << 17 };

// A PTX kernel's arguments are told from addresses by their values, so no likely number starts so,
// and no likely float is such a high half.
#define BALUN_CL_FIRST_ADDRESS ((uintptr_t)0x7b5a5a40 << 32)

typedef struct balun_cl_place {
  void *buffer;
  uint64_t offset_bytes;
  uint64_t serial; // of the allocation: no two have the same, and later ones have higher
} balun_cl_place;

// Fails unless the range lies in one allocation of the device's.
balun_status balun_cl_find(const balun_cl_device *device, const void *address, size_t size_bytes,
                           balun_cl_place *out, balun_error *err);
uint64_t balun_cl_count_releases(void);
// Device memory with the address that kernels know each buffer by, in 64 bits at its number.
balun_status balun_cl_true_addresses(balun_cl_device *device, void **out, balun_error *err);

balun_status balun_cl_allocate(void *device, size_t size_bytes, void **out, balun_error *err);
void balun_cl_release(void *device, void *memory);
balun_status balun_cl_allocate_host(void *device, size_t size_bytes, void **out, balun_error *err);
void balun_cl_release_host(void *device, void *host);
balun_status balun_cl_wrap(void *device, void *buffer, size_t size_bytes, void **out,
                           balun_error *err);
void *balun_cl_native_memory(void *device, const void *memory, size_t *offset_bytes);
balun_status balun_cl_copy(void *device, void *queue, void *to, const void *from, size_t size_bytes,
                           balun_error *err);
balun_status balun_cl_fill(void *device, void *queue, void *memory, uint8_t value,
                           size_t size_bytes, balun_error *err);

// program.c: an executable's module is one of these, and its function a balun_cl_kernel.
typedef struct balun_cl_program {
  void *handle;
  bool takes_offsets;
  pthread_mutex_t lock; // of the executable's own kernel
  char name[];
} balun_cl_program;

void balun_cl_name_compiler(void *device, char *text, size_t capacity);
balun_status balun_cl_compile(void *device, const char *target, const balun_source *source,
                              void **code, size_t *code_bytes, balun_error *err);
balun_status balun_cl_load(void *device, const balun_source *source, const void *code,
                           size_t code_bytes, balun_executable *out, balun_error *err);
void balun_cl_unload(void *device, const balun_executable *executable);

// launch.c
typedef struct balun_cl_kernel balun_cl_kernel;

balun_status balun_cl_create_kernel(const balun_cl_program *program, balun_cl_kernel **out,
                                    balun_error *err);
void balun_cl_destroy_kernel(balun_cl_kernel *kernel); // NULL is fine

balun_status balun_cl_launch(void *device, void *queue, const balun_kernel_call *call,
                             balun_error *err);
balun_status balun_cl_record(void *device, void *queue, int n_calls, const balun_kernel_call *calls,
                             void **out, balun_error *err);
void balun_cl_forget(void *device, void *recorded);
balun_status balun_cl_update(void *device, void *recorded, int number, balun_error *err);
balun_status balun_cl_replay(void *device, void *queue, void *recorded, balun_error *err);

#endif
