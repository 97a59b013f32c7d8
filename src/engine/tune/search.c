// A coordinate search over the scheduler's knobs. A move turns one knob by one step. A pass tries
// every move from the best plan so far, then those that helped again from the new best, until none
// does. Each such round is compiled first and timed afterwards, so that compilers never disturb the
// clock. The lowest of many noisy times flatters its plan, so the best few then meet the default in
// a final, on fresh measurements.
#include "engine/tune/search.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/threads.h"
#include "engine/candidate.h"
#include "engine/tune/testbed.h"

enum {
  N_MOVES = 2 * BALUN_KNOB_COUNT, // move 2k turns knob k down, and 2k + 1 up
  MOST_DOUBLINGS = 3,
  PASSES = 2,
  FINALISTS = 3,
  WINS_NEEDED =
      9, // of 11 rounds; an equal plan gets as many by chance 3 times in 100, at no margin
};

// A plan counts as faster than another only below this fraction of its time.
static const double margin = 0.98;

static const char *const knob_names[] = {
    [BALUN_KNOB_FUSION] = "fusion", [BALUN_KNOB_STORING] = "storing",
    [BALUN_KNOB_GROUPS] = "groups", [BALUN_KNOB_LANES] = "lanes",
    [BALUN_KNOB_RADIX] = "radix",   [BALUN_KNOB_UNROLL] = "unroll",
};
static_assert(BALUN_COUNT(knob_names) == BALUN_KNOB_COUNT, "every knob needs a name");

typedef struct search {
  balun_arena arena;
  const balun_tune_options *options;
  int64_t start_ns;
  balun_testbed bed;
  BALUN_LIST(balun_candidate *) seen;
  balun_candidate *standard, *best;          // the default plan, and the fastest so far
  balun_candidate *finalists[FINALISTS + 1]; // the fastest first, with room for one to drop out
  int n_finalists;
  balun_tuning record;
} search;

typedef struct search_round {
  int count;
  int moves[N_MOVES];
  balun_candidate *candidates[N_MOVES];
} search_round;

static double seconds_spent(const search *s) {
  return balun_us_since(s->start_ns) / 1e6;
}

static bool has_time(const search *s) {
  return seconds_spent(s) < s->options->seconds;
}

static balun_status report(const search *s, const char *activity, balun_error *err) {
  char summary[128];
  balun_tune_progress progress = {
      .seconds = seconds_spent(s),
      .n_plans = s->record.n_plans,
      .speedup = 1 / s->best->cost,
      .summary = summary,
  };
  snprintf(summary, sizeof summary, "tuning: %.0f of %g s, %d plan%s, best %.2fx, %s",
           progress.seconds, s->options->seconds, progress.n_plans,
           progress.n_plans == 1 ? "" : "s", progress.speedup, activity);

  if (s->options->progress && !s->options->progress(&progress, s->options->user))
    return balun_fail(err, BALUN_CANCELLED, "tuning was cancelled");
  return BALUN_OK;
}

// ---- Making a round's candidates

static balun_candidate *add_candidate(search *s, const balun_candidate *model) {
  balun_candidate *c = balun_duplicate(&s->arena, model, sizeof *model);
  BALUN_PUSH(&s->arena, s->seen, c);
  return c;
}

// NULL if the move goes too far, or to a strategy that has been tried.
static balun_candidate *make_move(search *s, int move) {
  balun_candidate next = {s->best->graph, s->best->device, .strategy = s->best->strategy};
  int *doublings = &next.strategy.doublings[move / 2];
  *doublings += move % 2 ? 1 : -1;
  if (abs(*doublings) > MOST_DOUBLINGS)
    return NULL;

  BALUN_EACH (other, s->seen)
    if (memcmp(&(*other)->strategy, &next.strategy, sizeof next.strategy) == 0)
      return NULL;
  return add_candidate(s, &next);
}

