// A loop that never ends is cancelled from another thread, and the device works afterwards.
#include <pthread.h>
#include <unistd.h>

#include "base/numbers.h"
#include "support/runtime.h"

static balun_tensor *is_positive(balun_graph *g, balun_tensor *const *carries, void *user) {
  (void)user;
  balun_tensor *first = balun_slice(g, carries[0], NULL, (int64_t[]){1}, NULL);
  return balun_binary(g, BALUN_GREATER, balun_reshape(g, first, (balun_shape){0}),
                      balun_scalar(g, BALUN_F32, 0));
}

// Rotates, so that the lanes of a large array must meet at barriers.
static void rotate(balun_graph *g, balun_tensor *const *carries, balun_tensor **next, void *user) {
  (void)user;
  int64_t length = balun_tensor_shape(carries[0])->dims[0];
  balun_tensor *parts[] = {balun_slice(g, carries[0], (int64_t[]){1}, &length, NULL),
                           balun_slice(g, carries[0], NULL, (int64_t[]){1}, NULL)};
  next[0] = balun_concatenate(g, 2, parts, 0);
}

static void *cancel_soon(void *context) {
  usleep(20000);
  balun_context_cancel(context, NULL);
  return NULL;
}

static balun_status run_and_wait(const balun_test_rig *rig, const float *x, int length) {
  assert_ok(balun_context_write(rig->context, rig->x, x, (size_t)length * sizeof *x, ERR));
  balun_status status = balun_context_run(rig->context, ERR);
  return status == BALUN_OK ? balun_context_wait(rig->context, ERR) : status;
}

static void check_cancelling(balun_device *device, int length) {
  balun_graph *g = NULL;
  assert_ok(balun_graph_create(&g, ERR));
  balun_tensor *carry = balun_input(g, "x", BALUN_F32, (balun_shape){1, {length}});
  balun_while(g, &(balun_loop_config){1, is_positive, rotate, NULL}, &carry);
  balun_output(g, "y", carry);
  balun_engine *engine = NULL;
  assert_ok(balun_compile(g, device, &engine, ERR));
  balun_graph_destroy(g);

  static float x[BALUN_TEST_BOUND], y[BALUN_TEST_BOUND];
  for (int i = 0; i < length; i++)
    x[i] = (float)(i + 1);

  balun_test_rig stuck = balun_test_rig_create(engine), other = balun_test_rig_create(engine);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, cancel_soon, stuck.context), 0);
  assert_fails(run_and_wait(&stuck, x, length), BALUN_CANCELLED, "cancelled");
  pthread_join(thread, NULL);
  assert_fails(balun_context_run(stuck.context, ERR), BALUN_CANCELLED, "cancelled");

  x[length - 1] = -1;
  assert_ok(run_and_wait(&other, x, length));
  assert_ok(balun_context_read(other.context, other.y, y, (size_t)length * sizeof *y, ERR));
  assert_ok(balun_context_wait(other.context, ERR));
  assert_true(y[0] == -1 && y[1] == 1);

  balun_test_rig_destroy(&stuck);
  balun_test_rig_destroy(&other);
  balun_engine_destroy(engine);
}

static void a_loop_in_one_lane_is_cancelled(void **state) {
  check_cancelling(*state, 3);
}

static void a_loop_of_a_work_group_is_cancelled(void **state) {
  check_cancelling(*state, 2000);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_loop_in_one_lane_is_cancelled),
      cmocka_unit_test(a_loop_of_a_work_group_is_cancelled),
  };
  return balun_test_on_every_device(tests, BALUN_COUNT(tests));
}
