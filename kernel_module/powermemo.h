/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What powermemo.ko shares with pmemo_client. Every structure has the same
 * layout for 32-bit and 64-bit programs, in the target's byte order.
 */
#ifndef POWERMEMO_H
#define POWERMEMO_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define PMEMO_ABI		2
#define PMEMO_NAME_BYTES	104
#define PMEMO_TEXT_BYTES	12
#define PMEMO_TID_BITS		24
#define PMEMO_MIN_SLOTS	256
#define PMEMO_MAX_SLOTS	0x400000

/* The comments give a record's tid and arg. Text and words follow in PMEMO_TEXT slots. */
enum pmemo_kind {
	PMEMO_SWITCH = 1,	/* outgoing, incoming; 0 is idle */
	PMEMO_TEXT,
	PMEMO_FORK,		/* child, parent */
	PMEMO_THREAD,		/* child, parent */
	PMEMO_NAME,		/* thread, its group or 0; text */
	PMEMO_FOUND,		/* as PMEMO_NAME, but read from /proc */
	PMEMO_EXEC,		/* as PMEMO_NAME */
	PMEMO_EXIT,		/* thread, its group or 0 */
	PMEMO_BEGIN,		/* thread, 0; text */
	PMEMO_END,		/* thread, 0 */
	PMEMO_SHELL_BEGIN,	/* the marking command, its parent; text */
	PMEMO_SHELL_END,	/* the marking command, its parent */
	PMEMO_LOST,		/* 0, 1 for an overflow: this CPU is unknown from here on */
	PMEMO_REGAINED,		/* 0, how many were lost, or 0 if not known */
	PMEMO_SUSPEND,
	PMEMO_RESUME,
	PMEMO_SLEPT,		/* whole seconds, nanoseconds: sleep since the last such record */
	PMEMO_MARKS_LOST,	/* 0, for how many milliseconds until now */
	PMEMO_PACKETS_LOST,	/* as PMEMO_MARKS_LOST */
	PMEMO_POWER_LOST,	/* likewise */
	PMEMO_LABEL,		/* enum pmemo_power, a value; text */
	PMEMO_POWER,		/* CPU << 8 | enum pmemo_power, its value */
	PMEMO_PACKET,		/* bytes from the IP header on, buffer id; three words */
	PMEMO_FRAME,		/* bytes on the air, buffer id; three words */
	PMEMO_SOCKET,		/* thread, local port << 16 | remote port; its protocol as a word */
};

enum pmemo_power {
	PMEMO_IDLE,		/* the state's number, or all ones on leaving it */
	PMEMO_FREQUENCY,	/* kHz */
	PMEMO_INTERRUPT,	/* its number */
	PMEMO_FINE_TIMER,	/* this and the next two: an id */
	PMEMO_TIMER,
	PMEMO_SOURCE,
	PMEMO_RESUMED_BY,	/* the interrupt that ended the last suspend */
};

/* A packet's words: local port << 16 | remote port; protocol | header bytes << 8 | these; 0. */
#define PMEMO_PACKET_SENT		0x10000
#define PMEMO_PACKET_FRAGMENT		0x20000

/*
 * A frame's words: its control field | these; MCS or 100 kbit/s | streams << 16 | phy << 20 |
 * guard interval << 24; width in MHz | tries << 16 | signal in dBm << 24.
 */
#define PMEMO_FRAME_SENT		0x10000
#define PMEMO_FRAME_DELIVERED		0x20000
#define PMEMO_FRAME_SHORT_PREAMBLE	0x40000
#define PMEMO_FRAME_2_4_GHZ		0x80000
#define PMEMO_FRAME_SHARES_PREAMBLE	0x100000

enum pmemo_phy { PMEMO_PHY_LEGACY = 1, PMEMO_PHY_HT, PMEMO_PHY_VHT, PMEMO_PHY_HE };

/* One slot of a ring. Times are CLOCK_BOOTTIME. */
struct pmemo_slot {
	union {
		struct {
			__u64 time_ns;
			__u32 arg;
			__u32 kind_tid;
		};
		char text[PMEMO_TEXT_BYTES];
	};
};

#define PMEMO_KIND_TID(kind, tid) \
	((__u32)(kind) << PMEMO_TID_BITS | ((__u32)(tid) & ((1 << PMEMO_TID_BITS) - 1)))

/* The first page of a CPU's ring; its slots follow. Both counts wrap. */
struct pmemo_ring_page {
	__u32 head;		/* slots written */
	__u32 spacer[31];
	__u32 tail;		/* slots read */
};

struct pmemo_setup {
	__u32 abi;
	__u32 slots;		/* for each CPU: a power of two */
	__u32 cpus;		/* set by the module: CPU n's ring is the nth in the device */
	__u32 ring_bytes;	/* set by the module */
	__u32 ifindex;		/* of the Wi-Fi, or 0; cleared if its packets cannot be recorded */
};

struct pmemo_mark {
	__u32 kind;		/* PMEMO_BEGIN to PMEMO_SHELL_END */
	char name[PMEMO_NAME_BYTES];
};

#define PMEMO_IOC_START	_IOWR(0xb8, 0x50, struct pmemo_setup)
#define PMEMO_IOC_STOP	_IO(0xb8, 0x51)
#define PMEMO_IOC_MARK	_IOW(0xb8, 0x52, struct pmemo_mark)

#endif