static bool repeats_earlier_program(const search *s, const balun_candidate *c) {
  for (int i = 0; s->seen.items[i] != c; i++)
    if (memcmp(&s->seen.items[i]->digest, &c->digest, sizeof c->digest) == 0)
      return true;
  return false;
}

static void add_to_round(search_round *round, int move, balun_candidate *c) {
  round->moves[round->count] = move;
  round->candidates[round->count++] = c;
}

static search_round schedule_round(search *s, const bool *promising) {
  search_round all = {0}, distinct = {0};
  for (int move = 0; move < N_MOVES; move++) {
    balun_candidate *c = promising[move] ? make_move(s, move) : NULL;
    if (c)
      add_to_round(&all, move, c);
  }
  balun_candidates_schedule(all.candidates, all.count);

  for (int i = 0; i < all.count; i++) {
    balun_candidate *c = all.candidates[i];
    if (c->fault.status == BALUN_OK && repeats_earlier_program(s, c))
      balun_candidate_drop(c);
    else
      add_to_round(&distinct, all.moves[i], c);
  }
  return distinct;
}

// In batches, between which the budget and the user may stop it. A candidate's own kernels are
// compiled in parallel too, so a batch has about two kernels for each processor.
static balun_status compile_round(search *s, search_round *round, balun_error *err) {
  int64_t processors = balun_usable_processors();
  int64_t n_kernels = balun_max(s->best->engine->info.n_kernels, 2);
  int64_t batch = balun_ceil_div(2 * processors, n_kernels);

  int done = 0;
  while (done < round->count && has_time(s)) {
    BALUN_TRY(report(s, "compiling", err));
    int count = (int)balun_min(batch, round->count - done);
    balun_candidates_compile(round->candidates + done, count);
    done += count;
  }
  round->count = done;
  return BALUN_OK;
}

// ---- Timing them

// Only the finalists keep their engines, whose constants may be large.
static void rank(search *s, balun_candidate *c) {
  if (c->cost >= 1) {
    balun_candidate_drop(c);
    return;
  }

  int place = s->n_finalists++;
  for (; place > 0 && c->cost < s->finalists[place - 1]->cost; place--)
    s->finalists[place] = s->finalists[place - 1];
  s->finalists[place] = c;
  if (s->n_finalists > FINALISTS)
    balun_candidate_drop(s->finalists[--s->n_finalists]);
}

// Leaves as promising the moves that helped. A machine's speed drifts, so the plan that they
// started from is timed again.
static balun_status time_round(search *s, const search_round *round, bool *promising,
                               balun_error *err) {
  double start_cost = s->best->cost, start_us, us;
  BALUN_TRY(balun_testbed_time(&s->bed, s->best->engine, &start_us, err));

  memset(promising, 0, N_MOVES * sizeof *promising);
  for (int i = 0; i < round->count; i++) {
    BALUN_TRY(report(s, "timing", err));
    balun_candidate *c = round->candidates[i];
    if (!c->engine || !balun_testbed_accepts(&s->bed, c->engine) ||
        balun_testbed_time(&s->bed, c->engine, &us, NULL) != BALUN_OK) {
      s->record.n_rejected++;
      balun_candidate_drop(c);
      continue;
    }

    s->record.n_plans++;
    c->cost = start_cost * us / start_us;
    rank(s, c);
    promising[round->moves[i]] = us < margin * start_us;
    if (s->n_finalists)
      s->best = s->finalists[0];
  }
  return BALUN_OK;
}

static balun_status run_pass(search *s, balun_error *err) {
  bool promising[N_MOVES];
  memset(promising, true, sizeof promising);

  while (has_time(s)) {
    search_round round = schedule_round(s, promising);
    BALUN_TRY(compile_round(s, &round, err));
    if (round.count == 0)
      break;
    BALUN_TRY(time_round(s, &round, promising, err));
  }
  return BALUN_OK;
}

// ---- The final

// A sign test, which needs no model of the noise and is not moved by an outlier.
bool balun_beats_default(const double *plan_us, const double *default_us) {
  int wins = 0;
  for (int round = 0; round < BALUN_FINAL_ROUNDS; round++)
    wins += plan_us[round] < margin * default_us[round];
  return wins >= WINS_NEEDED;
}

