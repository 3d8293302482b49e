/* SPDX-License-Identifier: MIT */
/* The Wi-Fi interface's packets where the module does not record them: a packet socket that keeps only headers. */
#include "client.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <netpacket/packet.h>
#include <sys/socket.h>

#include "../kernel_module/packet.h"

#define BUFFER_BYTES (8 << 20)
/* While packets flow they are fetched this often, and not one by one. */
#define FETCH_PERIOD_NS (20 * MS)
#define MAX_BATCH_PACKETS 65536

static int tap = -1;
static uint64_t complete_ns, due_ns = NEVER;

bool packets_open(void)
{
	struct sock_filter keep_head = BPF_STMT(BPF_RET | BPF_K, PMEMO_HEAD_BYTES);
	struct sock_fprog filter = { 1, &keep_head };
	struct sockaddr_ll device = { .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL),
				      .sll_ifindex = options.radio };
	int bytes = BUFFER_BYTES, on = 1;

	tap = socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	setsockopt(tap, SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof(bytes));
	if (setsockopt(tap, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) ||
	    setsockopt(tap, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof(on)) ||
	    setsockopt(tap, SOL_PACKET, PACKET_AUXDATA, &on, sizeof(on)) ||
	    bind(tap, (const void *)&device, sizeof(device)))
		packets_close();
	complete_ns = now_ns();
	return tap >= 0;
}

void packets_close(void)
{
	if (tap >= 0)
		close(tap);
	tap = -1;
	due_ns = NEVER;
}

/* Readable when traffic starts again. */
int packets_get_fd(void)
{
	return due_ns == NEVER ? tap : -1;
}

uint64_t packets_due_ns(void)
{
	return due_ns;
}

/* Packets are stamped by the wall clock, which `lead_ns` is ahead. Returns whether there was one. */
static bool receive_packet(uint64_t lead_ns, uint64_t since_ns)
{
	uint8_t head[PMEMO_HEAD_BYTES];
	uint64_t control_buffer[32], time_ns = 0;
	struct sockaddr_ll from;
	struct iovec part = { head, sizeof(head) };
	struct msghdr message = { .msg_name = &from, .msg_namelen = sizeof(from), .msg_iov = &part, .msg_iovlen = 1,
				  .msg_control = control_buffer, .msg_controllen = sizeof(control_buffer) };
	ssize_t size = recvmsg(tap, &message, 0);
	uint32_t words[3], bytes = size;
	bool is_ip;

	if (size < 0)
		return errno == ENETDOWN;
	for (char *cursor = (char *)control_buffer; cursor < (char *)control_buffer + message.msg_controllen;) {
		struct cmsghdr *control = (void *)cursor;
		struct timespec timestamp;

		if (control->cmsg_level == SOL_PACKET) {
			memcpy(&bytes, CMSG_DATA(control) + sizeof(uint32_t), sizeof(bytes));
		} else if (control->cmsg_type == SCM_TIMESTAMPNS) {
			memcpy(&timestamp, CMSG_DATA(control), sizeof(timestamp));
			time_ns = timestamp.tv_sec * SECOND + timestamp.tv_nsec - lead_ns;
		}
		cursor += CMSG_ALIGN(control->cmsg_len);
	}
	if (time_ns + SECOND < since_ns || time_ns > now_ns())	/* the wall clock was set meanwhile */
		time_ns = since_ns;
	is_ip = from.sll_protocol == htons(ETH_P_IP) || from.sll_protocol == htons(ETH_P_IPV6);
	pmemo_describe_packet(head, is_ip ? size : 0, from.sll_pkttype == PACKET_OUTGOING, words);
	log_record(NO_CPU, time_ns, PMEMO_PACKET, bytes, 0);
	log_words(NO_CPU, words);
	if (words[0])
		owners_request_lookup(words[1] & 0xff, words[0], time_ns);
	return true;
}

void packets_fetch(void)
{
	uint64_t time_ns = now_ns(), lead_ns = clock_ns(CLOCK_REALTIME) - time_ns;
	struct { unsigned int seen, dropped; } counts = { 0 };
	socklen_t size = sizeof(counts);
	int packet_count = 0;

	if (tap < 0)
		return;
	while (!log_is_full() && packet_count < MAX_BATCH_PACKETS && receive_packet(lead_ns, complete_ns))
		packet_count++;
	due_ns = packet_count || log_is_full() ? time_ns + FETCH_PERIOD_NS : NEVER;
	if (log_is_full())
		return;
	if (!getsockopt(tap, SOL_PACKET, PACKET_STATISTICS, &counts, &size) && counts.dropped)
		log_record(NO_CPU, now_ns(), PMEMO_PACKETS_LOST, 0, (now_ns() - complete_ns) / MS + 1);
	complete_ns = time_ns;
	owners_resolve_requests();
}
