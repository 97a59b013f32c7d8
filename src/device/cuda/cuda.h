// The parts of the CUDA back end. Each function is an entry of balun_backend.
#ifndef BALUN_DEVICE_CUDA_CUDA_H
#define BALUN_DEVICE_CUDA_CUDA_H

#include "device/cuda/driver.h"

// compiler.c
void balun_cuda_print_compiler(balun_text *text);
balun_status balun_cuda_compile(const balun_target *target, const balun_launch *launch,
                                balun_blob *code, balun_error *err);

// queue.c
balun_status balun_cuda_create_queue(balun_device *device, balun_command_list *list,
                                     balun_queue **out, balun_error *err);
void balun_cuda_destroy_queue(balun_queue *queue);
balun_status balun_cuda_run(balun_queue *queue, balun_error *err);
balun_status balun_cuda_queue_copy(balun_queue *queue, void *to, const void *from,
                                   size_t size_bytes, balun_error *err);
balun_status balun_cuda_time(balun_queue *queue, const balun_trial *trial, balun_error *err);
balun_status balun_cuda_wait(balun_queue *queue, balun_error *err);
bool balun_cuda_done(balun_queue *queue);
balun_status balun_cuda_order(balun_queue *queue, void *first, void *second, balun_error *err);

#endif
