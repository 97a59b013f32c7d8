#include "base/threads.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"

enum { MOST_HELPERS = 63 };

// Word 0 or 1 of a file of a cgroup as a number. It is 0 if it is missing, or says "max".
static int64_t cgroup_number(const char *root, const char *group, const char *name, int word) {
  char path[2 * PATH_MAX], line[64];
  snprintf(path, sizeof path, "%s%s/%s", root, group, name);
  FILE *file = fopen(path, "re");
  if (!file)
    return 0;

  const char *text = fgets(line, sizeof line, file);
  fclose(file);
  if (text && word == 1)
    text = strchr(text, ' ');
  return text ? strtoll(text, NULL, 10) : 0;
}

static int64_t cgroup_quota(const char *group, bool unified) {
  const char *root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
  int64_t quota = cgroup_number(root, group, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
  int64_t period = cgroup_number(root, group, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
  return quota > 0 && period > 0 ? balun_ceil_div(quota, period) : INT_MAX;
}

// The tightest quota, in processors, of this process's cgroups and their ancestors.
static int64_t processor_quota(void) {
  int64_t quota = INT_MAX;
  FILE *groups = fopen("/proc/self/cgroup", "re");
  if (!groups)
    return quota;

  // A line is "0::/path" in version 2, and like "4:cpu,cpuacct:/path" in version 1.
  for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
    bool unified = strncmp(line, "0::", 3) == 0;
    char *group = strchr(line, '/');
    if (!group || !(unified || strstr(line, ":cpu,") || strstr(line, "cpu:")))
      continue;

    for (char *end = strchrnul(group, '\n'); end; end = strrchr(group, '/')) {
      *end = '\0';
      quota = balun_min(quota, cgroup_quota(group, unified));
    }
  }
  fclose(groups);
  return quota;
}

int balun_usable_processors(void) {
  cpu_set_t mask;
  bool known = sched_getaffinity(0, sizeof mask, &mask) == 0;
  int64_t count = known ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
  return (int)balun_max(1, balun_min(count, processor_quota()));
}

typedef struct task_list {
  void (*task)(void *user, int number);
  void *user;
  int count;
  atomic_int next;
} task_list;

static void *take_tasks(void *user) {
  task_list *list = user;
  for (int number; (number = atomic_fetch_add(&list->next, 1)) < list->count;)
    list->task(list->user, number);
  return NULL;
}

void balun_in_parallel(int count, void (*task)(void *user, int number), void *user) {
  task_list list = {.task = task, .user = user, .count = count};
  int64_t wanted = balun_min(balun_min(count, balun_usable_processors()) - 1, MOST_HELPERS);

  pthread_t helpers[MOST_HELPERS];
  int started = 0;
  while (started < wanted && pthread_create(&helpers[started], NULL, take_tasks, &list) == 0)
    started++;

  take_tasks(&list);
  for (int i = 0; i < started; i++)
    pthread_join(helpers[i], NULL);
}

balun_status balun_call_with_stack(size_t stack_bytes, void *(*task)(void *user), void *user,
                                   balun_error *err) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);

  pthread_t thread;
  int cause = pthread_create(&thread, &attributes, task, user);
  pthread_attr_destroy(&attributes);
  if (cause)
    return balun_fail(err, BALUN_NO_MEMORY, "cannot start a thread: %s", strerror(cause));

  pthread_join(thread, NULL);
  return BALUN_OK;
}
