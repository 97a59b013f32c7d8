// Reading one JSON object of settings. Each call takes a key if it is there and else leaves the
// default. After a fault the calls do nothing, and the first fault stays in the error.
#ifndef BALUN_CLI_SETTINGS_H
#define BALUN_CLI_SETTINGS_H

#include "common/report.h"

typedef struct balun_settings_group {
  json_t *object;   // NULL if the file has no such group
  char name[24];    // with a dot after it, or empty at the top
  balun_error *err; // whose status starts as BALUN_OK
  int n_keys;
  const char *keys[24]; // that were asked for
} balun_settings_group;

void balun_group_fail(balun_settings_group *g, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// NULL if it is absent or null.
json_t *balun_group_value(balun_settings_group *g, const char *key);
balun_settings_group balun_group_open(balun_settings_group *parent, const char *name,
                                      json_t *object);
// Refuses any key that was not asked for.
void balun_group_close(balun_settings_group *g);

void balun_group_integer(balun_settings_group *g, const char *key, int least, int most, int *out);
void balun_group_real(balun_settings_group *g, const char *key, double least, double most,
                      double *out);
void balun_group_flag(balun_settings_group *g, const char *key, bool *out);
void balun_group_text(balun_settings_group *g, const char *key, const char **out);
// Gives the place of the text among `choices`, which are separated by '|'. Case does not matter.
int balun_group_choice(balun_settings_group *g, const char *key, const char *choices, int usual);
// Gives how many the list has. The key only names it in messages.
int balun_group_integers(balun_settings_group *g, const char *key, json_t *list, int most,
                         int capacity, int *out);

#endif
