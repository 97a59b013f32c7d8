// Prints a kernel for a device that has threads: OpenCL C, CUDA or HIP, with a goto for each
// branch. NVIDIA's warps and barriers are PTX's own. Elsewhere threads that need each other take
// turns, as prelude/threads.inc says, unless they only have barriers that all of them come to.
#include "base/embed.h"
#include "base/numbers.h"
#include "ptx/print/printer.h"

BALUN_EMBED(balun_ptx_opencl_types, "kernel/prelude/opencl_types.inc");
BALUN_EMBED(balun_ptx_opencl, "ptx/prelude/opencl.inc");
BALUN_EMBED(balun_ptx_cuda, "ptx/prelude/cuda.inc");
BALUN_EMBED(balun_ptx_threads, "ptx/prelude/threads.inc");

typedef struct threads {
  balun_ptx_printer printer;
  bool is_nvidia, is_opencl, takes_turns;
  BALUN_LIST(const char *) places; // at which a thread may give way
} threads;

// ---- Taking turns

static bool needs_turns(const balun_ptx_code *code) {
  BALUN_EACH (b, code->blocks)
    if ((*b)->ending == BALUN_PTX_BARRIER && balun_ptx_first_waiting(code, *b) < code->blocks.count)
      return true;
  return balun_ptx_any(code, 0, code->blocks.count - 1, balun_ptx_needs_warp);
}

static void give_way(threads *t, bool is_barrier) {
  balun_ptx_printer *p = &t->printer;
  int number = t->places.count;
  const char *place = TEXT("%s%d", is_barrier ? "FIRST_BARRIER + " : "", number + 1);
  BALUN_PUSH(p->arena, t->places, place);
  SAY("  place = %s;\n  goto wait;\nafter%d:;\n", place, number);
}

static void print_by_turns(threads *t, const balun_ptx_op *op, const char *const *in) {
  balun_ptx_printer *p = &t->printer;
  if (balun_ptx_is_meeting(op))
    SAY("  members = %s;\n", in[0]);
  if (op->n_in > 1)
    SAY("  offer = %s;\n", in[1]);
  if (op->n_in > 2)
    SAY("  source = %s & 31;\n", in[2]);
  give_way(t, false);
  if (has_value(op))
    SAY("  t%d = now.%s;\n", op->id,
        op->n_in == 1   ? "present"
        : op->n_in == 2 ? "ballot"
                        : "taken");
}

// All threads go around the loop of rounds together, whatever each does within one.
static void print_rounds(threads *t, const char *blocks) {
  balun_ptx_printer *p = &t->printer;
  SAY("  do {\n  if (!now.goes_on) goto wait;\n  members = 0;\n  switch (place) {\n");
  for (int i = 0; i < t->places.count; i++)
    SAY("  case %s: goto after%d;\n", t->places.items[i], i);
  SAY("  }\n%swait:\n  now = take_turn(board, place, members, offer, source);\n  } while "
      "(!now.is_over);\n",
      blocks);
}

// ---- NVIDIA's own instructions

static void print_assembly(balun_ptx_printer *p, const balun_ptx_op *op, const char *instruction,
                           int n_in, const char *const *in) {
  SAY("  asm%s(\"%s\" :", op->opcode == BALUN_PTX_NATIVE ? "" : " volatile", instruction);
  if (has_value(op))
    SAY(" \"=%c\"(t%d)", op->is_wide ? 'l' : 'r', op->id);
  SAY(" :");
  for (int i = 0; i < n_in; i++)
    SAY("%s \"r\"(%s)", i ? "," : "", in[i]);
  SAY(has_value(op) ? ");\n" : " : \"memory\");\n");
}

