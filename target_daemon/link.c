/* SPDX-License-Identifier: MIT */
/* The Wi-Fi link as nl80211 reports it, on any driver. Its replies are logged for the host to read. */
#include "client.h"

#include <linux/genetlink.h>
#include <linux/nl80211.h>
#include <sys/socket.h>

#define ATTRIBUTES (NLMSG_HDRLEN + GENL_HDRLEN)

static int netlink = -1;
static uint16_t family;
static uint64_t due_ns = NEVER;
static uint32_t reply[8192];
static char stored[4096];
static size_t stored_bytes;

static const struct nlattr *next_attribute(const char **cursor, const char *end)
{
	const struct nlattr *attribute = (const void *)*cursor;

	if (end - *cursor < NLA_HDRLEN || attribute->nla_len < NLA_HDRLEN || attribute->nla_len > end - *cursor)
		return NULL;
	*cursor += NLA_ALIGN(attribute->nla_len);
	return attribute;
}

static void store_attribute(const struct nlattr *attribute, uint16_t type)
{
	struct nlattr *copy = (void *)(stored + stored_bytes);
	size_t size = NLA_ALIGN(attribute->nla_len);

	if (stored_bytes + size > sizeof(stored))
		return;
	memset(copy, 0, size);
	memcpy(copy, attribute, attribute->nla_len);
	copy->nla_type = type;
	stored_bytes += size;
}

/* No address or network name is stored. LINK_OF_STATION distinguishes a station's attributes. */
static void handle_attribute(const struct nlattr *attribute)
{
	uint16_t type = attribute->nla_type & NLA_TYPE_MASK;
	const char *cursor = (const char *)attribute + NLA_HDRLEN, *end = (const char *)attribute + attribute->nla_len;

	if (!family) {
		if (type == CTRL_ATTR_FAMILY_ID)
			memcpy(&family, cursor, sizeof(family));
	} else if (type == NL80211_ATTR_WIPHY_FREQ || type == NL80211_ATTR_CHANNEL_WIDTH ||
		   type == NL80211_ATTR_PS_STATE) {
		store_attribute(attribute, type);
	} else if (type == NL80211_ATTR_STA_INFO) {
		while ((attribute = next_attribute(&cursor, end)))
			if (attribute->nla_len <= 64)
				store_attribute(attribute, (attribute->nla_type & NLA_TYPE_MASK) | LINK_OF_STATION);
	}
}

static void send_request(uint8_t command, uint16_t flags, uint16_t type, const void *value, size_t size)
{
	struct {
		struct nlmsghdr header;
		struct genlmsghdr generic;
		struct nlattr attribute;
		char value[8];
	} request = {
		{ ATTRIBUTES + NLA_HDRLEN + NLA_ALIGN(size), family ? family : GENL_ID_CTRL, NLM_F_REQUEST | flags, 0, 0 },
		{ .cmd = command },
		{ NLA_HDRLEN + size, type },
		"",
	};
	ssize_t remaining;

	memcpy(request.value, value, size);
	send(netlink, &request, request.header.nlmsg_len, 0);
	/* The kernel replies synchronously, so the reply is complete when send() returns. */
	while ((remaining = recv(netlink, reply, sizeof(reply), 0)) > 0)
		for (struct nlmsghdr *message = (void *)reply;
		     remaining >= NLMSG_HDRLEN && message->nlmsg_len <= (size_t)remaining;
		     message = NLMSG_NEXT(message, remaining)) {
			const char *cursor = (char *)message + ATTRIBUTES;
			const struct nlattr *attribute;

			while (message->nlmsg_type >= NLMSG_MIN_TYPE &&
			       (attribute = next_attribute(&cursor, (char *)message + message->nlmsg_len)))
				handle_attribute(attribute);
		}
}

void link_open(void)
{
	netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_GENERIC);
	send_request(CTRL_CMD_GETFAMILY, 0, CTRL_ATTR_FAMILY_NAME, "nl80211", sizeof("nl80211"));
	link_read();
}

uint64_t link_due_ns(void)
{
	return due_ns;
}

void link_read(void)
{
	uint64_t time_ns = now_ns();

	if (!family)
		return;
	due_ns = options.link_ns ? time_ns + options.link_ns : NEVER;
	if (log_is_full())
		return;
	stored_bytes = 0;
	send_request(NL80211_CMD_GET_INTERFACE, 0, NL80211_ATTR_IFINDEX, &options.radio, sizeof(options.radio));
	send_request(NL80211_CMD_GET_POWER_SAVE, 0, NL80211_ATTR_IFINDEX, &options.radio, sizeof(options.radio));
	send_request(NL80211_CMD_GET_STATION, NLM_F_DUMP, NL80211_ATTR_IFINDEX, &options.radio, sizeof(options.radio));
	log_chunk(CHUNK_LINK, NO_CPU, time_ns, stored, stored_bytes);
}

void link_close(void)
{
	link_read();
	family = 0;
	due_ns = NEVER;
}
