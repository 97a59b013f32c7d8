// A stage is cut into pieces, and each thread has a contiguous share of them, the same from run to
// run so that its cache stays warm. It takes its own from the front, then others' from the back.
//
// All that a thread needs to claim a piece is one word, `current`: a ticket that rises with every
// stage, and the stage's number of pieces. Shares are stamped with the ticket, so nobody resets
// them, and a thread that comes late fails to claim and has touched nothing of the job. Whoever
// finishes a stage's last piece opens the next. Thus barriers count work, never threads, and only a
// thread in the middle of a piece can hold up a run.
#include "base/pool.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "base/threads.h"

enum {
  LINE_BYTES = 128, // processors fetch cache lines in pairs
  TICKET_SHIFT = 12,
  PIECES_MASK = (1 << TICKET_SHIFT) - 1,
  // Below its ticket, a share counts the pieces taken from its front and from its back.
  FRONT = 1,
  BACK = 1 << (TICKET_SHIFT / 2),
  MOST_SHARE_PIECES = 32,
  TEAM_SHARES = 8, // finished pieces are counted by team first, so that no counter is crowded
  PIECE_NS = 2000, // shorter pieces would not repay their claim
  STEAL_AFTER_NS = 1000,
  YIELD_AFTER_NS = 30000,
  SLEEP_AFTER_NS = 200000,
};

typedef struct lone_word {
  alignas(LINE_BYTES) _Atomic uint64_t value;
} lone_word;

static struct {
  alignas(LINE_BYTES) _Atomic uint64_t current; // has no pieces between jobs
  const balun_pool_job *job; // this and `stage` hold still for a thread with an unfinished piece
  int stage;

  alignas(LINE_BYTES) atomic_int n_threads;
  atomic_int n_workers;
  atomic_uint sleepers; // a futex: odd if anybody sleeps, and raised by each wake-up

  alignas(LINE_BYTES) atomic_bool busy;
  lone_word finished, team_finished[BALUN_POOL_MOST_THREADS / TEAM_SHARES];
  lone_word shares[BALUN_POOL_MOST_THREADS];
} pool;

// What a thread can tell of a stage from the word `current` alone.
typedef struct stage_view {
  uint64_t word;
  int n_pieces, n_shares;
} stage_view;

static stage_view view_of(uint64_t word) {
  int n_pieces = (int)(word & PIECES_MASK);
  return (stage_view){word, n_pieces, (int)balun_min(n_pieces, pool.n_threads)};
}

static int first_piece(const stage_view *view, int share) {
  return (int)balun_min(share, view->n_shares) * view->n_pieces / view->n_shares;
}

// ---- Waiting and waking

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

static void sleep_while(uint64_t seen) {
  unsigned sleepers = atomic_fetch_or(&pool.sleepers, 1) | 1;
  if (atomic_load(&pool.current) == seen)
    syscall(SYS_futex, &pool.sleepers, FUTEX_WAIT_PRIVATE, sleepers, NULL, NULL, 0);
}

