// A link on one Ethernet interface, through a pair of AF_PACKET rings that are shared with the
// kernel. They are of version 2, since version 3 holds frames back until a block is full.
#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "balun/link.h"
#include "balun/oran.h"
#include "base/error.h"
#include "base/numbers.h"
#include "fronthaul/layout.h"

enum {
  BLOCK_BYTES = 1 << 16,
  MOST_RING_BYTES = 1 << 30,
  CELL_OVERHEAD_BYTES = 128, // the kernel's header, the sender's address and the Ethernet header
  SENT_DATA_OFFSET = TPACKET_ALIGN(sizeof(struct tpacket2_hdr)),
  SECOND_NS = 1000000000,
};

// Each ring is an array of cells, of a size that divides a block.
typedef struct ethernet_link {
  balun_link base;
  int socket, mtu;
  uint8_t *rings;
  size_t cell_bytes, n_cells;
  size_t received, sent;
  struct tpacket2_hdr *in_hand;
  bool unflushed;
  int64_t tai_offset_ns, last_heard_ns;
} ethernet_link;

static struct tpacket2_hdr *cell_at(const ethernet_link *e, bool sending, size_t position) {
  size_t index = (sending ? e->n_cells : 0) + position % e->n_cells;
  return (struct tpacket2_hdr *)(e->rings + index * e->cell_bytes);
}

static uint32_t status_of(const struct tpacket2_hdr *cell) {
  return __atomic_load_n(&cell->tp_status, __ATOMIC_ACQUIRE);
}

// ---- Frames

static void flush(balun_link *link) {
  ethernet_link *e = (ethernet_link *)link;
  if (!e->unflushed)
    return;

  // What the kernel cannot take now stays in the ring, for the next flush.
  send(e->socket, NULL, 0, MSG_DONTWAIT);
  e->unflushed = status_of(cell_at(e, true, e->sent - 1)) == TP_STATUS_SEND_REQUEST;
}

static void *reserve(balun_link *link, size_t most_bytes) {
  ethernet_link *e = (ethernet_link *)link;
  struct tpacket2_hdr *cell = cell_at(e, true, e->sent);
  if (status_of(cell) != TP_STATUS_AVAILABLE)
    flush(link);
  if (status_of(cell) != TP_STATUS_AVAILABLE || most_bytes > e->cell_bytes - SENT_DATA_OFFSET)
    return NULL;
  return (uint8_t *)cell + SENT_DATA_OFFSET;
}

static void commit(balun_link *link, size_t size_bytes) {
  ethernet_link *e = (ethernet_link *)link;
  struct tpacket2_hdr *cell = cell_at(e, true, e->sent++);
  cell->tp_len = (uint32_t)size_bytes;
  __atomic_store_n(&cell->tp_status, TP_STATUS_SEND_REQUEST, __ATOMIC_RELEASE);
  e->unflushed = true;
}

// The kernel takes the tag out of a frame, and has left room before it to put that back.
static balun_frame restore_tag(struct tpacket2_hdr *cell) {
  uint8_t *data = (uint8_t *)cell + cell->tp_mac;
  if (!(cell->tp_status & TP_STATUS_VLAN_VALID) || cell->tp_snaplen < ADDRESSES_BYTES)
    return (balun_frame){.data = data, .size_bytes = cell->tp_snaplen};

  bool has_type = cell->tp_status & TP_STATUS_VLAN_TPID_VALID;
  uint16_t tag[] = {htons(has_type ? cell->tp_vlan_tpid : ETHERTYPE_VLAN),
                    htons(cell->tp_vlan_tci)};
  data = memmove(data - sizeof tag, data, ADDRESSES_BYTES);
  memcpy(data + ADDRESSES_BYTES, tag, sizeof tag);
  return (balun_frame){.data = data, .size_bytes = cell->tp_snaplen + sizeof tag};
}

static bool receive(balun_link *link, balun_frame *out) {
  ethernet_link *e = (ethernet_link *)link;
  if (e->in_hand)
    __atomic_store_n(&e->in_hand->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);

  struct tpacket2_hdr *cell = cell_at(e, false, e->received);
  e->in_hand = status_of(cell) & TP_STATUS_USER ? cell : NULL;
  if (!e->in_hand)
    return false;

  e->received++;
  *out = restore_tag(cell);
  out->arrival_ns = (int64_t)cell->tp_sec * SECOND_NS + cell->tp_nsec + e->tai_offset_ns;

  const struct sockaddr_ll *sender = (void *)((uint8_t *)cell + SENT_DATA_OFFSET);
  if (sender->sll_protocol == htons(BALUN_ECPRI_ETHERTYPE))
    e->last_heard_ns = out->arrival_ns;
  return true;
}

// The kernel stamps frames in UTC, whole seconds from TAI. PTP sets how many at any time.
static uint64_t peer(balun_link *link) {
  ethernet_link *e = (ethernet_link *)link;
  struct timespec utc;
  clock_gettime(CLOCK_REALTIME, &utc);
  int64_t now_ns = balun_tai_ns();

  int64_t offset_ns = now_ns - (int64_t)utc.tv_sec * SECOND_NS - utc.tv_nsec;
  e->tai_offset_ns = balun_floor_div(offset_ns + SECOND_NS / 2, SECOND_NS) * SECOND_NS;
  return now_ns - e->last_heard_ns < 2 * (int64_t)SECOND_NS;
}

