/* SPDX-License-Identifier: MIT */
/* The daemon's lifecycle and event loop. It polls the buffers, a timer, the script and the host's socket. */
#include "client.h"

#include <ftw.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>

#define NICENESS (-10)
#define RETRY_FULL_LOG_NS SECOND

enum { SIGNALS, TIMER, OUTPUT, PACKETS, SERVER, RECORDING = SERVER + 2 };

static bool recording, is_scheduled;
static uint64_t start_at_ns = NEVER, end_at_ns = NEVER, pattern_at_ns = NEVER, drained_ns, absent_until_ns;

/* Allows one run on a board. The kernel releases an abstract socket name when its process exits. */
static void acquire_board_lock(void)
{
	const struct sockaddr_un name = { AF_UNIX, "\0powermemo" };
	int lock_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	socklen_t size = sizeof(struct ucred);
	struct ucred holder = { 0 };

	if (!bind(lock_socket, (const void *)&name, sizeof(name)) && !listen(lock_socket, 64))
		return;
	if (!connect(lock_socket, (const void *)&name, sizeof(name)))
		getsockopt(lock_socket, SOL_SOCKET, SO_PEERCRED, &holder, &size);
	printf("Another PowerMemo run is recording on this target. Stop it, or if its host crashed, finish it with "
	       "'powermemo recover' or with 'kill %d' on the target.\n", (int)holder.pid);
	exit(1);
}

static void exit_on_error(const char *error_message)
{
	if (!error_message)
		return;
	puts(error_message);
	undo_all();
	exit(1);
}

void daemon_schedule_pattern(uint64_t delay_ns)
{
	pattern_at_ns = now_ns() + delay_ns;
}

/* The script starts after `delay_ns` and is ended `limit_ns` later, whether or not the host is there. */
void daemon_schedule_workload(uint64_t delay_ns, uint64_t limit_ns, uint64_t absence_ns, uint64_t pattern_ns)
{
	if (is_scheduled)
		return;
	is_scheduled = true;
	start_at_ns = now_ns() + delay_ns;
	end_at_ns = limit_ns ? start_at_ns + limit_ns : NEVER;
	absent_until_ns = clock_ns(CLOCK_MONOTONIC) + absence_ns;
	if (pattern_ns)
		daemon_schedule_pattern(delay_ns + pattern_ns);
}

static void poll_due_sources(void)
{
	if (now_ns() >= intervals_due_ns())
		intervals_poll();
	if (now_ns() >= sensors_due_ns())
		sensors_read();
	if (now_ns() >= link_due_ns())
		link_read();
	if (now_ns() >= packets_due_ns())
		packets_fetch();
}

void daemon_drain_buffers(void)
{
	poll_due_sources();
	log_flush();
	if (recording && !log_is_full())
		recording_drain();
	drained_ns = now_ns();
}

void daemon_end_workload(void)
{
	is_scheduled = true;
	start_at_ns = end_at_ns = NEVER;
	workload_kill();
}

void daemon_stop(void)
{
	daemon_end_workload();
	pattern_at_ns = NEVER;
	if (recording)
		recording_stop();
	recording = false;
	undo_all();
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	remove(path);
	return 0;
}

