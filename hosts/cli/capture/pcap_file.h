// Capture files, pcap and pcapng, as Ethernet frames with their times.
#ifndef BALUN_CLI_PCAP_FILE_H
#define BALUN_CLI_PCAP_FILE_H

#include <stdio.h>

#include "balun/link.h"
#include "common/report.h"

typedef struct balun_pcap_reader {
  struct pcap *pcap;
  const char *path;
  uint64_t n_frames;
  bool is_cut;            // the file ended, or was damaged, inside a frame
  uint8_t frame[1 << 16]; // for one that was captured without its Ethernet header
} balun_pcap_reader;

balun_status balun_pcap_open(const char *path, balun_pcap_reader **out, balun_error *err);
// The frame stays valid until the next call.
bool balun_pcap_read(balun_pcap_reader *reader, balun_frame *out);
void balun_pcap_close(balun_pcap_reader *reader); // NULL is fine

typedef struct balun_pcap_writer {
  FILE *file;
  const char *path;
  bool is_pcapng;
} balun_pcap_writer;

// Writes pcapng if the name ends so, and else pcap.
balun_status balun_pcap_create(const char *path, balun_pcap_writer *out, balun_error *err);
// Any thread may call it. A failure shows when the file is finished.
void balun_pcap_write(const balun_pcap_writer *writer, const balun_frame *frame);
balun_status balun_pcap_finish(balun_pcap_writer *writer, balun_error *err);

#endif
