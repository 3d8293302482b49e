/* SPDX-License-Identifier: MIT */
/*
 * The host's requests, one a line. Each gets the reply "time end cpu_ns exit size", then `size` bytes of
 * the log. A new connection replaces the old, whose link may have failed without closing.
 */
#include "client.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#define MAX_REPLY_BYTES (256 << 10)
#define HEADER_BYTES 96

static const struct sockaddr_un address = { AF_UNIX, SOCKET_NAME };
static int listener = -1, host = -1;
static char request[256], reply[HEADER_BYTES + MAX_REPLY_BYTES];
static size_t request_bytes, sent, reply_bytes;
static uint64_t contact_ns;
static bool waiting;

void server_open(uid_t user)
{
	unlink(SOCKET_NAME);
	listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (bind(listener, (const void *)&address, sizeof(address)) || lchown(SOCKET_NAME, user, -1) ||
	    listen(listener, 4))
		die("The daemon's socket could not be made");
	contact_ns = clock_ns(CLOCK_MONOTONIC);
}

/* On CLOCK_MONOTONIC, so that sleep does not count as the host's absence. */
uint64_t server_get_last_contact_ns(void)
{
	return contact_ns;
}

static void close_connection(void)
{
	close(host);
	host = -1;
	request_bytes = sent = reply_bytes = 0;
	waiting = false;
}

static void send_pending_reply(void)
{
	ssize_t size = send(host, reply + sent, reply_bytes - sent, MSG_NOSIGNAL);

	if (size >= 0)
		sent += size;
	else if (errno != EAGAIN)
		close_connection();
}

static void send_reply(size_t size)
{
	uint64_t time_ns = now_ns();
	const char *header = format_string("%" PRIu64 " %" PRIu64 " %" PRIu64 " %d %zu\n", time_ns, log_get_end_offset(),
				  clock_ns(CLOCK_PROCESS_CPUTIME_ID), workload_get_exit_status(), size);

	sent = HEADER_BYTES - strlen(header);
	memcpy(reply + sent, header, strlen(header));
	reply_bytes = HEADER_BYTES + size;
	waiting = false;
	send_pending_reply();
}

static void execute_command(const char *line)
{
	uint64_t first, second, third, fourth;
	size_t size = 0;

	contact_ns = clock_ns(CLOCK_MONOTONIC);
	if (sscanf(line, "read %" SCNu64 " %" SCNu64, &first, &second) == 2) {
		log_release(second);
		size = log_read(first, reply + HEADER_BYTES, MAX_REPLY_BYTES);
	} else if (sscanf(line, "run %" SCNu64 " %" SCNu64 " %" SCNu64 " %" SCNu64, &first, &second, &third,
			  &fourth) == 4) {
		daemon_schedule_workload(first, second, third, fourth);
	} else if (sscanf(line, "pattern %" SCNu64, &first) == 1) {
		daemon_schedule_pattern(first);
	} else if (!strcmp(line, "wait")) {
		waiting = true;
		return;
	} else if (!strcmp(line, "kill")) {
		daemon_end_workload();
	} else if (!strcmp(line, "stop")) {
		daemon_stop();
	} else if (!strcmp(line, "quit")) {
		daemon_quit();
	}
	send_reply(size);
}

/* "wait" is answered when the script has ended, or sooner by the reply to an empty line. */
static void receive_commands(void)
{
	ssize_t size = read(host, request + request_bytes, sizeof(request) - request_bytes);
	char *end;

	if (size <= 0) {
		if (!size || errno != EAGAIN)
			close_connection();
		return;
	}
	request_bytes += size;
	while ((end = memchr(request, '\n', request_bytes))) {
		char line[sizeof(request)];
		size_t length = end - request;

		memcpy(line, request, length);
		line[length] = '\0';
		request_bytes -= length + 1;
		memmove(request, end + 1, request_bytes);
		if (length || waiting)
			execute_command(line);
	}
}

int server_get_pollfds(struct pollfd *pollfds)
{
	if (waiting && workload_get_exit_status() >= 0)
		send_reply(0);
	pollfds[0] = (struct pollfd){ .fd = listener, .events = POLLIN };
	pollfds[1] = (struct pollfd){ .fd = host, .events = sent < reply_bytes ? POLLOUT : POLLIN };
	return 2;
}

void server_serve(const struct pollfd *pollfds)
{
	if (pollfds[1].revents) {
		if (sent < reply_bytes)
			send_pending_reply();
		else
			receive_commands();
	}
	if (pollfds[0].revents) {
		close_connection();
		host = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	}
}

/* Joins standard input and output, which are the SSH channel, to the daemon. */
int attach_to_daemon(void)
{
	struct pollfd endpoints[2] = { { STDIN_FILENO, POLLIN, 0 }, { socket(AF_UNIX, SOCK_STREAM, 0), POLLIN, 0 } };

	if (connect(endpoints[1].fd, (const void *)&address, sizeof(address))) {
		puts("dead");
		return 1;
	}
	prctl(PR_SET_NAME, "pmemo_link", 0, 0, 0);
	write_all(STDOUT_FILENO, "attached\n", strlen("attached\n"));
	while (poll(endpoints, 2, -1) > 0 || errno == EINTR)
		for (int source = 0; source < 2; source++) {
			ssize_t size = endpoints[source].revents ? read(endpoints[source].fd, reply, sizeof(reply)) : 0;

			if (endpoints[source].revents &&
			    (size <= 0 || !write_all(source ? STDOUT_FILENO : endpoints[1].fd, reply, size)))
				return 0;
		}
	return 1;
}
