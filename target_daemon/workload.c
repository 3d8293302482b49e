/* SPDX-License-Identifier: MIT */
/* The run script: its start, its output, and the end of everything that it started. */
#include "client.h"

#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define MAX_OUTPUT_BYTES (64u << 20)
#define GRACE_NS (2 * SECOND)
#define KILL_TIMEOUT_NS (3500 * MS)

static pid_t script;
static int output = -1, exit_status = -1;
static bool ending, as_user;
static uint64_t output_bytes;
static gid_t groups[256];
static uid_t user;
static size_t group_count;
static char environment[1 << 17];

/* Takes the words of `id -u; id -G`: under sudo, the script still runs as whoever logged in. */
void workload_set_user(const char *ids)
{
	char *rest;

	user = strtoul(ids, &rest, 10);
	while (*rest && group_count < COUNT(groups))
		groups[group_count++] = strtoul(rest + 1, &rest, 10);
	as_user = user != geteuid();
}

/* The file holds the login's environment, from before sudo cleared it. */
static void set_environment(void)
{
	ssize_t size = read_file("environment", environment, sizeof(environment));
	static const char *const search_paths[][2] = { { "PATH", "bin" }, { "PYTHONPATH", "lib" }, { "CPATH", "lib" } };

	if (size > 0)
		clearenv();
	for (char *entry = environment; entry < environment + size; entry += strlen(entry) + 1)
		putenv(entry);
	setenv("PMEMO_RUN", options.directory, 1);
	for (size_t n = 0; n < COUNT(search_paths); n++) {
		const char *rest = getenv(search_paths[n][0]);
		char *joined;

		if (asprintf(&joined, "%s/%s%s%s", options.directory, search_paths[n][1],
			     rest ? ":" : "", rest ? rest : "") > 0)
			setenv(search_paths[n][0], joined, 1);
	}
}

static void exec_script(int output_fd)
{
	const char *path = format_string("%s/run.sh", options.directory);
	sigset_t none;

	dup2(output_fd, STDOUT_FILENO);
	dup2(output_fd, STDERR_FILENO);
	setsid();
	setpriority(PRIO_PROCESS, 0, 0);
	events_restore_limit();
	umask(022);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	set_environment();
	if (as_user && (setgroups(group_count, groups) || setgid(groups[0]) || setuid(user) ||
			!group_count))
		die("The script's user and groups could not be set");
	if (chdir("work"))
		die("The script's working directory 'work' is missing");
	execl(path, path, NULL);
	if (errno == ENOEXEC)
		execl("/bin/sh", "sh", path, NULL);
	dprintf(STDERR_FILENO, "The script's first line names a program that cannot run here: %s.\n", strerror(errno));
	_exit(127);
}

static void log_exit(int status)
{
	const char *number = format_string("%d", status);

	workload_read_output();
	log_chunk(CHUNK_EXIT, NO_CPU, now_ns(), number, strlen(number));
	log_flush();
	exit_status = status;
}

void workload_start(void)
{
	int pipe_fds[2];

	/* Orphans become our children, so a program that daemonizes is terminated too. */
	prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
	script = pipe2(pipe_fds, O_CLOEXEC) ? -1 : fork();
	if (script < 0) {
		log_note(format_string("The run script could not be started: %s.", strerror(errno)));
		log_exit(126);
		return;
	}
	if (!script)
		exec_script(pipe_fds[1]);
	close(pipe_fds[1]);
	output = pipe_fds[0];
	fcntl(output, F_SETFL, O_NONBLOCK);
}

int workload_get_output_fd(void)
{
	return output;
}

/* Output that cannot be kept is still read, so that the script never waits for us. */
void workload_read_output(void)
{
	static char data[1 << 16];
	static bool warned;
	ssize_t size = output < 0 ? -1 : read(output, data, sizeof(data));

	if (!size) {
		close(output);
		output = -1;
	}
	if (size <= 0)
		return;
	output_bytes += size;
	if (output_bytes <= MAX_OUTPUT_BYTES && !log_is_full()) {
		log_chunk(CHUNK_OUTPUT, NO_CPU, now_ns(), data, size);
		log_flush();
	} else if (!warned) {
		log_note("Some of the script's output was dropped: it passed 64 MB, or the target's log was full.");
		warned = true;
	}
}

void workload_reap(void)
{
	pid_t child;
	int status;

	while ((child = waitpid(-1, &status, WNOHANG)) > 0)
		if (child == script && !ending)
			log_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

/* -1 unless the script has ended by itself. */
int workload_get_exit_status(void)
{
	return exit_status;
}

static pid_t get_parent_pid(pid_t pid)
{
	char line[512], *name_end;

	read_file(format_string("/proc/%d/stat", pid), line, sizeof(line));
	name_end = strrchr(line, ')');
	return name_end && strlen(name_end) > 4 ? atoi(name_end + 4) : 0;
}

/* A killed daemon's workload is no descendant of ours, but has the run's directory in its environment. */
static bool has_run_directory(pid_t pid)
{
	ssize_t size = read_file(format_string("/proc/%d/environ", pid), environment, sizeof(environment));
	const char *expected = format_string("PMEMO_RUN=%s", options.directory);

	return size > 0 && memmem(environment, size + 1, expected, strlen(expected) + 1);
}

struct sweep {
	int signal, process_count;
};

static void signal_if_descendant(int pid, void *data)
{
	struct sweep *sweep = data;

	for (pid_t ancestor = pid; ancestor > 1 && pid != getpid(); ancestor = get_parent_pid(ancestor))
		if (ancestor == getpid() || (options.salvage && has_run_directory(ancestor))) {
			sweep->process_count++;
			kill(pid, sweep->signal);
			return;
		}
}

/* Sends SIGTERM to the script's processes, and SIGKILL after GRACE_NS. */
void workload_kill(void)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC), elapsed_ns = 0;
	struct sweep sweep = { SIGTERM, 0 };

	workload_reap();
	if (ending)
		return;
	ending = true;
	if (options.salvage || !waitpid(-1, NULL, WNOHANG))
		for_each_numeric_entry("/proc", signal_if_descendant, &sweep);
	for (unsigned int wait_ms = 2; sweep.process_count && elapsed_ns < KILL_TIMEOUT_NS;
	     wait_ms += wait_ms < 100 ? wait_ms : 0) {
		sleep_ms(wait_ms);
		workload_read_output();
		workload_reap();
		daemon_drain_buffers();
		if (!options.salvage && waitpid(-1, NULL, WNOHANG) < 0) {
			sweep.process_count = 0;
			break;
		}
		elapsed_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
		if (elapsed_ns >= GRACE_NS || options.salvage) {
			sweep = (struct sweep){ elapsed_ns < GRACE_NS ? 0 : SIGKILL, 0 };
			for_each_numeric_entry("/proc", signal_if_descendant, &sweep);
		}
	}
	workload_read_output();
	if (sweep.process_count && !options.salvage)
		log_note(format_string("%d of the script's processes could not be ended. Check the target.",
				       sweep.process_count));
}
