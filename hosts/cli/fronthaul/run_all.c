// The whole bench from one command: each role is a child process that writes its report to a file
// in memory. When the first ends, which is the MAC unless something has failed, the others are
// stopped.
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/interrupt.h"
#include "fronthaul/command.h"

enum { PHY, RU, MAC, ROLES, MOST_WORDS = 20, WATCH_EVERY_NS = 20000000 };

static const char *const names[ROLES] = {"phy", "ru", "mac"};

typedef struct child {
  pid_t id; // 0 once it has ended
  int report, ending;
} child;

typedef struct words {
  int count;
  const char *items[MOST_WORDS];
} words;

static void add_option(words *w, const char *option, const char *value) {
  if (value) {
    w->items[w->count++] = option;
    w->items[w->count++] = value;
  }
}

static words spell_out(const balun_role_options *o, int role, const char *name,
                       const char *length) {
  words w = {3, {"balun", names[role], "--json"}};
  add_option(&w, "--name", name);
  add_option(&w, "--device", o->device);
  add_option(&w, "--capture", role == PHY ? o->capture : NULL);
  add_option(&w, "--dump", role == PHY ? o->dump : NULL);
  add_option(&w, o->slots ? "--slots" : "--seconds",
             role == MAC && (o->slots || o->seconds) ? length : NULL);
  if (o->quiet || role != PHY)
    w.items[w.count++] = "--quiet";
  add_option(&w, "--", o->path);
  return w;
}

// A child ends with its parent, however that does.
static balun_status start(const words *w, child *c, balun_error *err) {
  pid_t parent = getpid();
  c->report = memfd_create("report", MFD_CLOEXEC);
  pid_t id = c->report < 0 ? -1 : fork();
  if (id < 0)
    return balun_cli_fail(err, BALUN_FAILED, "cannot start balun %s: %s", w->items[1],
                          strerror(errno));

  if (id == 0) {
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent &&
        dup2(c->report, STDOUT_FILENO) >= 0)
      execv("/proc/self/exe", (char **)w->items);
    _exit(EXIT_FAILURE);
  }
  c->id = id;
  return BALUN_OK;
}

static void wait_for_first(child *children) {
  while (!balun_cli_interrupted()) {
    for (child *c = children; c < children + ROLES; c++) {
      if (c->id && waitpid(c->id, &c->ending, WNOHANG) != 0) {
        c->id = 0;
        return;
      }
    }
    nanosleep(&(struct timespec){0, WATCH_EVERY_NS}, NULL);
  }
}

// One that is still compiling has no report to finish, and just ends by the signal.
static void stop(child *c) {
  if (!c->id)
    return;
  kill(c->id, SIGTERM);
  waitpid(c->id, &c->ending, 0);
  if (WIFSIGNALED(c->ending) && (WTERMSIG(c->ending) == SIGTERM || WTERMSIG(c->ending) == SIGINT))
    c->ending = 0;
}

balun_status balun_role_run_all(const balun_role_options *options, const balun_scenario *scenario,
                                json_t **report, balun_error *err) {
  char name[32], length[32];
  snprintf(name, sizeof name, "all-%d-%llx", (int)getpid(),
           (unsigned long long)balun_tai_ns() % 0xFFFFFF);
  snprintf(length, sizeof length, "%.17g", options->slots + options->seconds);

  child children[ROLES] = {{.report = -1}, {.report = -1}, {.report = -1}};
  balun_status status = BALUN_OK;
  for (int role = 0; role < ROLES && status == BALUN_OK; role++) {
    words w = spell_out(options, role, options->name ? options->name : name, length);
    if (role != RU || balun_scenario_runs_ru(scenario))
      status = start(&w, &children[role], err);
  }

  balun_cli_catch_interrupts();
  if (status == BALUN_OK)
    wait_for_first(children);
  for (int role = MAC; role >= PHY; role--)
    stop(&children[role]);

  *report = json_object();
  for (int role = 0; role < ROLES; role++) {
    const child *c = &children[role];
    if (c->report >= 0) {
      lseek(c->report, 0, SEEK_SET);
      json_object_set_new(*report, names[role], json_loadfd(c->report, 0, NULL));
      close(c->report);
    }
    if (c->ending && status == BALUN_OK)
      status = balun_cli_fail(err, BALUN_FAILED, "balun %s failed%s%s", names[role],
                              WIFSIGNALED(c->ending) ? ": " : "",
                              WIFSIGNALED(c->ending) ? strsignal(WTERMSIG(c->ending)) : "");
  }

  if (!json_object_get(*report, names[PHY])) {
    json_decref(*report);
    *report = NULL;
  }
  return status;
}
