// The public calls on queues and events. On a device that queues nothing, an event is just a time.
#include <stdlib.h>

#include "device/layers/layers.h"

#define CHECK_QUEUE(queue) BALUN_VALIDATE(balun_validate_handle(BALUN_OBJECT_QUEUE, queue, err))
#define CHECK_EVENT(event) BALUN_VALIDATE(balun_validate_handle(BALUN_OBJECT_EVENT, event, err))

// ---- Queues

static balun_status make_queue(balun_device *device, void *native, balun_queue **out,
                               balun_error *err) {
  BALUN_TRY(balun_device_require_hardware(device, err));
  balun_queue *queue = malloc(sizeof *queue);
  if (!queue)
    return balun_no_memory(err);

  *queue = (balun_queue){.device = device, .handle = native, .is_wrapped = native != NULL};
  balun_status status =
      native ? BALUN_OK : device->backend->create_queue(device->handle, &queue->handle, err);
  if (status != BALUN_OK) {
    free(queue);
    return status;
  }

  balun_lock(&device->lock);
  queue->next = device->queues;
  device->queues = queue;
  balun_unlock(&device->lock);

  BALUN_TRACE("queue_%s %s: %p", native ? "wrap" : "create", device->info.name, (void *)queue);
  balun_made(BALUN_OBJECT_QUEUE, device, queue);
  *out = queue;
  return BALUN_OK;
}

balun_status balun_queue_create(balun_device *device, balun_queue **out, balun_error *err) {
  return make_queue(device, NULL, out, err);
}

balun_status balun_queue_wrap(balun_device *device, void *native, balun_queue **out,
                              balun_error *err) {
  if (balun_is_synchronous(device))
    return make_queue(device, NULL, out, err);
  if (!native)
    return balun_fail(err, BALUN_INVALID,
                      "cannot wrap a NULL stream: CUDA's and HIP's default streams are 1 and 2");
  return make_queue(device, native, out, err);
}

void balun_queue_destroy(balun_queue *queue) {
  if (!queue || !balun_is_sound(BALUN_OBJECT_QUEUE, queue))
    return;
  balun_queue_wait(queue, NULL);
  balun_event_destroy(queue->marker);
  BALUN_TRACE("queue_destroy %p", (void *)queue);

  balun_device *device = queue->device;
  balun_lock(&device->lock);
  balun_queue **link = &device->queues;
  while (*link != queue)
    link = &(*link)->next;
  *link = queue->next;
  balun_unlock(&device->lock);

  if (!queue->is_wrapped)
    device->backend->destroy_queue(device->handle, queue->handle);
  balun_free_handle(BALUN_OBJECT_QUEUE, queue);
}

balun_device *balun_queue_device(const balun_queue *queue) {
  return queue->device;
}

void *balun_queue_native(const balun_queue *queue) {
  return balun_is_synchronous(queue->device) ? NULL : queue->handle;
}

balun_status balun_queue_copy(balun_queue *queue, void *to, const void *from, size_t size_bytes,
                              balun_error *err) {
  BALUN_TRACE("queue_copy %p: %zu bytes to %p from %p", (void *)queue, size_bytes, to, from);
  CHECK_QUEUE(queue);
  if (!size_bytes)
    return BALUN_OK;

  const balun_device *device = queue->device;
  BALUN_VALIDATE(balun_validate_copy(device, to, from, size_bytes, err));
  return balun_added_work(
      queue, device->backend->copy(device->handle, queue->handle, to, from, size_bytes, err));
}

balun_status balun_queue_fill(balun_queue *queue, void *memory, uint8_t value, size_t size_bytes,
                              balun_error *err) {
  BALUN_TRACE("queue_fill %p: %zu bytes of %d at %p", (void *)queue, size_bytes, value, memory);
  CHECK_QUEUE(queue);
  if (!size_bytes)
    return BALUN_OK;

  const balun_device *device = queue->device;
  BALUN_VALIDATE(balun_validate_range(device, "the fill", memory, size_bytes, err));
  return balun_added_work(
      queue, device->backend->fill(device->handle, queue->handle, memory, value, size_bytes, err));
}

static balun_status wait_for(balun_queue *queue, balun_error *err) {
  const balun_device *device = queue->device;
  uint64_t n_added = queue->n_added;
  BALUN_TRY(device->backend->wait_for_queue(device->handle, queue->handle, err));
  atomic_store_explicit(&queue->n_done, n_added, memory_order_release);
  return BALUN_OK;
}

balun_status balun_queue_wait(balun_queue *queue, balun_error *err) {
  BALUN_TRACE("queue_wait %p", (void *)queue);
  CHECK_QUEUE(queue);
  return balun_is_synchronous(queue->device) ? BALUN_OK : wait_for(queue, err);
}

static bool has_passed_marker(balun_queue *queue) {
  // The owner of a wrapped queue may have added work since it was last seen idle.
  if (queue->is_wrapped && queue->n_done == queue->n_added)
    balun_added_work(queue, BALUN_OK);

  uint64_t n_added = queue->n_added;
  if (queue->n_done == n_added)
    return true;

  if (queue->n_marked != n_added) {
    if (!queue->marker && balun_event_create(queue->device, false, &queue->marker, NULL))
      return true;
    balun_queue_record(queue, queue->marker, NULL);
    queue->n_marked = n_added;
  }
  if (!balun_event_done(queue->marker))
    return false;
  queue->n_done = n_added;
  return true;
}

