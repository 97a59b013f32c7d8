#include "base/fork.h"

static unsigned n_forks;
static pthread_mutex_t renewal = PTHREAD_MUTEX_INITIALIZER;

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static _Thread_local int n_holds;

// A library that is called inside a hold may fork, to run a program.
static void before_fork(void) {
  if (!n_holds)
    pthread_rwlock_wrlock(&gate);
}

static void in_parent(void) {
  if (!n_holds)
    pthread_rwlock_unlock(&gate);
}

static void in_child(void) {
  n_forks++;
  pthread_mutex_init(&renewal, NULL);
  pthread_rwlock_init(&gate, NULL);
  if (n_holds)
    pthread_rwlock_rdlock(&gate);
}

__attribute__((constructor)) static void watch_for_forks(void) {
  pthread_atfork(before_fork, in_parent, in_child);
}

unsigned balun_count_forks(void) {
  return n_forks;
}

void balun_lock(balun_mutex *mutex) {
  if (mutex->n_forks != n_forks) {
    pthread_mutex_lock(&renewal);
    if (mutex->n_forks != n_forks)
      pthread_mutex_init(&mutex->plain, NULL);
    mutex->n_forks = n_forks;
    pthread_mutex_unlock(&renewal);
  }
  pthread_mutex_lock(&mutex->plain);
}

void balun_unlock(balun_mutex *mutex) {
  pthread_mutex_unlock(&mutex->plain);
}

void balun_hold_forks(void) {
  if (n_holds++ == 0)
    pthread_rwlock_rdlock(&gate);
}

void balun_allow_forks(void) {
  if (--n_holds == 0)
    pthread_rwlock_unlock(&gate);
}
