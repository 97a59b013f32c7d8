// A profile as text, in the arena.
#ifndef BALUN_PROFILE_REPORT_H
#define BALUN_PROFILE_REPORT_H

#include "balun/profile.h"
#include "engine/engine.h"

const char *balun_profile_table(balun_arena *arena, const balun_profile *profile);
const char *balun_profile_json(balun_arena *arena, const balun_profile *profile);
const char *balun_profile_trace(balun_arena *arena, const balun_profile *profile,
                                const balun_dispatch_list *dispatches);

#endif