void daemon_quit(void)
{
	daemon_stop();
	nftw(options.directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	exit(0);
}

/* The log stays, for `powermemo recover`. */
static void exit_with_note(const char *note)
{
	if (recording)
		log_note(note);
	daemon_stop();
	exit(0);
}

static uint64_t min_u64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static uint64_t get_next_poll_ns(void)
{
	uint64_t reading_ns = min_u64(sensors_due_ns(), intervals_due_ns());

	return min_u64(min_u64(reading_ns, pattern_at_ns), min_u64(link_due_ns(), packets_due_ns()));
}

static uint64_t get_next_drain_ns(void)
{
	uint64_t period_ns = log_is_full() ? RETRY_FULL_LOG_NS : recording_period_ns();

	return recording && period_ns ? drained_ns + period_ns : NEVER;
}

/* The time until `link_timeout_ns` expires without contact from the host. */
static uint64_t get_link_timeout_remaining_ns(void)
{
	uint64_t since_ns = server_get_last_contact_ns() > absent_until_ns ? server_get_last_contact_ns() : absent_until_ns;
	uint64_t time_ns = clock_ns(CLOCK_MONOTONIC);

	return since_ns + options.link_timeout_ns > time_ns ? since_ns + options.link_timeout_ns - time_ns : 0;
}

static void handle_signal(int signals)
{
	struct signalfd_siginfo signal;

	if (read(signals, &signal, sizeof(signal)) > 0 && signal.ssi_signo != SIGCHLD)
		exit_with_note("The daemon was told to end, by a shutdown or a signal.");
	if (recording)
		recording_before_reaping();
	workload_reap();
}

static void run_event_loop(int signals)
{
	static struct pollfd pollfds[RECORDING + 4 + 3 * MAX_CPUS + MAX_SETS];
	int timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);

	for (;;) {
		uint64_t due_ns = min_u64(min_u64(start_at_ns, end_at_ns), min_u64(get_next_drain_ns(), get_next_poll_ns()));
		struct itimerspec due = { .it_value = { due_ns / SECOND, due_ns % SECOND } };
		int count = SERVER + server_get_pollfds(pollfds + SERVER);
		bool needs_drain = false;

		pollfds[SIGNALS] = (struct pollfd){ .fd = signals, .events = POLLIN };
		pollfds[TIMER] = (struct pollfd){ .fd = timer, .events = POLLIN };
		pollfds[OUTPUT] = (struct pollfd){ .fd = workload_get_output_fd(), .events = POLLIN };
		pollfds[PACKETS] = (struct pollfd){ .fd = packets_get_fd(), .events = POLLIN };
		if (recording && !log_is_full())
			count += recording_get_pollfds(pollfds + RECORDING);
		if (due_ns == NEVER)
			due = (struct itimerspec){ 0 };
		timerfd_settime(timer, TFD_TIMER_ABSTIME, &due, NULL);
		if (poll(pollfds, count, min_u64(get_link_timeout_remaining_ns() / MS + 1, INT_MAX)) < 0)
			continue;

		poll_due_sources();
		if (pollfds[PACKETS].revents)
			packets_fetch();
		server_serve(pollfds + SERVER);
		if (now_ns() >= pattern_at_ns) {
			pattern_at_ns = NEVER;
			pattern_play();
		}
		if (now_ns() >= start_at_ns) {
			start_at_ns = NEVER;
			intervals_restart();
			workload_start();
		}
		if (pollfds[OUTPUT].revents)
			workload_read_output();
		if (pollfds[SIGNALS].revents)
			handle_signal(signals);
		if (now_ns() >= end_at_ns)
			daemon_end_workload();
		for (int n = RECORDING; n < count; n++)
			needs_drain |= pollfds[n].revents;
		if (needs_drain || now_ns() >= get_next_drain_ns())
			daemon_drain_buffers();
		if (!get_link_timeout_remaining_ns())
			exit_with_note("The target ended the run by itself, since the host had gone silent.");
	}
}

/* Returns only in the child, once it has a session of its own. The parent waits for `started`. */
static int daemonize(void)
{
	int pipe_fds[2];
	pid_t child = pipe2(pipe_fds, O_CLOEXEC) ? -1 : fork();
	char byte;

	if (child < 0)
		die("The daemon could not be started");
	if (child) {
		close(pipe_fds[1]);
		_exit(read(pipe_fds[0], &byte, 1) != 1);
	}
	close(pipe_fds[0]);
	setsid();
	return pipe_fds[1];
}

void daemon_run(uid_t user, char **settings)
{
	int started = daemonize(), null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	sigset_t handled;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&handled);
	sigaddset(&handled, SIGCHLD);
	sigaddset(&handled, SIGTERM);
	sigaddset(&handled, SIGINT);
	sigprocmask(SIG_BLOCK, &handled, NULL);
	setpriority(PRIO_PROCESS, 0, NICENESS);
	log_open();
	server_open(user);
	if (options.salvage) {
		daemon_stop();
	} else {
		acquire_board_lock();
		for (; *settings; settings++)
			exit_on_error(change_setting(*settings));
		if (options.sync_gpio)
			exit_on_error(pattern_open(options.sync_gpio));
		exit_on_error(recording_start());
		recording = true;
		drained_ns = now_ns();
	}
	fflush(stdout);
	for (int standard_fd = 0; standard_fd < 3; standard_fd++)
		dup2(null_fd, standard_fd);
	write_all(started, "", 1);
	close(started);
	run_event_loop(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
	exit(1);
}
