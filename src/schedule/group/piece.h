// Pieces of a program that the user wants as one kernel each. STORED nodes with a piece's number
// fence it in: no kernel takes in a fence, and the one that ends in a piece's results takes in all
// that lies before them up to the fences.
#ifndef BALUN_SCHEDULE_GROUP_PIECE_H
#define BALUN_SCHEDULE_GROUP_PIECE_H

#include "schedule/group/tiling.h"

// The only kernel that may end in this unit. Throws if there is none.
balun_candidates balun_piece_candidates(balun_plan *plan, balun_stage *unit);

#endif
