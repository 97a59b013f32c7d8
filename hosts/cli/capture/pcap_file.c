// libpcap reads both formats. It cannot write pcapng, and either format is only a few words around
// each frame, so they are written here, with times in nanoseconds.
#include "capture/pcap_file.h"

#include <errno.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <stdlib.h>
#include <string.h>

#include "files/recording.h"

enum { SECOND_NS = 1000000000, LONGEST_FRAME = 65535 };

// ---- Reading

balun_status balun_pcap_open(const char *path, balun_pcap_reader **out, balun_error *err) {
  FILE *file = fopen(path, "rbe");
  if (!file)
    return balun_cli_fail_on(path, err);

  char cause[PCAP_ERRBUF_SIZE];
  pcap_t *pcap = pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, cause);
  if (!pcap) {
    fclose(file);
    return balun_cli_fail(err, BALUN_INVALID, "%s is not a pcap or pcapng file: %s", path, cause);
  }

  int type = pcap_datalink(pcap);
  bool is_known = type == DLT_EN10MB || type == DLT_LINUX_SLL || type == DLT_LINUX_SLL2;
  balun_pcap_reader *reader = is_known ? calloc(1, sizeof *reader) : NULL;
  if (!reader) {
    pcap_close(pcap);
    return is_known ? balun_cli_no_memory(err)
                    : balun_cli_fail(err, BALUN_UNSUPPORTED, "%s holds %s, not Ethernet", path,
                                     pcap_datalink_val_to_description_or_dlt(type));
  }

  reader->pcap = pcap;
  reader->path = path;
  *out = reader;
  return BALUN_OK;
}

// A capture of Linux's "any" interface has a header of its own, with the source and the type.
static void restore_header(balun_pcap_reader *reader, bool is_second_version, balun_frame *frame) {
  const uint8_t *cooked = frame->data;
  size_t header_bytes = is_second_version ? SLL2_HDR_LEN : SLL_HDR_LEN;
  if (frame->size_bytes < header_bytes || frame->size_bytes > sizeof reader->frame) {
    frame->size_bytes = 0;
    return;
  }

  size_t source = is_second_version ? offsetof(struct sll2_header, sll2_addr)
                                    : offsetof(struct sll_header, sll_addr);
  size_t type = is_second_version ? offsetof(struct sll2_header, sll2_protocol)
                                  : offsetof(struct sll_header, sll_protocol);
  memcpy(reader->frame + 6, cooked + source, 6);
  memcpy(reader->frame + 12, cooked + type, 2);
  memcpy(reader->frame + 14, cooked + header_bytes, frame->size_bytes - header_bytes);

  frame->data = reader->frame;
  frame->size_bytes = frame->size_bytes - header_bytes + 14;
}

bool balun_pcap_read(balun_pcap_reader *reader, balun_frame *out) {
  struct pcap_pkthdr *header;
  const u_char *data;
  int result = reader->is_cut ? PCAP_ERROR : pcap_next_ex(reader->pcap, &header, &data);
  reader->is_cut = result == PCAP_ERROR;
  if (result != 1)
    return false;

  uint64_t time_ns = (uint64_t)header->ts.tv_sec * SECOND_NS + (uint64_t)header->ts.tv_usec;
  *out = (balun_frame){data, header->caplen, (int64_t)time_ns};
  if (pcap_datalink(reader->pcap) != DLT_EN10MB)
    restore_header(reader, pcap_datalink(reader->pcap) == DLT_LINUX_SLL2, out);
  reader->n_frames++;
  return true;
}

void balun_pcap_close(balun_pcap_reader *reader) {
  if (reader)
    pcap_close(reader->pcap);
  free(reader);
}

// ---- Writing. Both formats are in the writer's byte order, and some words are two halves.

static uint32_t halves(uint16_t first, uint16_t second) {
  uint32_t word;
  memcpy(&word, (uint16_t[]){first, second}, sizeof word);
  return word;
}

static void write_pcapng_header(FILE *file) {
  enum { SECTION = 0x0A0D0D0A, BYTE_ORDER_MARK = 0x1A2B3C4D, INTERFACE = 1, RESOLUTION = 9 };
  uint32_t section[] = {SECTION, 28, BYTE_ORDER_MARK, halves(1, 0), UINT32_MAX, UINT32_MAX, 28};
  uint32_t interface[] = {INTERFACE, 32, halves(DLT_EN10MB, 0), LONGEST_FRAME,
                          halves(RESOLUTION, 1)};

  fwrite(section, sizeof section, 1, file);
  fwrite(interface, sizeof interface, 1, file);
  fwrite((uint8_t[8]){9}, 8, 1, file); // nine decimals, and the end of the options
  fwrite(&interface[1], sizeof *interface, 1, file);
}

balun_status balun_pcap_create(const char *path, balun_pcap_writer *out, balun_error *err) {
  *out = (balun_pcap_writer){fopen(path, "wbe"), path, balun_has_ending(path, ".pcapng")};
  if (!out->file)
    return balun_cli_fail_on(path, err);

  uint32_t header[] = {0xA1B23C4D, halves(2, 4), 0, 0, LONGEST_FRAME, DLT_EN10MB};
  if (out->is_pcapng)
    write_pcapng_header(out->file);
  else
    fwrite(header, sizeof header, 1, out->file);
  return BALUN_OK;
}

void balun_pcap_write(const balun_pcap_writer *writer, const balun_frame *frame) {
  enum { ENHANCED_PACKET = 6 };
  uint64_t time_ns = (uint64_t)frame->arrival_ns;
  uint32_t size = (uint32_t)frame->size_bytes, padding = -size & 3;
  uint32_t record[] = {time_ns / SECOND_NS, time_ns % SECOND_NS, size, size};
  uint32_t block[] = {ENHANCED_PACKET, 32 + size + padding, 0, time_ns >> 32, time_ns, size, size};

  flockfile(writer->file);
  fwrite(writer->is_pcapng ? block : record, writer->is_pcapng ? sizeof block : sizeof record, 1,
         writer->file);
  fwrite(frame->data, 1, size, writer->file);
  if (writer->is_pcapng) {
    fwrite("\0\0", 1, padding, writer->file);
    fwrite(&block[1], sizeof *block, 1, writer->file);
  }
  funlockfile(writer->file);
}

balun_status balun_pcap_finish(balun_pcap_writer *writer, balun_error *err) {
  FILE *file = writer->file;
  writer->file = NULL;
  if (!file)
    return BALUN_OK;

  bool failed = ferror(file);
  if (fclose(file) != 0 || failed)
    return balun_cli_fail(err, BALUN_IO, "%s is incomplete: %s", writer->path, strerror(errno));
  return BALUN_OK;
}
