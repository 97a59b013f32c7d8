// Encodes and decodes batches in host memory. The words of a batch lie side by side in one long
// OFDM symbol, so that two engines with fixed bounds serve every code and every size of batch.
#include "balun/nr_codec.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "balun/engine.h"
#include "base/error.h"
#include "base/numbers.h"
#include "nr/coding/kernel.h"

enum { PLAN, DATA, RESULT, OUTCOMES, HARQ, PORTS, INPUTS = RESULT };
enum { SYMBOLS = BALUN_NR_MAX_CODED_BITS, WORDS = BALUN_NR_CODEC_BLOCKS };

static const balun_nr_coding_bounds bounds = {
    .cells = 1,
    .symbols = 1,
    .subcarriers = SYMBOLS,
    .lanes = 1,
    .bits_per_symbol = 8,
    .transport_blocks = WORDS,
    .code_blocks = WORDS,
    .payload_bytes = WORDS * BALUN_NR_MAX_BLOCK_BYTES,
    .harq_blocks = WORDS,
};

// An engine, ready to run.
typedef struct {
  balun_context *context;
  void *memory[PORTS];
} direction;

struct balun_nr_codec {
  balun_device *device;
  direction encoder, decoder;
  int32_t *plan;
  uint8_t *payload;
  uint32_t *symbols; // soft bits, or as bytes coded ones

  // What the HARQ memory holds
  int64_t remembered;
  balun_nr_segmentation segmentation;
  int lbrm_bits;
};

// ---- Life

balun_status balun_nr_codec_create(balun_device *device, balun_nr_codec **out, balun_error *err) {
  *out = NULL;
  if (!device)
    BALUN_TRY(balun_device_open(NULL, &device, err));
  balun_nr_codec *c = calloc(1, sizeof *c);
  if (c) {
    c->device = device;
    c->plan = calloc((size_t)balun_nr_coding_plan_words(&bounds), sizeof *c->plan);
    c->payload = calloc((size_t)bounds.payload_bytes, 1);
    c->symbols = calloc(2 * SYMBOLS, sizeof *c->symbols);
  }
  if (!c || !c->plan || !c->payload || !c->symbols) {
    balun_nr_codec_destroy(c);
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory: could not make a codec");
  }
  *out = c;
  return BALUN_OK;
}

static void release(balun_device *device, direction *d) {
  balun_context_destroy(d->context);
  for (int port = 0; port < PORTS; port++)
    balun_memory_free(device, d->memory[port]);
  *d = (direction){0};
}

void balun_nr_codec_destroy(balun_nr_codec *codec) {
  if (!codec)
    return;
  release(codec->device, &codec->encoder);
  release(codec->device, &codec->decoder);
  free(codec->plan);
  free(codec->payload);
  free(codec->symbols);
  free(codec);
}

static void build(balun_graph *g, bool decodes) {
  balun_tensor *plan =
      balun_input(g, "plan", BALUN_I32, (balun_shape){1, {balun_nr_coding_plan_words(&bounds)}});
  if (!decodes) {
    balun_tensor *payload =
        balun_input(g, "payload", BALUN_U8, (balun_shape){1, {bounds.payload_bytes}});
    balun_output(g, "coded", balun_nr_encode(g, &bounds, plan, 0, payload));
    return;
  }
  balun_tensor *soft =
      balun_input(g, "soft_bits", BALUN_U32, (balun_shape){5, {1, 2, 1, SYMBOLS, 1}});
  balun_nr_decoded decoded = balun_nr_decode(g, &bounds, plan, 0, soft);
  balun_output(g, "payload", decoded.payload);
  balun_output(g, "outcomes", decoded.transport_blocks);
  balun_output(g, "harq", decoded.harq);
}

