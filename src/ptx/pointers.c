// Finds whether a kernel's pointers pass through memory, for a device on which the host's addresses
// are not those of kernels.
//
// If none does, the kernel can be given the true addresses at its launch. Otherwise it has to work
// in the host's, and look each one up when it uses it. Values are followed through all operations
// and variables by where they may have come from. A doubt counts as a pointer.
#include "ptx/code.h"

enum {
  GIVEN = 1,       // an address that the launch or a window gave, or half of one
  LOADED_PART = 2, // up to 32 bits from memory, or a multiple of such, as an offset is
  LOADED = 4,      // the high half of these 64 bits is from memory
};

static uint8_t narrowed(uint8_t origin) {
  return origin & (LOADED | LOADED_PART) ? LOADED_PART : 0;
}

static uint8_t origin_of(const balun_ptx_op *op, const uint8_t *origins) {
  uint8_t any = 0, last = op->n_in ? origins[op->in[op->n_in - 1]->id] : 0;
  for (int i = 0; i < op->n_in; i++)
    any |= origins[op->in[i]->id];

  switch (op->opcode) {
  case BALUN_PTX_POINTER:
  case BALUN_PTX_WINDOW:
    return GIVEN;
  case BALUN_PTX_LOAD:
  case BALUN_PTX_ATOMIC:
  case BALUN_PTX_COMPARE_SWAP:
    return op->is_wide ? LOADED : LOADED_PART;
  case BALUN_PTX_SET:
  case BALUN_PTX_CHOOSE:
  case BALUN_PTX_SHUFFLE:
    return any;
  case BALUN_PTX_LOW:
  case BALUN_PTX_HIGH:
    return (any & GIVEN) | narrowed(any);
  case BALUN_PTX_JOIN:
    return any | (narrowed(last) ? LOADED : 0);
  case BALUN_PTX_SHL: {
    bool makes_high_half = op->is_wide && op->in[1]->number >= 32;
    return makes_high_half && narrowed(any) ? LOADED : narrowed(any);
  }
  case BALUN_PTX_ADD:
  case BALUN_PTX_SUB:
  case BALUN_PTX_AND:
  case BALUN_PTX_OR:
  case BALUN_PTX_XOR:
    return op->is_wide ? any : narrowed(any);
  default:
    return narrowed(any);
  }
}

static const uint8_t *find_origins(const balun_ptx_code *code) {
  uint8_t *origins = BALUN_NEW(code->arena, uint8_t, code->n_ops);
  uint8_t *variables = BALUN_NEW(code->arena, uint8_t, code->n_variables);

  for (bool changed = true; changed;) {
    changed = false;
    BALUN_EACH (b, code->blocks) {
      BALUN_EACH (item, (*b)->ops) {
        const balun_ptx_op *op = *item;
        uint8_t origin =
            op->opcode == BALUN_PTX_GET ? variables[op->variable->id] : origin_of(op, origins);
        origins[op->id] = origin;
        if (op->opcode == BALUN_PTX_SET && origin & ~variables[op->variable->id]) {
          variables[op->variable->id] |= origin;
          changed = true;
        }
      }
    }
  }
  return origins;
}

static bool follows(const balun_ptx_op *op, const uint8_t *origins) {
  return op->size_bytes && op->in[0]->is_wide &&
         (origins[op->in[0]->id] & (GIVEN | LOADED)) != GIVEN;
}

// Whether it writes an address, or sets one against what was read.
static bool exposes(const balun_ptx_op *op, const uint8_t *origins) {
  uint8_t any = 0;
  for (int i = op->size_bytes ? 1 : 0; i < op->n_in; i++)
    any |= origins[op->in[i]->id];
  if (op->size_bytes)
    return any & GIVEN;
  return op->opcode == BALUN_PTX_PRINT || (any & GIVEN && any & LOADED);
}

void balun_ptx_find_stored_pointers(balun_ptx_code *code) {
  const uint8_t *origins = find_origins(code);
  balun_ptx_translation *out = code->out;
  BALUN_EACH (b, code->blocks) {
    BALUN_EACH (op, (*b)->ops) {
      out->follows_stored_pointers |= follows(*op, origins);
      out->looks_up_addresses |= follows(*op, origins) || exposes(*op, origins);
    }
  }
}
