/* SPDX-License-Identifier: MIT */
/*
 * traffic serve                          the far end
 * traffic up|down|echo ADDRESS BYTES     prints its name and its bytes each way, with their headers
 *
 * TCP's figures are the kernel's own, for that socket.
 */
#include <arpa/inet.h>
#include <linux/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define PORT 5001
#define DATAGRAM 1000
#define TCP_HEADER 32
#define UDP_HEADER 8

static char data[16384];

static void pour(int link, long bytes)
{
	for (long sent = 1; bytes > 0 && sent > 0; bytes -= sent)
		sent = write(link, data, bytes < (long)sizeof(data) ? bytes : (long)sizeof(data));
}

static void drain(int link)
{
	while (read(link, data, sizeof(data)) > 0)
		;
}

static void serve(void)
{
	int type = fork() ? SOCK_STREAM : SOCK_DGRAM, server = socket(AF_INET6, type, 0);
	struct sockaddr_in6 address = { .sin6_family = AF_INET6, .sin6_port = htons(PORT) };

	signal(SIGCHLD, SIG_IGN);
	bind(server, (void *)&address, sizeof(address));
	listen(server, 8);
	for (;;) {
		socklen_t size = sizeof(address);
		long requested = 0;
		int link;

		if (type == SOCK_DGRAM) {
			requested = recvfrom(server, data, sizeof(data), 0, (void *)&address, &size);
			sendto(server, data, requested, 0, (void *)&address, size);
		} else if ((link = accept(server, NULL, NULL)) >= 0) {
			if (!fork()) {
				recv(link, &requested, sizeof(requested), MSG_WAITALL);
				pour(link, requested);
				drain(link);
				exit(0);
			}
			close(link);
		}
	}
}

/* A stalled guest misses beacons and reassociates, which drops datagrams, so each reply has a timeout. */
static int exchange_datagrams(int link, long payload_bytes, long header_bytes)
{
	struct timeval timeout = { .tv_sec = 2 };
	long sent_count = 0;
	long received_count = 0;

	setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	while (received_count * DATAGRAM < payload_bytes) {
		if (write(link, data, DATAGRAM) < 0)
			return 1;
		sent_count++;
		if (read(link, data, DATAGRAM) > 0)
			received_count++;
	}
	printf("echo %ld %ld\n", sent_count * (DATAGRAM + header_bytes), received_count * (DATAGRAM + header_bytes));
	return 0;
}

int main(int count, char **words)
{
	struct sockaddr_in6 six = { .sin6_family = AF_INET6, .sin6_port = htons(PORT) };
	struct sockaddr_in four = { .sin_family = AF_INET, .sin_port = htons(PORT) };
	struct tcp_info info;
	socklen_t size = sizeof(info);
	long bytes, requested, header;
	int is_six, is_echo, link;

	if (count < 4)
		serve();
	prctl(PR_SET_NAME, words[1]);
	bytes = atol(words[3]);
	is_six = inet_pton(AF_INET6, words[2], &six.sin6_addr);
	is_echo = !strcmp(words[1], "echo");
	header = (is_six ? 40 : 20) + (is_echo ? UDP_HEADER : TCP_HEADER);
	inet_pton(AF_INET, words[2], &four.sin_addr);
	link = socket(is_six ? AF_INET6 : AF_INET, is_echo ? SOCK_DGRAM : SOCK_STREAM, 0);
	if (connect(link, is_six ? (void *)&six : (void *)&four, is_six ? sizeof(six) : sizeof(four)))
		return 1;
	if (is_echo)
		return exchange_datagrams(link, bytes, header);
	requested = strcmp(words[1], "up") ? bytes : 0;
	send(link, &requested, sizeof(requested), 0);
	pour(link, bytes - requested);
	shutdown(link, SHUT_WR);
	drain(link);
	getsockopt(link, IPPROTO_TCP, TCP_INFO, &info, &size);
	printf("%s %lld %lld\n", words[1], info.tcpi_bytes_sent + info.tcpi_segs_out * header,
	       info.tcpi_bytes_received + info.tcpi_segs_in * header);
	return 0;
}
