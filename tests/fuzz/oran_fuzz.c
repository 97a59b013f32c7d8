// A libFuzzer target for O-RAN frames: any bytes give a verdict, and sections that lie inside the
// frame and the carrier. The first three bytes are the set-up.
#include "balun/oran.h"
#include "fuzz.h"

// Writing a section again must give frames that read as good.
static void rewrite(const balun_oran_header *header, balun_oran_setup setup,
                    const balun_oran_section *section) {
  if (section->iq)
    setup.format = section->format;
  balun_oran_writer writer = {*header, setup, .mtu = 1500, .n_sections = 1, .sections = section};
  writer.header.symbol = section->symbol;

  uint8_t frame[BALUN_ORAN_MAX_FRAME];
  for (size_t size_bytes; (size_bytes = balun_oran_write(&writer, frame));) {
    balun_oran_message again;
    require(balun_oran_read(frame, size_bytes, &again) == BALUN_ORAN_GOOD);
    require(balun_oran_check(&again, &setup, NULL) == BALUN_ORAN_GOOD);
  }
}

static void visit(balun_oran_message *message, const balun_oran_setup *setup, const uint8_t *end) {
  balun_oran_implied_prbs(message, setup);
  bool is_good = balun_oran_check(message, setup, NULL) == BALUN_ORAN_GOOD;

  for (balun_oran_section s; balun_oran_next_section(message, &s);) {
    require(is_good && s.n_prb > 0 && s.n_symbols > 0);
    require(s.start_prb + (s.n_prb - 1) * (1 + s.every_other) < setup->n_prb);
    require(s.symbol + s.n_symbols <= BALUN_ORAN_SYMBOLS);
    require(!s.iq || s.n_prb * balun_iq_prb_bytes(s.format) <= end - s.iq);
    rewrite(&message->header, *setup, &s);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
  if (size_bytes < 3)
    return 0;
  balun_oran_setup setup = {{data[0] & 1, 1 + (data[0] >> 4)},
                            data[0] & 2,
                            1 + (data[1] | data[2] << 8) % BALUN_ORAN_MAX_PRB};
  data += 3;
  size_bytes -= 3;

  balun_oran_message message;
  balun_oran_verdict verdict = balun_oran_read(data, size_bytes, &message);
  do {
    if (verdict == BALUN_ORAN_GOOD)
      visit(&message, &setup, data + size_bytes);
  } while (balun_oran_read_next(data, size_bytes, &message, &verdict));
  return 0;
}