// Returns false if the operation needs no assembly.
static bool print_for_nvidia(balun_ptx_printer *p, const balun_ptx_op *op, const char *const *in) {
  static const char *const operands[] = {"%0, %1", "%0, %1, %2", "%0, %1, %2, %3"};
  static const char *const instructions[] = {
      [BALUN_PTX_CLOCK] = "mov.u64 %0, %%globaltimer;",
      [BALUN_PTX_FENCE] = "membar.gl;",
      [BALUN_PTX_MEET] = "bar.warp.sync %0;",
      [BALUN_PTX_ACTIVE] = "activemask.b32 %0;",
      [BALUN_PTX_BALLOT] =
          "{ .reg .pred p; setp.ne.u32 p, %2, 0; vote.sync.ballot.b32 %0, p, %1; }",
      [BALUN_PTX_SHUFFLE] = "shfl.sync.idx.b32 %0, %2, %3, 31, %1;"};

  if (op->opcode == BALUN_PTX_NATIVE)
    print_assembly(p, op, TEXT("%s %s;", op->text, operands[op->n_in - 1]), op->n_in, in);
  else if (instructions[op->opcode])
    print_assembly(p, op, instructions[op->opcode], op->opcode == BALUN_PTX_ACTIVE ? 0 : op->n_in,
                   in);
  return op->opcode == BALUN_PTX_NATIVE || instructions[op->opcode];
}

static const char *nvidia_atomic(balun_ptx_printer *p, const balun_ptx_op *op,
                                 balun_ptx_space space, const char *const *in) {
  char kind = op->is_wide ? 'l' : 'r';
  return TEXT("asm volatile(\"atom\" %s_in_ptx \".%s %%0, [%%1], %%2;\" : \"=%c\"(t%d)\n"
              "               : \"l\"((u64_t)&%s), \"%c\"(%s) : \"memory\");",
              space == BALUN_PTX_SHARED ? "shared" : "global", op->native, kind, op->id,
              balun_ptx_place_of(p, op, space, NULL, in[0]), kind, in[1]);
}

// ---- Memory

static const char *packed_access(balun_ptx_printer *p, balun_ptx_op *const *ops,
                                 balun_ptx_space space) {
  const balun_ptx_op *first = *ops;
  const char *type = TEXT("any_%d_words", first->pack), *copies = "";
  const char *place = balun_ptx_place_of(p, first, space, type, balun_ptx_name(p, first->in[0]));
  bool loads = first->opcode == BALUN_PTX_LOAD;
  for (int i = 0; i < first->pack; i++)
    copies = loads ? TEXT("%s t%d = pack.%c;", copies, ops[i]->id, "xyzw"[i])
                   : TEXT("%s pack.%c = %s;", copies, "xyzw"[i], balun_ptx_name(p, ops[i]->in[1]));
  return loads ? TEXT("{ uint%d pack = %s;%s }", first->pack, place, copies)
               : TEXT("{ uint%d pack;%s %s = pack; }", first->pack, copies, place);
}

static const char *access_in(threads *t, balun_ptx_op *const *ops, balun_ptx_space space,
                             const char *const *in) {
  balun_ptx_printer *p = &t->printer;
  const balun_ptx_op *op = *ops;
  if (op->pack && !op->is_volatile)
    return packed_access(p, ops, space);
  if (t->is_nvidia && op->opcode == BALUN_PTX_ATOMIC && space != BALUN_PTX_LOCAL)
    return nvidia_atomic(p, op, space, in);
  if (t->is_nvidia && op->is_read_only && op->size_bytes == 4 && space == BALUN_PTX_GLOBAL &&
      !p->code->out->looks_up_addresses)
    return TEXT("asm volatile(\"ld.global.nc.b32 %%0, [%%1+%lld];\" : \"=r\"(t%d) : \"l\"(%s));",
                (long long)op->number, op->id, in[0]);
  return balun_ptx_statement_of(p, op, space, balun_ptx_name(p, op), in);
}

