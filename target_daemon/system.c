/* SPDX-License-Identifier: MIT */
/* Clocks, small files and CPUs. */
#include "client.h"

#include <dirent.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/wait.h>

#define SWITCH_TIMEOUT_MS 1000

uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

uint64_t now_ns(void)
{
	return clock_ns(CLOCK_BOOTTIME);
}

/* The time now, and how long the board has slept until then. */
uint64_t read_clocks(uint64_t *suspended_ns)
{
	uint64_t before_ns, time_ns;

	do {
		before_ns = now_ns();
		*suspended_ns = clock_ns(CLOCK_MONOTONIC);
		time_ns = now_ns();
	} while (time_ns - before_ns > MIN_SLEEP_NS / 2);
	*suspended_ns = time_ns - *suspended_ns;
	return time_ns;
}

void sleep_ms(unsigned int milliseconds)
{
	poll(NULL, 0, milliseconds);
}

/* Formats into one of eight static buffers, so the result is valid for the next seven calls. */
const char *format_string(const char *format, ...)
{
	static char buffers[8][1024];
	static unsigned int call_count;
	char *output = buffers[call_count++ % COUNT(buffers)];
	va_list values;

	va_start(values, format);
	vsnprintf(output, sizeof(*buffers), format, values);
	va_end(values);
	return output;
}

/* Reads as much as fits before a final NUL, and leaves out a last newline. */
ssize_t read_file(const char *path, char *output, size_t size)
{
	int file = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = 0, transferred;

	*output = '\0';
	if (file < 0)
		return -1;
	while ((size_t)length < size - 1 && (transferred = read(file, output + length, size - 1 - length)) > 0)
		length += transferred;
	close(file);
	length -= length && output[length - 1] == '\n';
	output[length] = '\0';
	return length;
}

/* Returns 0, or -1 with errno set. */
int write_file(const char *path, const char *value)
{
	int file = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC), error;

	if (file < 0)
		return -1;
	error = write_all(file, value, strlen(value)) ? 0 : errno;
	close(file);
	errno = error;
	return error ? -1 : 0;
}

bool write_all(int file, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t transferred = write(file, (const char *)data + done, size - done);

		if (transferred <= 0)
			return false;
		done += transferred;
	}
	return true;
}

void *xrealloc(void *memory, size_t size)
{
	memory = realloc(memory, size);
	if (!memory)
		die("The daemon is out of memory");
	return memory;
}

void die(const char *message)
{
	printf("%s: %s.\n", message, strerror(errno));
	exit(1);
}

/* One more than the highest CPU that the board has, online or not. */
int get_cpu_count(void)
{
	char list[4096];
	ssize_t position = read_file("/sys/devices/system/cpu/present", list, sizeof(list));

	if (position <= 0)
		return sysconf(_SC_NPROCESSORS_CONF);
	while (position && !strchr(",-", list[position - 1]))
		position--;
	return atoi(list + position) + 1;
}

bool cpu_is_online(int cpu)
{
	char state[8];

	read_file(format_string("/sys/devices/system/cpu/cpu%d/online", cpu), state, sizeof(state));
	return *state != '0';
}

/*
 * Forces a context switch on every CPU, so that a task that never yields is recorded too. Child
 * processes do it, because a real-time task may starve one of them indefinitely.
 */
void force_context_switches(void)
{
	static pid_t children[MAX_CPUS];
	int cpus = get_cpu_count(), waiting = 0;

	for (int cpu = 0; cpu < cpus; cpu++) {
		children[cpu] = fork();
		if (!children[cpu]) {
			cpu_set_t affinity;

			CPU_ZERO(&affinity);
			CPU_SET(cpu, &affinity);
			_exit(sched_setaffinity(0, sizeof(affinity), &affinity));
		}
		waiting += children[cpu] > 0;
	}
	for (int waited_ms = 0; waiting && waited_ms < SWITCH_TIMEOUT_MS; waited_ms++) {
		sleep_ms(1);
		for (int cpu = 0; cpu < cpus; cpu++)
			if (children[cpu] > 0 && waitpid(children[cpu], NULL, WNOHANG)) {
				children[cpu] = 0;
				waiting--;
			}
	}
}

/* Visits the entries of a directory such as /proc whose names are numbers. */
void for_each_numeric_entry(const char *directory, void (*visit)(int number, void *data), void *data)
{
	DIR *listing = opendir(directory);
	struct dirent *entry;

	if (!listing)
		return;
	while ((entry = readdir(listing)))
		if (atoi(entry->d_name) > 0)
			visit(atoi(entry->d_name), data);
	closedir(listing);
}
