// Living through a fork. The child has only the thread that forked, so whatever another thread held
// at that moment would stay held for ever, and whatever it was changing would stay half changed.
#ifndef BALUN_BASE_FORK_H
#define BALUN_BASE_FORK_H

#include <pthread.h>

// How many forks lie between this process and the one that loaded the library.
unsigned balun_count_forks(void);

// A lock that is free again in a child. It is for data that is whole at every moment, such as a
// list that gains an item by one store. Zeros are a free one.
typedef struct balun_mutex {
  pthread_mutex_t plain;
  _Atomic unsigned n_forks; // when it was last used
} balun_mutex;

void balun_lock(balun_mutex *mutex);
void balun_unlock(balun_mutex *mutex);

// Other threads' forks wait between these two. That is for the rest, and for libraries with locks
// of their own, such as the loader. What comes between must not wait for a thread that may fork.
void balun_hold_forks(void);
void balun_allow_forks(void);

#endif
