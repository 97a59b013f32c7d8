// Objects go on working in the child of a fork, and in its parent. Forks beside other threads are
// in test_mishaps.py, as ASan's own allocator may hang in them.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "balun/balun.h"
#include "support/runtime.h"

enum { PATIENCE_SECONDS = 60 };

static balun_engine *engine;

static void in_child(bool (*check)(void *user), void *user) {
  pid_t child = fork();
  if (child == 0) {
    alarm(PATIENCE_SECONDS);
    _exit(!check(user));
  }
  int ending = -1;
  waitpid(child, &ending, 0);
  assert_int_equal(ending, 0);
}

// ---- A stream, whose waiting samples are in memory that is mapped twice

// Pushes `count` samples of x, and tells whether all that comes out is (3 old + 1) old.
static bool push_gives(balun_stream *stream, float x, int count, int n_results, float old) {
  float in[8] = {x, x, x, x, x, x, x, x}, out[8] = {0};
  int64_t produced;
  return balun_stream_push(stream, in, count, out, 8, &produced, NULL) == BALUN_OK &&
         produced == n_results && (!produced || out[0] == (3 * old + 1) * old);
}

// It goes all the way around the ring.
static bool goes_on_streaming(void *stream) {
  bool is_right = push_gives(stream, 5, 5, 8, 2);
  for (int i = 0; i < BALUN_TEST_BOUND; i++)
    is_right &= push_gives(stream, 5, 8, 8, 5);
  return is_right;
}

static void each_process_has_its_own_stream(void **state) {
  (void)state;
  balun_stream *stream;
  assert_ok(balun_stream_create(engine, &(balun_stream_config){.step = 8}, &stream, ERR));
  assert_true(push_gives(stream, 2, 3, 0, 0));
  in_child(goes_on_streaming, stream);
  assert_true(push_gives(stream, 7, 5, 8, 2));
  balun_stream_destroy(stream);
}

// ---- A pipeline

static bool runs_a_slot(void *runner) {
  balun_slot *slot;
  if (balun_runner_begin(runner, &slot, NULL) != BALUN_OK)
    return false;
  *(float *)balun_slot_memory(slot, "x") = 2;
  return balun_slot_submit(slot, NULL) == BALUN_OK &&
         balun_runner_wait(runner, &slot, NULL) == BALUN_OK &&
         *(float *)balun_slot_memory(slot, "y") == 14 &&
         balun_runner_run_clock(runner, &(balun_clock){10, 1e7, .n_ticks = 2}, NULL) == BALUN_OK;
}

static void a_runner_goes_on(void **state) {
  (void)state;
  balun_pipeline *p;
  balun_runner *runner;
  assert_ok(balun_pipeline_create(engine->info.device, &p, ERR));
  assert_ok(balun_pipeline_add_input(p, "x", BALUN_F32, engine->ports->shape, BALUN_ON_HOST, ERR));
  assert_ok(balun_pipeline_add_engine(p, "parabola", engine, ERR));
  assert_ok(balun_pipeline_connect(p, "x", "parabola.0", ERR));
  assert_ok(balun_pipeline_add_output(p, "y", "parabola.0", BALUN_ON_HOST, ERR));
  assert_ok(balun_runner_create(p, NULL, &runner, ERR));

  assert_true(runs_a_slot(runner));
  in_child(runs_a_slot, runner);
  assert_true(runs_a_slot(runner));
  balun_runner_destroy(runner);
  balun_pipeline_destroy(p);
}

// ---- A link, which stays its opener's

static bool closes(void *user) {
  balun_link *link = user;
  link->close(link);
  return true;
}

static void a_link_stays_with_the_parent(void **state) {
  (void)state;
  char name[32];
  snprintf(name, sizeof name, "forked-%d", (int)getpid());
  balun_link *ends[2];
  assert_ok(balun_shared_link_open(&(balun_shared_link_config){name, 0, 4096}, &ends[0], ERR));
  in_child(closes, ends[0]);
  assert_ok(balun_shared_link_open(&(balun_shared_link_config){name, 1, 4096}, &ends[1], ERR));
  assert_true(ends[1]->peer(ends[1]));

  // A child that merely lives keeps nobody out.
  pid_t idler = fork();
  if (idler == 0)
    _exit((int)sleep(PATIENCE_SECONDS));
  closes(ends[1]);
  assert_false(ends[0]->peer(ends[0]));
  assert_ok(balun_shared_link_open(&(balun_shared_link_config){name, 1, 4096}, &ends[1], ERR));
  kill(idler, SIGKILL);
  waitpid(idler, NULL, 0);
  closes(ends[1]);
  closes(ends[0]);
}

int main(void) {
  engine = balun_test_parabola_engine(balun_test_open("cpu"));
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_process_has_its_own_stream),
      cmocka_unit_test(a_runner_goes_on),
      cmocka_unit_test(a_link_stays_with_the_parent),
  };
  int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
  balun_engine_destroy(engine);
  return n_failed;
}
