// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The Wi-Fi interface's packets, and who uses which socket. The task that
 * happens to run while a packet passes is seldom its owner, so the host joins
 * the two by their ports.
 */
#include <linux/if_ether.h>
#include <linux/nsproxy.h>
#include <linux/random.h>
#include <net/sock.h>

#include "packet.h"
#include "probes.h"
#include "ring.h"
#include "wifi.h"

#ifdef PMEMO_HAS_WIFI

#define DIGEST_CACHE_BITS 8

unsigned long pmemo_salt;
/* Only compared, so no reference is held. */
static const struct net_device *watched;
static const struct net *watched_net;
/* Digests of the sockets' users that were recorded in this second. A race costs one record more. */
static u32 digest_cache[1 << DIGEST_CACHE_BITS];

static void record_packet(const struct sk_buff *skb, unsigned int offset, bool sent)
{
	bool is_ip = skb->protocol == htons(ETH_P_IP) || skb->protocol == htons(ETH_P_IPV6);
	u8 head[PMEMO_HEAD_BYTES];
	unsigned int size;
	u32 words[3];

	if (offset > skb->len)
		return;
	size = min_t(unsigned int, skb->len - offset, sizeof(head));
	if (!is_ip || skb_copy_bits(skb, offset, head, size))
		size = 0;
	pmemo_describe_packet(head, size, sent, words);
	pmemo_record_data(PMEMO_PACKET, skb->len - offset, pmemo_buffer_id(skb), words,
			  sizeof(words));
}

static void on_send(void *data, const struct sk_buff *skb, const struct net_device *device)
{
	if (device == watched)
		record_packet(skb, ETH_HLEN, true);
}

static void on_receive(void *data, const struct sk_buff *skb)
{
	if (skb->dev == watched)
		record_packet(skb, 0, false);
}

/* A received packet enters by exactly one of these, before GRO can merge it with others. */
static struct pmemo_hook hooks[] = {
	{ "net_dev_start_xmit", on_send },
	{ "napi_gro_receive_entry", on_receive },
	{ "netif_receive_skb_entry", on_receive },
	{ "netif_receive_skb_list_entry", on_receive },
	{ "netif_rx_entry", on_receive },
	{ "netif_rx_ni_entry", on_receive, .optional = true },
	{ }
};

static void record_user(const struct sock *sk)
{
	u32 ports, protocol, digest, *last;

	if (!sk || !sk->sk_num || sock_net(sk) != watched_net)
		return;
	protocol = sk->sk_type == SOCK_STREAM ? PMEMO_TCP : PMEMO_UDP;
	ports = sk->sk_num << 16 | (protocol == PMEMO_TCP ? ntohs(sk->sk_dport) : 0);
	last = &digest_cache[hash_32(ports, DIGEST_CACHE_BITS)];
	digest = hash_32(ports + protocol, 32) ^ hash_32(jiffies / HZ, 32) ^ current->pid;
	if (READ_ONCE(*last) == digest)
		return;
	WRITE_ONCE(*last, digest);
	pmemo_record_data(PMEMO_SOCKET, current->pid, ports, &protocol, sizeof(protocol));
}

static int on_sock(struct kprobe *probe, struct pt_regs *regs)
{
	record_user((void *)regs_get_kernel_argument(regs, 0));
	return 0;
}

static int on_socket(struct kprobe *probe, struct pt_regs *regs)
{
	record_user(((struct socket *)regs_get_kernel_argument(regs, 0))->sk);
	return 0;
}

/* All are called by the socket's user, once it has a port. Only the first is in every kernel. */
static const struct {
	const char *name;
	kprobe_pre_handler_t handler;
} calls[] = {
	{ "tcp_sendmsg", on_sock },
	{ "tcp_sendpage", on_sock },
	{ "tcp_recvmsg", on_sock },
	{ "tcp_connect", on_sock },
	{ "tcp_splice_read", on_socket },
	{ "inet_listen", on_socket },
	{ "udp_sendmsg", on_sock },
	{ "udp_recvmsg", on_sock },
	{ "udpv6_sendmsg", on_sock },
	{ "udpv6_recvmsg", on_sock },
};

static struct kprobe probes[ARRAY_SIZE(calls)], *registered[ARRAY_SIZE(calls)];
static int registered_count;

/* Returns whether the interface's packets are being recorded. */
bool pmemo_wifi_attach(int ifindex)
{
	struct net_device *device = dev_get_by_index(current->nsproxy->net_ns, ifindex);
	int n;

	if (!device)
		return false;
	pmemo_salt = get_random_long();
	watched = device;
	watched_net = dev_net(device);
	memset(digest_cache, 0, sizeof(digest_cache));
	for (n = 0; n < ARRAY_SIZE(calls) && (!n || registered_count); n++) {
		probes[n] = (struct kprobe){ .symbol_name = calls[n].name,
					     .pre_handler = calls[n].handler };
		if (!register_kprobe(&probes[n]))
			registered[registered_count++] = &probes[n];
	}
	if (registered_count && !pmemo_hooks_attach(hooks))
		pmemo_frames_attach(device);
	else
		pmemo_wifi_detach();
	dev_put(device);
	return registered_count;
}

void pmemo_wifi_detach(void)
{
	if (!registered_count)
		return;
	pmemo_frames_detach();
	pmemo_hooks_detach(hooks);
	unregister_kprobes(registered, registered_count);
	registered_count = 0;
}

#endif
