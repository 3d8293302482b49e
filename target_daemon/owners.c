/* SPDX-License-Identifier: MIT */
/* Which process has the socket of a flow, from /proc. A socket that is closed within 20 ms may be missed. */
#include "client.h"

#include "../kernel_module/packet.h"

#define FLOWS 512
#define MAX_REQUESTS 64
/* A port may pass to another process, and a connection may not have been accepted yet. */
#define RECHECK_NS (2 * SECOND)
#define FIRST_RETRY_NS (40 * MS)

static struct flow {
	uint32_t protocol, ports, misses;
	uint64_t seen_ns, next_lookup_ns;
	unsigned long inode;
	bool exact;
} flows[FLOWS], *requested[MAX_REQUESTS];
static size_t request_count;

void owners_request_lookup(uint32_t protocol, uint32_t ports, uint64_t time_ns)
{
	struct flow *flow;

	if (protocol == PMEMO_UDP)
		ports &= 0xffff0000;
	flow = &flows[(ports * 2654435761u >> 16) % FLOWS];
	if (flow->next_lookup_ns == NEVER || request_count == MAX_REQUESTS)
		return;
	if (flow->ports != ports || flow->protocol != protocol)
		*flow = (struct flow){ .protocol = protocol, .ports = ports };
	if (time_ns < flow->next_lookup_ns)
		return;
	*flow = (struct flow){ protocol, ports, flow->misses, time_ns, NEVER, 0, false };
	requested[request_count++] = flow;
}

/* A connection's own socket counts before the one that listens on its port. */
static void find_inodes(uint32_t protocol, const char *path)
{
	unsigned int local, remote;
	unsigned long inode;
	char line[256];
	FILE *table = fopen(path, "re");

	while (table && fgets(line, sizeof(line), table)) {
		if (sscanf(line, "%*d: %*[0-9A-F]:%x %*[0-9A-F]:%x %*s %*s %*s %*s %*s %*s %lu", &local, &remote,
			   &inode) != 3 || !inode)
			continue;
		for (size_t n = 0; n < request_count; n++) {
			struct flow *flow = requested[n];
			bool exact = protocol == PMEMO_UDP || flow->ports == (local << 16 | remote);

			if (flow->protocol == protocol && flow->ports >> 16 == local && !flow->exact &&
			    (exact || !remote)) {
				flow->inode = inode;
				flow->exact = exact;
			}
		}
	}
	if (table)
		fclose(table);
}

static void match_descriptor(int file, void *pid)
{
	char link[48] = "";
	unsigned long inode;

	if (readlink(format_string("/proc/%d/fd/%d", *(int *)pid, file), link, sizeof(link) - 1) < 0 ||
	    sscanf(link, "socket:[%lu]", &inode) != 1)
		return;
	for (size_t n = 0; n < request_count; n++) {
		uint32_t words[3] = { requested[n]->protocol };

		if (requested[n]->inode != inode)
			continue;
		/* Of a parent and its child that share it, the later is logged last, and so counts. */
		log_record(NO_CPU, requested[n]->seen_ns, PMEMO_SOCKET, *(int *)pid, requested[n]->ports);
		log_words(NO_CPU, words);
	}
}

static void scan_process(int pid, void *data)
{
	match_descriptor(0, &pid);
	for_each_numeric_entry(format_string("/proc/%d/fd", pid), match_descriptor, &pid);
}

void owners_resolve_requests(void)
{
	bool protocols[2] = { false }, has_inodes = false;

	for (size_t n = 0; n < request_count; n++)
		protocols[requested[n]->protocol == PMEMO_TCP] = true;
	if (protocols[1]) {
		find_inodes(PMEMO_TCP, "/proc/net/tcp");
		find_inodes(PMEMO_TCP, "/proc/net/tcp6");
	}
	if (protocols[0]) {
		find_inodes(PMEMO_UDP, "/proc/net/udp");
		find_inodes(PMEMO_UDP, "/proc/net/udp6");
	}
	for (size_t n = 0; n < request_count; n++) {
		struct flow *flow = requested[n];

		has_inodes |= flow->inode != 0;
		flow->misses += !flow->exact && flow->misses < 10;
		flow->next_lookup_ns = flow->seen_ns + (flow->exact ? RECHECK_NS : FIRST_RETRY_NS << flow->misses);
	}
	if (has_inodes)
		for_each_numeric_entry("/proc", scan_process, NULL);
	request_count = 0;
}