static void wake_sleepers(void) {
  unsigned sleepers = atomic_load(&pool.sleepers);
  if ((sleepers & 1) && atomic_compare_exchange_strong(&pool.sleepers, &sleepers, sleepers + 1))
    syscall(SYS_futex, &pool.sleepers, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

// Spins for about that long, and tells whether `current` has moved on.
static bool changes_within(uint64_t seen, int64_t duration_ns, bool may_yield) {
  for (int64_t start_ns = 0;;) {
    for (int spin = 0; spin < 8; spin++) {
      if (atomic_load(&pool.current) != seen)
        return true;
      relax();
    }

    int64_t now_ns = balun_now_ns();
    if (!start_ns)
      start_ns = now_ns;
    if (now_ns - start_ns > duration_ns)
      return false;
    if (may_yield && now_ns - start_ns > YIELD_AFTER_NS)
      sched_yield();
  }
}

// Returns the next value of `current`. Only workers yield: the caller has a deadline.
static uint64_t wait_for_change(uint64_t seen, bool may_yield) {
  while (!changes_within(seen, SLEEP_AFTER_NS, may_yield))
    sleep_while(seen);
  return atomic_load(&pool.current);
}

// ---- Stages

static int count_pieces(const balun_pool_stage *stage) {
  double fitting = stage->estimated_us * 1e3 / PIECE_NS;
  int64_t each = fitting < MOST_SHARE_PIECES ? balun_max((int64_t)fitting, 1) : MOST_SHARE_PIECES;
  each = balun_min(each, PIECES_MASK / pool.n_threads);
  return (int)balun_min(stage->items, each * pool.n_threads);
}

static uint64_t next_ticket(uint64_t word) {
  return (word | PIECES_MASK) + 1;
}

// Opens the first stage from `stage` on that has items, or else ends the job.
static uint64_t open_stage(const balun_pool_job *job, int stage, uint64_t last_word) {
  while (stage < job->n_stages && job->stages[stage].items == 0)
    stage++;
  int n_pieces = stage < job->n_stages ? count_pieces(&job->stages[stage]) : 0;
  uint64_t word = next_ticket(last_word) | (uint64_t)n_pieces;

  pool.job = job;
  pool.stage = stage;
  atomic_store(&pool.current, word);
  wake_sleepers();
  return word;
}

// Returns a piece of the share that is now this thread's to do, or -1.
static int claim_piece(const stage_view *view, int share, bool from_front) {
  int first = first_piece(view, share), end = first_piece(view, share + 1);
  uint64_t ticket = view->word & ~(uint64_t)PIECES_MASK;
  _Atomic uint64_t *state = &pool.shares[share].value;

  uint64_t seen = atomic_load(state);
  while (seen <= (ticket | PIECES_MASK)) {
    uint64_t taken = seen < ticket ? 0 : seen - ticket;
    int front = (int)(taken % BACK), back = (int)(taken / BACK);
    if (front + back == end - first)
      break;
    if (atomic_compare_exchange_weak(state, &seen, ticket + taken + (from_front ? FRONT : BACK)))
      return from_front ? first + front : end - 1 - back;
  }
  return -1;
}

static void do_piece(const stage_view *view, int piece, int thread) {
  const balun_pool_job *job = pool.job;
  int64_t items = job->stages[pool.stage].items;
  job->work(job->user, pool.stage, (int32_t)(items * piece / view->n_pieces),
            (int32_t)(items * (piece + 1) / view->n_pieces), thread);
}

// Adds to a counter. If that fills it, empties it for the next stage and returns true.
static bool count_up(lone_word *counter, int amount, int full) {
  if (amount == full)
    return true;
  if (atomic_fetch_add(&counter->value, (uint64_t)amount) + (uint64_t)amount < (uint64_t)full)
    return false;
  atomic_store_explicit(&counter->value, 0, memory_order_relaxed);
  return true;
}

static void report_finished(const stage_view *view, int share, int n_pieces) {
  int team = share / TEAM_SHARES;
  int team_pieces =
      first_piece(view, (team + 1) * TEAM_SHARES) - first_piece(view, team * TEAM_SHARES);

  if (count_up(&pool.team_finished[team], n_pieces, team_pieces) &&
      count_up(&pool.finished, team_pieces, view->n_pieces))
    open_stage(pool.job, pool.stage + 1, view->word);
}

static void drain_share(const stage_view *view, int share, int thread) {
  int n_done = 0;
  for (int piece; (piece = claim_piece(view, share, share == thread)) >= 0; n_done++)
    do_piece(view, piece, thread);
  if (n_done)
    report_finished(view, share, n_done);
}

static void help_with_stage(uint64_t word, int thread) {
  stage_view view = view_of(word);
  if (thread < view.n_shares)
    drain_share(&view, thread, thread);

  // Looking at a share takes its cache line from its owner, so first give the owners a moment.
  if (view.n_shares == 0 || changes_within(word, STEAL_AFTER_NS, false))
    return;
  for (int k = 1; k <= view.n_shares && atomic_load(&pool.current) == word; k++)
    drain_share(&view, (thread + k) % view.n_shares, thread);
}

void balun_pool_run_alone(const balun_pool_job *job) {
  for (int stage = 0; stage < job->n_stages; stage++)
    if (job->stages[stage].items)
      job->work(job->user, stage, 0, job->stages[stage].items, 0);
}

void balun_pool_run(const balun_pool_job *job) {
  if (pool.n_workers == 0 || atomic_exchange(&pool.busy, true)) {
    balun_pool_run_alone(job);
    return;
  }

  uint64_t word = open_stage(job, 0, atomic_load(&pool.current));
  while (word & PIECES_MASK) {
    help_with_stage(word, 0);
    word = wait_for_change(word, false);
  }
  atomic_store_explicit(&pool.busy, false, memory_order_release);
}

// ---- Workers

typedef struct newcomer {
  int thread;
  sem_t running;
} newcomer;

static void *serve(void *user) {
  newcomer *self = user;
  int thread = self->thread;
  pthread_setname_np(pthread_self(), "balun-worker");
  sem_post(&self->running);

  for (uint64_t word = 0;;) {
    word = wait_for_change(word, true);
    help_with_stage(word, thread);
  }
  return NULL;
}

// Waits until it runs, so that the first job does not meet its start. If it fails to start, the
// other threads take its share.
static void start_worker(int thread) {
  // Signals for the process belong to the host's threads. A new thread inherits this mask.
  static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (int i = 0; i < BALUN_COUNT(faults); i++)
    sigdelset(&blocked, faults[i]);

  newcomer self = {.thread = thread};
  sem_init(&self.running, 0, 0);

  pthread_t worker;
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  if (pthread_create(&worker, NULL, serve, &self) == 0) {
    pthread_detach(worker);
    TEMP_FAILURE_RETRY(sem_wait(&self.running));
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  sem_destroy(&self.running);
}

// The child of a fork has no workers, and may have been copied in the middle of another's job.
static void forget_workers(void) {
  pool.n_workers = 0;
  pool.busy = false;
  pool.current = next_ticket(pool.current);
  pool.finished.value = 0;
  for (int team = 0; team < BALUN_COUNT(pool.team_finished); team++)
    pool.team_finished[team].value = 0;
}

balun_status balun_pool_wanted_threads(int *count, balun_error *err) {
  const char *setting = balun_read_settings().threads;
  if (!setting) {
    *count = (int)balun_min(balun_usable_processors(), BALUN_POOL_MOST_THREADS);
    return BALUN_OK;
  }

  char *end;
  long wanted = strtol(setting, &end, 10);
  if (*end || wanted < 1 || wanted > BALUN_POOL_MOST_THREADS)
    return balun_fail(err, BALUN_INVALID, "BALUN_THREADS is '%s': expected a number from 1 to %d",
                      setting, BALUN_POOL_MOST_THREADS);
  *count = (int)wanted;
  return BALUN_OK;
}

int balun_pool_start(int n_threads) {
  int unsettled = 0;
  if (atomic_compare_exchange_strong(&pool.n_threads, &unsettled, n_threads))
    pthread_atfork(NULL, NULL, forget_workers);

  for (int running; (running = pool.n_workers) < pool.n_threads - 1;)
    if (atomic_compare_exchange_strong(&pool.n_workers, &running, running + 1))
      start_worker(running + 1);
  return pool.n_threads;
}