// ---- Opening

static void close_link(balun_link *link) {
  ethernet_link *e = (ethernet_link *)link;
  if (e->rings) {
    flush(link);
    munmap(e->rings, 2 * e->n_cells * e->cell_bytes);
  }
  if (e->socket >= 0)
    close(e->socket);
  free(e);
}

static bool set_option(const ethernet_link *e, int option, int value) {
  return setsockopt(e->socket, SOL_PACKET, option, &value, sizeof value) == 0;
}

static bool map_rings(ethernet_link *e, size_t ring_bytes) {
  e->cell_bytes = 256;
  while (e->cell_bytes < (size_t)e->mtu + CELL_OVERHEAD_BYTES)
    e->cell_bytes *= 2;
  unsigned n_blocks = (unsigned)balun_ceil_div((int64_t)ring_bytes, BLOCK_BYTES);
  e->n_cells = n_blocks * (BLOCK_BYTES / e->cell_bytes);

  struct tpacket_req ring = {BLOCK_BYTES, n_blocks, (unsigned)e->cell_bytes, (unsigned)e->n_cells};
  if (!set_option(e, PACKET_VERSION, TPACKET_V2) || !set_option(e, PACKET_LOSS, 1) ||
      !set_option(e, PACKET_RESERVE, VLAN_TAG_BYTES) || !set_option(e, PACKET_IGNORE_OUTGOING, 1) ||
      setsockopt(e->socket, SOL_PACKET, PACKET_RX_RING, &ring, sizeof ring) != 0 ||
      setsockopt(e->socket, SOL_PACKET, PACKET_TX_RING, &ring, sizeof ring) != 0)
    return false;

  void *rings = mmap(NULL, 2 * e->n_cells * e->cell_bytes, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_POPULATE, e->socket, 0);
  e->rings = rings == MAP_FAILED ? NULL : rings;
  return e->rings;
}

// A socket for eCPRI alone would get its frames without their VLAN tags.
static bool bind_to(const ethernet_link *e, int index, const uint8_t *address) {
  struct sockaddr_ll place = {
      .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = index};
  struct packet_mreq membership = {index, PACKET_MR_UNICAST, ETH_ALEN, {0}};
  memcpy(membership.mr_address, address, ETH_ALEN);

  return bind(e->socket, (struct sockaddr *)&place, sizeof place) == 0 &&
         setsockopt(e->socket, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &membership, sizeof membership) ==
             0;
}

static balun_status check_interface(const ethernet_link *e, const char *name, balun_error *err) {
  struct ifreq request = {0};
  memcpy(request.ifr_name, name, strlen(name));

  if (ioctl(e->socket, SIOCGIFFLAGS, &request) == 0 && !(request.ifr_flags & IFF_UP))
    return balun_fail(err, BALUN_UNAVAILABLE, "interface %s is down", name);
  if (ioctl(e->socket, SIOCGIFMTU, &request) == 0 && request.ifr_mtu < e->mtu)
    return balun_fail(err, BALUN_INVALID, "interface %s has an MTU of %d, less than %d", name,
                      request.ifr_mtu, e->mtu);
  return BALUN_OK;
}

static balun_status attach(ethernet_link *e, const balun_ethernet_link_config *config,
                           balun_error *err) {
  // An index of 0 would mean every interface.
  const char *name = config->interface ? config->interface : "";
  int index = strlen(name) < IFNAMSIZ ? (int)if_nametoindex(name) : 0;
  if (!index)
    return balun_fail(err, BALUN_UNAVAILABLE, "there is no interface '%.100s'", name);

  e->socket = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
  if (e->socket < 0)
    return balun_fail(err, BALUN_UNAVAILABLE, "cannot open %s: %s%s", name, strerror(errno),
                      errno == EPERM ? ". Ethernet needs CAP_NET_RAW" : "");

  BALUN_TRY(check_interface(e, name, err));
  if (!map_rings(e, config->ring_bytes) || !bind_to(e, index, config->address))
    return balun_fail(err, BALUN_IO, "cannot set up rings on %s: %s", name, strerror(errno));
  peer(&e->base);
  return BALUN_OK;
}

balun_status balun_ethernet_link_open(const balun_ethernet_link_config *config, balun_link **out,
                                      balun_error *err) {
  if (config->mtu < 1 || config->mtu > BALUN_ORAN_MAX_MTU || !config->ring_bytes ||
      config->ring_bytes > MOST_RING_BYTES)
    return balun_fail(err, BALUN_INVALID,
                      "an MTU of %d and rings of %zu bytes: expected up to %d and 1 GiB",
                      config->mtu, config->ring_bytes, BALUN_ORAN_MAX_MTU);

  ethernet_link *e = malloc(sizeof *e);
  if (!e)
    return balun_no_memory(err);
  *e = (ethernet_link){.base = {reserve, commit, flush, receive, peer, close_link},
                       .socket = -1,
                       .mtu = config->mtu};

  balun_status status = attach(e, config, err);
  if (status == BALUN_OK)
    *out = &e->base;
  else
    close_link(&e->base);
  return status;
}
