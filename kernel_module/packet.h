/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* From a packet's first bytes to the words of its record. The module and the daemon share it. */
#ifndef POWERMEMO_PACKET_H
#define POWERMEMO_PACKET_H

#include "powermemo.h"

#define PMEMO_HEAD_BYTES	96
#define PMEMO_TCP		6
#define PMEMO_UDP		17

/* Returns where the transport's header starts, or 0 if this is not IP. */
static inline unsigned int pmemo_skip_ip(const __u8 *head, unsigned int size, __u32 *protocol,
					 __u32 *flags)
{
	unsigned int offset = 40;

	if (size >= 20 && head[0] >> 4 == 4) {
		*protocol = head[9];
		if ((head[6] & 0x1f) || head[7])
			*flags |= PMEMO_PACKET_FRAGMENT;
		return 4 * (head[0] & 0xf);
	}
	if (size < offset || head[0] >> 4 != 6)
		return 0;
	/* Hop-by-hop, routing, fragment and destination headers may come first. */
	*protocol = head[6];
	while (offset + 8 <= size &&
	       (*protocol == 0 || *protocol == 43 || *protocol == 44 || *protocol == 60)) {
		unsigned int length = *protocol == 44 ? 8 : 8 + 8 * head[offset + 1];

		if (*protocol == 44 && (head[offset + 2] || (head[offset + 3] & 0xf8)))
			*flags |= PMEMO_PACKET_FRAGMENT;
		*protocol = head[offset];
		offset += length;
	}
	return offset;
}

/* `head` starts at the network header. Give a size of 0 for a packet that is not IP. */
static inline void pmemo_describe_packet(const __u8 *head, unsigned int size, int sent,
					 __u32 words[3])
{
	__u32 protocol = 0, flags = sent ? PMEMO_PACKET_SENT : 0, source = 0, destination = 0;
	unsigned int offset = pmemo_skip_ip(head, size, &protocol, &flags), header = offset;

	if ((protocol == PMEMO_TCP || protocol == PMEMO_UDP) && !(flags & PMEMO_PACKET_FRAGMENT) &&
	    offset + (protocol == PMEMO_TCP ? 14 : 4) <= size) {
		source = head[offset] << 8 | head[offset + 1];
		destination = head[offset + 2] << 8 | head[offset + 3];
		header += protocol == PMEMO_TCP ? 4 * (head[offset + 12] >> 4) : 8;
	}
	words[0] = sent ? source << 16 | destination : destination << 16 | source;
	words[1] = protocol | (header < 255 ? header : 255) << 8 | flags;
	words[2] = 0;
}

#endif