static int print_access(threads *t, balun_ptx_op *const *ops, const char *const *in) {
  balun_ptx_printer *p = &t->printer;
  const balun_ptx_op *op = *ops;
  const bool *uses_window = p->code->uses_window;
  bool is_generic = op->space == BALUN_PTX_GENERIC;
  if (t->takes_turns && balun_ptx_needs_warp(op))
    give_way(t, false);

  SAY("  ");
  if (is_generic && uses_window[BALUN_PTX_SHARED])
    SAY("if (is_in(shared_window, %s)) %s\n  else ", in[0],
        access_in(t, ops, BALUN_PTX_SHARED, in));
  if (is_generic && uses_window[BALUN_PTX_LOCAL])
    SAY("if (is_in(local_window, %s)) %s\n  else ", in[0], access_in(t, ops, BALUN_PTX_LOCAL, in));
  if (op->in[0]->is_wide && op->opcode == BALUN_PTX_LOAD && uses_window[BALUN_PTX_TABLE])
    SAY("if (is_in(table_window, %s)) %s\n  else ", in[0], access_in(t, ops, BALUN_PTX_TABLE, in));
  SAY("%s\n", access_in(t, ops, is_generic ? BALUN_PTX_GLOBAL : op->space, in));
  return op->pack && !op->is_volatile ? op->pack : 1;
}

// ---- Blocks

// Returns how many operations it printed.
static int print_op(threads *t, balun_ptx_op *const *ops) {
  balun_ptx_printer *p = &t->printer;
  const balun_ptx_op *op = *ops;
  const char *in[BALUN_PTX_MAX_INPUTS] = {0};
  for (int i = 0; i < op->n_in; i++)
    in[i] = balun_ptx_name(p, op->in[i]);

  if (op->size_bytes)
    return print_access(t, ops, in);
  if (op->opcode == BALUN_PTX_CONSTANT || (t->is_nvidia && print_for_nvidia(p, op, in)))
    return 1;

  if (op->opcode == BALUN_PTX_GET)
    SAY("  t%d = r%d;\n", op->id, op->variable->id);
  else if (op->opcode == BALUN_PTX_SET)
    SAY("  r%d = %s;\n", op->variable->id, in[0]);
  else if (op->opcode >= BALUN_PTX_MEET)
    print_by_turns(t, op, in);
  else
    SAY("  %s\n", balun_ptx_statement_of(p, op, op->space, balun_ptx_name(p, op), in));
  return 1;
}

static void print_block(threads *t, const balun_ptx_block *b) {
  balun_ptx_printer *p = &t->printer;
  SAY("b%d:\n", b->id);
  for (int i = 0; i < b->ops.count;)
    i += print_op(t, b->ops.items + i);

  // A lane that starts the loop again must not overtake those that are still in this pass.
  if (t->takes_turns && b->loop_start &&
      balun_ptx_any(p->code, b->loop_start->id, b->id, balun_ptx_needs_warp))
    give_way(t, false);

  if (b->ending == BALUN_PTX_BARRIER && t->takes_turns)
    give_way(t, true);
  else if (b->ending == BALUN_PTX_BARRIER && t->is_nvidia && !b->is_aligned)
    SAY("  asm volatile(\"barrier.sync 0;\" : : : \"memory\");\n");
  else if (b->ending == BALUN_PTX_BARRIER)
    SAY("  barrier();\n");

  if (b->ending == BALUN_PTX_END)
    SAY(t->takes_turns ? "  place = ENDED;\n" : "  return;\n");
  else if (b->ending == BALUN_PTX_BRANCH)
    SAY("  if (%s) goto b%d;\n  goto b%d;\n", balun_ptx_name(p, b->condition), b->next[0]->id,
        b->next[1]->id);
  else
    SAY("  goto b%d;\n", b->next[0]->id);
}

// ---- The function

static void print_host_addresses(balun_ptx_printer *p) {
  const balun_ptx_host_addresses *host = p->code->request->host_addresses;
  SAY("#define TRUE_ADDRESSES p%d\n#define FIRST_HOST_ADDRESS 0x%llxul\n"
      "#define OFFSET_BITS %d\n#define MOST_BUFFERS %d\n",
      p->code->out->pointers.count, (unsigned long long)host->first, host->offset_bits,
      host->most_buffers);
}