static balun_status bind_ports(balun_engine *engine, direction *d, balun_error *err) {
  const balun_engine_info *info = balun_engine_describe(engine);
  BALUN_TRY(balun_context_create(engine, &d->context, err));
  for (int i = 0; i < INPUTS + info->n_outputs; i++) {
    const balun_port *port = i < INPUTS ? &info->inputs[i] : &info->outputs[i - INPUTS];
    size_t bytes = balun_port_bytes(port);
    BALUN_TRY(balun_memory_allocate(info->device, bytes, &d->memory[i], err));
    BALUN_TRY(i < INPUTS
                  ? balun_context_bind_input(d->context, i, d->memory[i], bytes, err)
                  : balun_context_bind_output(d->context, i - INPUTS, d->memory[i], bytes, err));
  }
  return BALUN_OK;
}

static balun_status prepare(balun_nr_codec *c, direction *d, balun_error *err) {
  if (d->context)
    return BALUN_OK;
  balun_graph *g;
  balun_engine *engine = NULL;
  BALUN_TRY(balun_graph_create(&g, err));
  build(g, d == &c->decoder);
  balun_status status = balun_compile(g, c->device, &engine, err);
  balun_graph_destroy(g);

  if (status == BALUN_OK)
    status = bind_ports(engine, d, err);
  balun_engine_destroy(engine);
  if (status != BALUN_OK)
    release(c->device, d);
  return status;
}

// ---- Batches

// The words of one run.
typedef struct {
  const balun_nr_transport *how;
  int64_t first;
  int count;
  int symbols, stride, bytes; // of each
} batch;

static balun_status check_call(const balun_nr_codec *c, const balun_nr_transport *how,
                               int64_t count, const void *from, const void *to, balun_error *err) {
  if (!c || !how || (count && (!from || !to)))
    return balun_fail(err, BALUN_INVALID, "got NULL for a codec, a code or an array");
  if (count < 0)
    return balun_fail(err, BALUN_INVALID, "got %lld words", (long long)count);
  if (how->coded_bits < 1 || how->coded_bits > BALUN_NR_MAX_CODED_BITS)
    return balun_fail(err, BALUN_INVALID, "a word has %d coded bits, need 1 to %d", how->coded_bits,
                      BALUN_NR_MAX_CODED_BITS);
  return BALUN_OK;
}

static balun_status plan_batch(balun_nr_codec *c, batch *b, int64_t total, balun_error *err) {
  balun_nr_transport t = *b->how;
  int blocks = (int)balun_max(t.segmentation.blocks, 1);
  b->symbols = (int)balun_ceil_div(t.coded_bits, balun_max(t.bits_per_symbol, 1));
  b->stride = (int)balun_round_up(b->symbols, 12);
  b->bytes = (int)balun_ceil_div(t.segmentation.payload_bits, 8);
  int64_t room = balun_max(balun_min(SYMBOLS / b->stride, WORDS / blocks), 1);
  b->count = (int)balun_min(total - b->first, room);

  memset(t.data_masks, 0, sizeof t.data_masks);
  t.data_masks[0] = 0xfff;
  t.cell = t.first_lane = 0;
  t.n_prb = b->stride / 12;
  balun_nr_coding_plan_clear(&bounds, c->plan);
  for (int w = 0; w < b->count; w++) {
    t.first_subcarrier = w * b->stride;
    t.payload_offset = w * b->bytes;
    t.harq_block = (int)((b->first + w) % balun_max(WORDS / blocks, 1)) * blocks;
    BALUN_TRY(balun_nr_plan_add_in_line(&bounds, c->plan, w, &t, err));
  }
  return BALUN_OK;
}

static balun_status run(const balun_nr_codec *c, const direction *d, balun_error *err) {
  size_t plan_bytes = (size_t)balun_nr_coding_plan_words(&bounds) * sizeof *c->plan;
  BALUN_TRY(balun_memory_write(c->device, d->memory[PLAN], c->plan, plan_bytes, err));
  BALUN_TRY(balun_context_run(d->context, err));
  return balun_context_wait(d->context, err);
}

// ---- Eight bytes at a time

#define LOWEST_BITS 0x0101010101010101U
// A product with this gathers those bits into one byte, or spreads a byte, with the first highest.
#define REVERSING 0x8040201008040201U