// Each round starts with another plan, so that none always follows the same one.
static balun_status time_final(search *s, balun_candidate **plans, int count,
                               double (*times_us)[BALUN_FINAL_ROUNDS], balun_error *err) {
  for (int round = 0; round < BALUN_FINAL_ROUNDS; round++) {
    for (int turn = 0; turn < count; turn++) {
      int i = (round + turn) % count;
      BALUN_TRY(report(s, "confirming", err));
      BALUN_TRY(balun_testbed_time(&s->bed, plans[i]->engine, &times_us[i][round], err));
    }
  }
  return BALUN_OK;
}

static balun_status choose_winner(search *s, const balun_candidate **winner, balun_error *err) {
  balun_candidate *plans[1 + FINALISTS] = {s->standard};
  memcpy(plans + 1, s->finalists, (size_t)s->n_finalists * sizeof *plans);
  int count = 1 + s->n_finalists;

  double times_us[1 + FINALISTS][BALUN_FINAL_ROUNDS] = {0}, default_us[BALUN_FINAL_ROUNDS];
  BALUN_TRY(time_final(s, plans, count, times_us, err));
  memcpy(default_us, times_us[0], sizeof default_us);

  *winner = s->standard;
  s->record.default_us = balun_sort_for_median(times_us[0], BALUN_FINAL_ROUNDS);
  s->record.tuned_us = s->record.default_us;
  for (int i = 1; i < count; i++) {
    if (!balun_beats_default(times_us[i], default_us))
      continue;

    double median_us = balun_sort_for_median(times_us[i], BALUN_FINAL_ROUNDS);
    if (median_us < s->record.tuned_us) {
      s->record.tuned_us = median_us;
      *winner = plans[i];
    }
  }
  return BALUN_OK;
}

// ---- The whole search

static const char *name_strategy(balun_arena *arena, const balun_strategy *strategy) {
  balun_text text = {.arena = arena};
  for (int knob = 0; knob < BALUN_KNOB_COUNT; knob++)
    if (strategy->doublings[knob])
      balun_print(&text, "%s%s %+d", text.length ? ", " : "", knob_names[knob],
                  strategy->doublings[knob]);
  return text.length ? text.data : "default";
}

static balun_status find_winner(search *s, const balun_candidate *standard, balun_blob *out,
                                balun_error *err) {
  BALUN_CATCH(&s->arena, balun_pass_on(&s->arena, err));
  s->best = s->standard = add_candidate(s, standard);
  BALUN_TRY(report(s, "compiling", err));

  // Ctrl-C also kills the C compiler, which is then no fault to report.
  balun_status status = balun_candidate_build(s->standard, err);
  BALUN_TRY(report(s, "timing", err));
  BALUN_TRY(status);
  BALUN_TRY(balun_testbed_open(&s->bed, s->standard->engine, s->options->examples, err));

  for (int pass = 0; pass < PASSES; pass++)
    BALUN_TRY(run_pass(s, err));
  const balun_candidate *winner = NULL;
  BALUN_TRY(choose_winner(s, &winner, err));

  balun_image image = winner->engine->image;
  image.tuning = s->record;
  image.tuning.strategy = name_strategy(&s->arena, &winner->strategy);
  return balun_image_encode(&image, out, err);
}

balun_status balun_search(balun_bytes graph, balun_device *device,
                          const balun_tune_options *options, balun_blob *image, balun_error *err) {
  search s = {
      .options = options,
      .start_ns = balun_now_ns(),
      .record = {.tuned = true, .n_plans = 1, .budget_seconds = options->seconds},
  };
  balun_status status = find_winner(&s, &(balun_candidate){graph, device, .cost = 1}, image, err);

  BALUN_EACH (c, s.seen)
    balun_candidate_drop(*c);
  balun_testbed_close(&s.bed);
  balun_arena_release(&s.arena);
  return status;
}