static void print_head(threads *t) {
  balun_ptx_printer *p = &t->printer;
  const balun_ptx_request *request = p->code->request;
  const balun_ptx_translation *out = p->code->out;
  int n_pointers = request->fixed ? request->kernel->parameters.count
                                  : out->pointers.count + out->looks_up_addresses;
  SAY(t->is_opencl ? "__attribute__((reqd_work_group_size(THREADS, 1, 1)))\n__kernel void %s("
                   : "extern \"C\" __global__ void __launch_bounds__(THREADS)\n%s(",
      request->name);

  const char *comma = "";
  for (int i = 0; i < n_pointers; i++, comma = ", ")
    SAY("%s%s", comma,
        t->is_opencl ? TEXT("__global char *p%d, ulong o%d", i, i) : TEXT("char *p%d", i));
  if (t->is_opencl) {
    SAY("%s__local uint4 *local_words", comma);
    comma = ", ";
  }
  for (int i = 0; i < out->scalars.count; i++, comma = ", ")
    SAY("%sint s%d", comma, i);
  SAY(") {\n");
}

static void declare_memory(threads *t) {
  balun_ptx_printer *p = &t->printer;
  const balun_ptx_request *request = p->code->request;
  balun_ptx_translation *out = p->code->out;
  int64_t board_words =
      t->takes_turns ? (p->code->meets_apart ? 4 : 2) * balun_ptx_count_threads(request) + 2 : 0;
  if ((int64_t)out->shared_bytes + 4 * board_words > request->target->local_bytes)
    balun_throw(p->arena, BALUN_UNSUPPORTED,
                "kernel %.400s needs %lld bytes of shared memory, and the device has %lld",
                request->kernel->name, (long long)out->shared_bytes + 4 * board_words,
                (long long)request->target->local_bytes);

  // An array of its own tells the compiler more than the call's memory does.
  if (!out->has_dynamic_shared)
    SAY("  SHARED_ARRAY uint4 words[%d];\n",
        (int)balun_max(balun_ceil_div((int64_t)out->shared_bytes, 16), 1));
  else if (t->is_opencl)
    SAY("  __local uint4 *words = local_words;\n");
  else
    SAY("  extern __shared__ uint4 words[];\n");
  out->call_local_bytes = out->has_dynamic_shared ? out->shared_bytes : 0;

  SAY("  SHARED_SPACE char *shared = (SHARED_SPACE char *)words;\n"
      "  uint4 own_words[LOCAL_BYTES ? LOCAL_BYTES / 16 : 1];\n  char *own = (char *)own_words;\n");
  if (t->takes_turns)
    SAY("  SHARED_ARRAY u32_t board[%d];\n  u32_t place = 0, members = 0, offer = 0, source = 0;\n"
        "  turn now = {1};\n",
        (int)board_words);
}

static void declare_values(balun_ptx_printer *p) {
  BALUN_EACH (v, p->code->slots)
    SAY("  u%d_t r%d = 0;\n", (*v)->is_wide ? 64 : 32, (*v)->id);
  BALUN_EACH (b, p->code->blocks)
    BALUN_EACH (op, (*b)->ops)
      if (has_value(*op) && (*op)->opcode != BALUN_PTX_CONSTANT)
        SAY("  u%d_t t%d;\n", bits_of(*op), (*op)->id);
}

void balun_ptx_print_threads(balun_ptx_code *code, balun_text *text) {
  const balun_target *target = code->request->target;
  threads t = {.printer = {code, code->arena, .text = text},
               .is_nvidia = balun_ptx_is_nvidia(target),
               .is_opencl = target->dialect == BALUN_DIALECT_OPENCL};
  t.takes_turns = !t.is_nvidia && needs_turns(code);
  balun_ptx_printer *p = &t.printer;

  balun_ptx_print_settings(p);
  SAY("#define MEETS_APART %d\n", code->meets_apart);
  if (code->out->looks_up_addresses)
    print_host_addresses(p);
  SAY("%s\n%s\n%s\n", t.is_opencl ? balun_ptx_opencl_types : "",
      t.is_opencl ? balun_ptx_opencl : balun_ptx_cuda, balun_ptx_threads);
  balun_ptx_print_scalar_preludes(p);

  print_head(&t);
  declare_memory(&t);
  declare_values(p);

  balun_text blocks = {.arena = code->arena};
  p->text = &blocks;
  BALUN_EACH (b, code->blocks)
    print_block(&t, *b);
  p->text = text;
  if (t.takes_turns)
    print_rounds(&t, blocks.data);
  else
    SAY("%s", blocks.data);
  SAY("}\n");
}