static uint64_t load_bytes(const void *from, int64_t left) {
  uint64_t bytes = 0;
  if (left >= 8)
    memcpy(&bytes, from, 8);
  else
    memcpy(&bytes, from, (size_t)left);
  return bytes;
}

static void store_bytes(void *to, uint64_t bytes, int64_t left) {
  if (left >= 8)
    memcpy(to, &bytes, 8);
  else
    memcpy(to, &bytes, (size_t)left);
}

static uint64_t spread_byte(uint8_t byte) {
  return byte * REVERSING >> 7 & LOWEST_BITS;
}

// ---- Encoding

static balun_status pack_payload(balun_nr_codec *c, const batch *b, const uint8_t *bits,
                                 balun_error *err) {
  int length = b->how->segmentation.payload_bits;
  for (int w = 0; w < b->count; w++) {
    const uint8_t *word = bits + (b->first + w) * length;
    for (int i = 0; i < length; i += 8) {
      uint64_t eight = load_bytes(word + i, length - i);
      if (eight & ~LOWEST_BITS)
        return balun_fail(err, BALUN_INVALID, "one of bits %d to %d of word %lld is not 0 or 1", i,
                          i + 7, (long long)b->first + w);
      c->payload[w * b->bytes + i / 8] = (uint8_t)(eight * REVERSING >> 56);
    }
  }
  return BALUN_OK;
}

static void unpack_symbols(const uint8_t *symbols, const batch *b, uint8_t *coded) {
  int qm = b->how->bits_per_symbol;
  coded += b->first * b->how->coded_bits;
  const uint8_t *end = coded + (int64_t)b->count * b->how->coded_bits;
  for (int w = 0; w < b->count; w++, symbols += b->stride)
    for (int j = 0; j < b->symbols; j++, coded += qm)
      store_bytes(coded, __builtin_bswap64(spread_byte(symbols[j])), end - coded);
}

balun_status balun_nr_codec_encode(balun_nr_codec *codec, const balun_nr_transport *how,
                                   int64_t count, const uint8_t *bits, uint8_t *coded,
                                   balun_error *err) {
  BALUN_TRY(check_call(codec, how, count, bits, coded, err));
  direction *d = &codec->encoder;
  for (batch b = {.how = how}; b.first < count; b.first += b.count) {
    BALUN_TRY(plan_batch(codec, &b, count, err));
    BALUN_TRY(pack_payload(codec, &b, bits, err));
    BALUN_TRY(prepare(codec, d, err));
    BALUN_TRY(balun_memory_write(codec->device, d->memory[DATA], codec->payload,
                                 (size_t)b.count * b.bytes, err));
    BALUN_TRY(run(codec, d, err));
    BALUN_TRY(balun_memory_read(codec->device, d->memory[RESULT], codec->symbols,
                                (size_t)b.count * b.stride, err));
    unpack_symbols((const uint8_t *)codec->symbols, &b, coded);
  }
  return BALUN_OK;
}

// ---- Decoding

enum { PIECE = 768 }; // soft bits that are rounded at a time: whole symbols, and whole vectors

// Adding 1.5 * 2^23 rounds to a whole number, and leaves that in the lowest bits.
static void round_piece(const float *llr, int count, uint8_t *soft_bits) {
  float steps[PIECE];
  int32_t whole[PIECE];
  memcpy(steps, llr, count * sizeof *llr);
  memset(steps + count, 0, (PIECE - count) * sizeof *llr);
  for (int i = 0; i < PIECE; i++) {
    float x = 8 * steps[i];
    x = isnan(x) ? 0 : x;
    x = x < 127 ? x : 127;
    steps[i] = x > -127 ? x : -127;
  }
  for (int i = 0; i < PIECE; i++)
    steps[i] += 0x1.8p23F;
  memcpy(whole, steps, sizeof whole);
  for (int i = 0; i < PIECE; i++)
    soft_bits[i] = (uint8_t)whole[i];
}