bool balun_queue_done(balun_queue *queue) {
  if (!balun_is_sound(BALUN_OBJECT_QUEUE, queue) || balun_is_synchronous(queue->device))
    return true;
  const balun_device *device = queue->device;
  return device->backend->queue_done ? device->backend->queue_done(device->handle, queue->handle)
                                     : has_passed_marker(queue);
}

balun_status balun_device_wait(balun_device *device, balun_error *err) {
  BALUN_TRY(balun_device_require_hardware(device, err));
  BALUN_TRACE("device_wait %s", device->info.name);
  const balun_backend *backend = device->backend;
  if (balun_is_synchronous(device))
    return BALUN_OK;
  if (backend->wait_for_device)
    return backend->wait_for_device(device->handle, err);

  balun_status status = BALUN_OK;
  balun_lock(&device->lock);
  for (balun_queue *queue = device->queues; queue && status == BALUN_OK; queue = queue->next)
    status = wait_for(queue, err);
  balun_unlock(&device->lock);
  return status;
}

// ---- Events

balun_status balun_event_create(balun_device *device, bool timed, balun_event **out,
                                balun_error *err) {
  BALUN_TRY(balun_device_require_hardware(device, err));
  balun_event *event = malloc(sizeof *event);
  if (!event)
    return balun_no_memory(err);

  *event = (balun_event){.device = device, .is_timed = timed};
  balun_status status =
      balun_is_synchronous(device)
          ? BALUN_OK
          : device->backend->create_event(device->handle, timed, &event->handle, err);
  if (status != BALUN_OK) {
    free(event);
    return status;
  }

  BALUN_TRACE("event_create %s: %p", device->info.name, (void *)event);
  balun_made(BALUN_OBJECT_EVENT, device, event);
  *out = event;
  return BALUN_OK;
}

void balun_event_destroy(balun_event *event) {
  if (!event || !balun_is_sound(BALUN_OBJECT_EVENT, event))
    return;
  BALUN_TRACE("event_destroy %p", (void *)event);
  if (!balun_is_synchronous(event->device))
    event->device->backend->destroy_event(event->device->handle, event->handle);
  balun_free_handle(BALUN_OBJECT_EVENT, event);
}

static bool may_be_pending(const balun_event *event) {
  return event->is_recorded && !balun_is_synchronous(event->device);
}

balun_status balun_queue_record(balun_queue *queue, balun_event *event, balun_error *err) {
  BALUN_TRACE("queue_record %p: event %p", (void *)queue, (void *)event);
  CHECK_QUEUE(queue);
  CHECK_EVENT(event);
  const balun_device *device = queue->device;
  if (event->device != device)
    return balun_fail(err, BALUN_INVALID, "an event of %s cannot be recorded on %s",
                      event->device->info.name, device->info.name);

  if (!balun_is_synchronous(device))
    BALUN_TRY(device->backend->record_event(device->handle, queue->handle, event->handle, err));
  else if (event->is_timed)
    event->passed_ns = balun_now_ns();
  event->is_recorded = true;
  return BALUN_OK;
}

balun_status balun_queue_await(balun_queue *queue, balun_event *event, balun_error *err) {
  BALUN_TRACE("queue_await %p: event %p", (void *)queue, (void *)event);
  CHECK_QUEUE(queue);
  CHECK_EVENT(event);
  const balun_device *device = queue->device;
  if (!may_be_pending(event))
    return BALUN_OK;
  if (event->device != device)
    return balun_event_wait(event, err);
  return balun_added_work(
      queue, device->backend->await_event(device->handle, queue->handle, event->handle, err));
}

balun_status balun_event_wait(balun_event *event, balun_error *err) {
  BALUN_TRACE("event_wait %p", (void *)event);
  CHECK_EVENT(event);
  if (!may_be_pending(event))
    return BALUN_OK;
  return event->device->backend->wait_for_event(event->device->handle, event->handle, err);
}

bool balun_event_done(balun_event *event) {
  if (!balun_is_sound(BALUN_OBJECT_EVENT, event) || !may_be_pending(event))
    return true;
  return event->device->backend->event_done(event->device->handle, event->handle);
}

balun_status balun_event_elapsed(balun_event *start, balun_event *end, double *us,
                                 balun_error *err) {
  BALUN_TRY(balun_event_wait(start, err));
  BALUN_TRY(balun_event_wait(end, err));
  const balun_device *device = start->device;
  if (!start->is_timed || !end->is_timed || !start->is_recorded || !end->is_recorded ||
      end->device != device)
    return balun_fail(err, BALUN_INVALID,
                      "an interval needs two timed events of one device, both recorded");

  if (!balun_is_synchronous(device))
    return device->backend->elapsed(device->handle, start->handle, end->handle, us, err);
  *us = (double)(end->passed_ns - start->passed_ns) / 1e3;
  return BALUN_OK;
}
