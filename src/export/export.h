// The steps of an export. The templates in project/ hold all that is the same for every program,
// with blanks such as @name@ for the rest.
#ifndef BALUN_EXPORT_EXPORT_H
#define BALUN_EXPORT_EXPORT_H

#include "base/table.h"
#include "engine/engine.h"

typedef struct balun_project_file {
  const char *path; // in the project, at most one folder deep
  balun_bytes content;
} balun_project_file;

typedef struct balun_project {
  balun_arena *arena;
  const balun_engine *engine;
  const char *name; // an identifier, which starts all public ones
  bool is_cuda;
  balun_table blanks; // the text of each, by its name
  BALUN_LIST(balun_project_file) files;
} balun_project;

// blanks.c
void balun_fill_blanks(balun_project *p);

// folder.c. `folder` does not end in a slash.
balun_status balun_write_project(const balun_project *p, const char *folder, balun_error *err);

#endif