// A symbol's bytes past its own bits are those of the next, and are never looked at.
static void pack_word(const balun_nr_transport *how, const float *llr, uint32_t *symbol) {
  uint8_t soft_bits[PIECE + 8] = {0};
  for (int first = 0, qm = how->bits_per_symbol; first < how->coded_bits; first += PIECE) {
    int count = (int)balun_min(PIECE, how->coded_bits - first);
    round_piece(llr + first, count, soft_bits);
    for (int i = 0; i < count; i += qm, symbol++) {
      memcpy(symbol, soft_bits + i, sizeof *symbol);
      if (qm > 4)
        memcpy(symbol + SYMBOLS, soft_bits + i + 4, sizeof *symbol);
    }
  }
}

static balun_status send_soft_bits(balun_nr_codec *c, const batch *b, const float *llr,
                                   balun_error *err) {
  int qm = b->how->bits_per_symbol;
  for (int w = 0; w < b->count; w++)
    pack_word(b->how, llr + (b->first + w) * b->how->coded_bits, c->symbols + w * b->stride);

  uint32_t *memory = c->decoder.memory[DATA];
  for (int plane = 0; 4 * plane < qm; plane++)
    BALUN_TRY(balun_memory_write(c->device, memory + plane * SYMBOLS, c->symbols + plane * SYMBOLS,
                                 (size_t)b->count * b->stride * sizeof *memory, err));
  return BALUN_OK;
}

static balun_status take_results(balun_nr_codec *c, const batch *b, uint8_t *bits,
                                 balun_nr_outcome *outcomes, balun_error *err) {
  void *const *memory = c->decoder.memory;
  if (outcomes)
    BALUN_TRY(balun_memory_read(c->device, memory[OUTCOMES], outcomes + b->first,
                                b->count * sizeof *outcomes, err));
  BALUN_TRY(
      balun_memory_read(c->device, memory[RESULT], c->payload, (size_t)b->count * b->bytes, err));

  int length = b->how->segmentation.payload_bits;
  bits += b->first * length;
  for (int w = 0; w < b->count; w++, bits += length)
    for (int i = 0; i < length; i += 8)
      store_bytes(bits + i, spread_byte(c->payload[w * b->bytes + i / 8]), length - i);
  return BALUN_OK;
}

static balun_status check_combining(const balun_nr_codec *c, const balun_nr_transport *how,
                                    int64_t count, balun_error *err) {
  if (count != c->remembered || how->lbrm_bits != c->lbrm_bits ||
      memcmp(&how->segmentation, &c->segmentation, sizeof c->segmentation) != 0)
    return balun_fail(err, BALUN_INVALID,
                      "cannot combine: the last call did not decode as many words of this "
                      "segmentation and LBRM");
  if (count * how->segmentation.blocks > WORDS)
    return balun_fail(err, BALUN_UNSUPPORTED, "cannot combine more than %d code blocks", WORDS);
  return BALUN_OK;
}

balun_status balun_nr_codec_decode(balun_nr_codec *codec, const balun_nr_transport *how,
                                   int64_t count, const float *llr, uint8_t *bits,
                                   balun_nr_outcome *outcomes, balun_error *err) {
  BALUN_TRY(check_call(codec, how, count, llr, bits, err));
  if (how->combine)
    BALUN_TRY(check_combining(codec, how, count, err));

  for (batch b = {.how = how}; b.first < count; b.first += b.count) {
    BALUN_TRY(plan_batch(codec, &b, count, err));
    BALUN_TRY(prepare(codec, &codec->decoder, err));
    codec->remembered = 0;
    BALUN_TRY(send_soft_bits(codec, &b, llr, err));
    BALUN_TRY(run(codec, &codec->decoder, err));
    BALUN_TRY(take_results(codec, &b, bits, outcomes, err));
  }
  codec->remembered = count;
  codec->segmentation = how->segmentation;
  codec->lbrm_bits = how->lbrm_bits;
  return BALUN_OK;
}
