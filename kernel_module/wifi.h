/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#ifndef POWERMEMO_WIFI_H
#define POWERMEMO_WIFI_H

#include <linux/hash.h>
#include <linux/kprobes.h>
#include <linux/netdevice.h>

#include "powermemo.h"

/* Without these the daemon watches the interface itself. */
#if defined(CONFIG_KPROBES) && defined(CONFIG_HAVE_FUNCTION_ARG_ACCESS_API) && \
	defined(CONFIG_INET) && IS_ENABLED(CONFIG_CFG80211) && !defined(PMEMO_NO_WIFI)
#define PMEMO_HAS_WIFI

extern unsigned long pmemo_salt;

/* Joins a packet to its frame, and does not give the buffer's address away. */
static inline u32 pmemo_buffer_id(const struct sk_buff *skb)
{
	return hash_long((unsigned long)skb ^ pmemo_salt, 32) | 1;
}

bool pmemo_wifi_attach(int ifindex);
void pmemo_wifi_detach(void);
void pmemo_frames_attach(const struct net_device *device);
void pmemo_frames_detach(void);

#else

static inline bool pmemo_wifi_attach(int ifindex)
{
	return false;
}

static inline void pmemo_wifi_detach(void)
{
}

#endif
#endif
