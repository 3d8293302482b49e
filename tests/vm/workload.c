/* Workloads that print the kernel's own account of themselves, for the tables to be held against. */
#define _GNU_SOURCE
#include "pmemo.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

static double seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static void spin(double cpu_s)
{
	for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + cpu_s; seconds(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (volatile int n = 0; n < 20000; n++)
			;
}

/* Three spinners and a sleeper stop themselves, and their schedstat is read while they cannot run. */
static void count(void)
{
	static const char *const names[] = { "spinner", "spin ner-2", "=spinner", "sleeper" };
	pid_t children[4];

	for (int n = 0; n < 4; n++) {
		if ((children[n] = fork()))
			continue;
		prctl(PR_SET_NAME, names[n]);
		for (int nap = 0; n == 3 && nap < 200; nap++)
			usleep(1000);
		spin(n < 3 ? 0.4 + 0.2 * n : 0);
		raise(SIGSTOP);
	}
	for (int n = 0; n < 4; n++)
		waitpid(children[n], NULL, WUNTRACED);
	usleep(100000);
	for (int n = 0; n < 4; n++) {
		char path[64], line[128] = "";

		sprintf(path, "/proc/%d/schedstat", children[n]);
		printf("%s|%d %s", names[n], children[n], fgets(line, sizeof(line), fopen(path, "r")));
	}
	pmemo_begin("counted");
	pmemo_end();
	for (int n = 0; n < 4; n++)
		kill(children[n], SIGKILL);
}

static void *nest(void *name)
{
	double start_s = seconds(CLOCK_THREAD_CPUTIME_ID), inner_s = 0;

	prctl(PR_SET_NAME, "worker");
	pmemo_begin(name);
	for (int n = 0; n < 3; n++) {
		spin(0.05);
		inner_s -= seconds(CLOCK_THREAD_CPUTIME_ID);
		{
			PMEMO_BLOCK("inner, with a long name in µJ");
			spin(0.1);
			usleep(50000);
		}
		inner_s += seconds(CLOCK_THREAD_CPUTIME_ID);
	}
	pmemo_end();
	printf("%s %f %f\n", (char *)name, seconds(CLOCK_THREAD_CPUTIME_ID) - start_s, inner_s);
	return NULL;
}

static void threads(void)
{
	pthread_t others[2];

	pthread_create(&others[0], NULL, nest, "left");
	pthread_create(&others[1], NULL, nest, "right");
	nest("middle");
	pthread_join(others[0], NULL);
	pthread_join(others[1], NULL);
}

/* Two processes on one CPU pass a byte to and fro. Prints the seconds that a switch takes. */
static void pingpong(int rounds)
{
	int there[2], back[2];
	double start_s;
	cpu_set_t first;
	char byte = 0;

	CPU_ZERO(&first);
	CPU_SET(0, &first);
	sched_setaffinity(0, sizeof(first), &first);
	if (pipe(there) || pipe(back))
		exit(1);
	if (!fork()) {
		for (int n = 0; n < rounds && read(there[0], &byte, 1) && write(back[1], &byte, 1); n++)
			;
		exit(0);
	}
	start_s = seconds(CLOCK_MONOTONIC);
	for (int n = 0; n < rounds && write(there[1], &byte, 1) && read(back[0], &byte, 1); n++)
		;
	printf("%.9f\n", (seconds(CLOCK_MONOTONIC) - start_s) / rounds / 2);
}

/* Prints the seconds that one marker takes. */
static void marks(int calls)
{
	double start_s = seconds(CLOCK_MONOTONIC);

	for (int n = 0; n < calls; n++) {
		PMEMO_BLOCK("brief");
	}
	printf("%.9f\n", (seconds(CLOCK_MONOTONIC) - start_s) / calls / 2);
}

/* Wakes once a millisecond, which is 2,000 switches a second. Prints its own CPU seconds. */
static void tick(int ticks)
{
	struct timespec next;

	clock_gettime(CLOCK_MONOTONIC, &next);
	for (int n = 0; n < ticks; n++) {
		next.tv_sec += (next.tv_nsec + 1000000) / 1000000000;
		next.tv_nsec = (next.tv_nsec + 1000000) % 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
	printf("%f\n", seconds(CLOCK_PROCESS_CPUTIME_ID));
}

/* What a process may do with the module's device: mark, start a run, stop it, map its log. */
static void intrude(void)
{
	uint32_t setup[5] = { 2, 256 };
	int device = open(PMEMO_DEVICE, O_RDWR);
	struct pmemo_request request = { PMEMO_MARK_END };

	printf("%d", !ioctl(device, _IOW(0xb8, 0x52, request), &request));
	printf(" %d", ioctl(device, _IOWR(0xb8, 0x50, setup), setup) ? errno : 0);
	printf(" %d", ioctl(device, _IO(0xb8, 0x51)) ? errno : 0);
	printf(" %d\n", mmap(NULL, 4096, PROT_READ, MAP_SHARED, device, 0) == MAP_FAILED ? errno : 0);
}

/* One fault a page. It prints how many the kernel counted for it. */
static void touch(int pages, int slowly)
{
	volatile char *memory = mmap(NULL, pages * 4096ul, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rusage usage;

	madvise((void *)memory, pages * 4096ul, MADV_NOHUGEPAGE);
	for (int page = 0; page < pages; page++) {
		memory[page * 4096ul] = 1;
		if (slowly && page % 20 == 0)
			usleep(2000);
	}
	getrusage(RUSAGE_SELF, &usage);
	printf("%ld\n", usage.ru_minflt);
}

int main(int count_of_words, char **words)
{
	const char *mode = words[1];
	double amount = count_of_words > 2 ? atof(words[2]) : 0;

	if (!strcmp(mode, "count"))
		count();
	else if (!strcmp(mode, "threads"))
		threads();
	else if (!strcmp(mode, "pingpong"))
		pingpong(amount);
	else if (!strcmp(mode, "marks"))
		marks(amount);
	else if (!strcmp(mode, "tick"))
		tick(amount);
	else if (!strcmp(mode, "touch"))
		touch(amount, count_of_words > 3);
	else if (!strcmp(mode, "intrude"))
		intrude();
	else
		spin(amount);
	return 0;
}
