/* SPDX-License-Identifier: MIT */
/*
 * Microbenchmarks that train a power model, and a stream of known memory traffic.
 *
 *	cc -O2 -static -o pmemo_bench pmemo_bench.c
 *
 * Each core gets a process of its own, and each benchmark a marker block of its
 * name in every one of them. All follow one timetable, so they change together.
 */
#define _GNU_SOURCE
#include "../markers/pmemo.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define KIB ((size_t)1024)
#define ALL ((size_t)-1)
#define LINE_WORDS (64 / sizeof(word))
#define STEP 4096 /* rounds of a workload between clock reads: well under a millisecond */
#define PERIOD_NS 10000000
#define MAX_PLANNED 256

/* The compiler must have the value in a register here, and may assume nothing about it afterwards. */
#define KEEP(value) __asm__ volatile("" : "+r"(value))
#define WORKLOAD static __attribute__((noinline)) void

typedef unsigned long word;

struct worker {
	word *data, *chain; /* `chain` leads through all of its cache lines in a random order */
	size_t words, span, position, link;
	word integer;
	double real;
};

struct benchmark {
	const char *name;
	void (*workloads[3])(struct worker *);
	size_t span_bytes;
	int busy_percent;
};

struct result {
	int64_t elapsed_ns;
	uint64_t rounds, bytes_read, bytes_written;
};

static volatile double opaque_one = 1;

/* One dependent chain: about an instruction a cycle. */
WORKLOAD integer_chain(struct worker *worker)
{
	word a = worker->integer;

	for (int n = 0; n < STEP; n++) {
		a = a * 1664525 + 1013904223;
		a ^= a >> 13;
		KEEP(a);
	}
	worker->integer = a;
}

/* Independent chains: as many instructions a cycle as the core can issue. */
WORKLOAD integer_wide(struct worker *worker)
{
	word a = worker->integer, b = a + 1, c = a + 2, d = a + 3;

	for (word n = 0; n < STEP; n++) {
		a = (a + n) ^ 0x55;
		b = (b ^ n) + 0x33;
		c = (c - n) ^ 0x0f;
		d = (d ^ n) - 0x71;
		KEEP(a); KEEP(b); KEEP(c); KEEP(d);
	}
	worker->integer = a + b + c + d;
}

/* The values settle at 2, so they are never subnormal or infinite. */
WORKLOAD float_chain(struct worker *worker)
{
	double a = worker->real, one = opaque_one, factor = 0.999 * one, term = 0.002 * one;

	for (int n = 0; n < STEP; n++)
		a = a * factor + term;
	worker->real = a + one;
}

WORKLOAD float_wide(struct worker *worker)
{
	double one = opaque_one, factor = 0.999 * one, term = 0.002 * one;
	double a = worker->real, b = a + 1, c = a + 2, d = a + 3, e = a + 4, f = a + 5;

	for (int n = 0; n < STEP; n++) {
		a = a * factor + term;
		b = b * factor + term;
		c = c * factor + term;
		d = d * factor + term;
		e = e * factor + term;
		f = f * factor + term;
	}
	worker->real = a + b + c + d + e + f;
}

WORKLOAD divide(struct worker *worker)
{
	double a = worker->real, one = opaque_one;

	for (int n = 0; n < STEP; n++)
		a = one + 3.14159 / a;
	worker->real = a;
}

/* Half of its branches go the way that nothing can predict. */
WORKLOAD branch(struct worker *worker)
{
	uint32_t random = (uint32_t)worker->integer | 1;
	word taken = 0;

	for (int n = 0; n < STEP; n++) {
		random ^= random << 13;
		random ^= random >> 17;
		random ^= random << 5;
		if (random & 0x100) {
			taken++;
			KEEP(taken); /* no conditional move can do this */
		}
	}
	worker->integer = random + taken;
}

/* Each load waits for the one before, and no prefetcher can guess it. */
WORKLOAD chase(struct worker *worker)
{
	const volatile word *chain = worker->chain;
	size_t link = worker->link;

	for (int n = 0; n < STEP; n++)
		link = chain[link];
	worker->link = link;
}

static volatile word *next_words(struct worker *worker)
{
	if (worker->position + STEP > worker->span)
		worker->position = 0;
	worker->position += STEP;
	return worker->data + worker->position - STEP;
}

/* Volatile, so that every word is really moved, and the compiler substitutes no library call. */
static inline word read_words(const volatile word *from, size_t count)
{
	word sum = 0;

	for (; count; count -= 4, from += 4)
		sum += from[0] + from[1] + from[2] + from[3];
	return sum;
}

static inline void write_words(volatile word *to, size_t count, word value)
{
	for (; count; count -= 4, to += 4, value += 0x9e3779b9) {
		to[0] = value;
		to[1] = ~value;
		to[2] = value;
		to[3] = ~value;
	}
}

WORKLOAD load(struct worker *worker)
{
	worker->integer += read_words(next_words(worker), STEP);
}

WORKLOAD store(struct worker *worker)
{
	write_words(next_words(worker), STEP, worker->integer++);
}

static const struct benchmark benchmarks[] = {
	{ "idle", { NULL }, 0, 0 },
	{ "integer-chain", { integer_chain }, 0, 100 },
	{ "integer-wide", { integer_wide }, 0, 100 },
	{ "integer-25", { integer_wide }, 0, 25 },
	{ "integer-60", { integer_wide }, 0, 60 },
	{ "float-chain", { float_chain }, 0, 100 },
	{ "float-wide", { float_wide }, 0, 100 },
	{ "float-50", { float_wide }, 0, 50 },
	{ "read-32k", { load }, 32 * KIB, 100 },
	{ "read-256k", { load }, 256 * KIB, 100 },
	{ "read-memory", { load }, ALL, 100 },
	{ "write-32k", { store }, 32 * KIB, 100 },
	{ "write-256k", { store }, 256 * KIB, 100 },
	{ "write-memory", { store }, ALL, 100 },
	{ "memory-50", { load, store }, ALL, 50 },
	{ "stall-memory", { chase }, 0, 100 },
	{ "stall-divide", { divide }, 0, 100 },
	{ "stall-branch", { branch }, 0, 100 },
	{ "mix-integer-float", { integer_wide, float_wide }, 0, 100 },
	{ "mix-integer-memory", { integer_wide, load }, ALL, 100 },
	{ "mix-float-memory", { float_wide, store }, ALL, 100 },
	{ "mix-branch-cache", { branch, load, store }, 256 * KIB, 100 },
	{ "mix-all", { integer_chain, float_wide, load }, ALL, 100 },
	{ "mix-40", { branch, float_chain, load }, 256 * KIB, 40 },
};
static const char *const streams[] = { "stream-read", "stream-write", "stream-copy" };
enum { STREAM_READ = COUNT(benchmarks), STREAM_WRITE, STREAM_COPY, KINDS };

static struct {
	int plan[MAX_PLANNED], planned, cores, cpus[CPU_SETSIZE];
	int64_t duration_ns;
	size_t bytes;
	uint64_t passes;
} options = { .duration_ns = 2000000000, .bytes = 32 * KIB * KIB };

static const char *get_name(int kind)
{
	return kind < STREAM_READ ? benchmarks[kind].name : streams[kind - STREAM_READ];
}

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void sleep_until(int64_t time_ns)
{
	struct timespec until = { .tv_sec = time_ns / 1000000000, .tv_nsec = time_ns % 1000000000 };

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
		;
}

static void fail(int status, const char *format, const char *detail)
{
	fputs("pmemo_bench: ", stderr);
	fprintf(stderr, format, detail);
	fputc('\n', stderr);
	exit(status);
}

static word *allocate_resident_memory(void)
{
	word *memory = mmap(NULL, options.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		fail(1, "no memory (%s). Give a smaller --megabytes.", strerror(errno));
	/* Until it is written, every page is the one page of zeros, which stays in the cache. */
	write_words(memory, options.bytes / sizeof(word), 1);
	return memory;
}

/* Sattolo's shuffle, which leaves a single cycle. */
static word *build_random_chain(void)
{
	word *chain = allocate_resident_memory();
	size_t lines = options.bytes / 64;
	uint64_t random = 1;

	for (size_t line = 0; line < lines; line++)
		chain[line * LINE_WORDS] = line * LINE_WORDS;
	for (size_t line = lines - 1; line; line--) {
		random = random * 6364136223846793005u + 1442695040888963407u;
		word *other = &chain[(uint32_t)(random >> 32) % line * LINE_WORDS], link = *other;

		*other = chain[line * LINE_WORDS];
		chain[line * LINE_WORDS] = link;
	}
	return chain;
}

static void run_benchmark(struct worker *worker, const struct benchmark *b, int64_t end_ns, struct result *result)
{
	int64_t time_ns;

	worker->span = b->span_bytes == ALL ? worker->words : b->span_bytes / sizeof(word);
	if (!b->busy_percent)
		sleep_until(end_ns);
	while ((time_ns = now_ns()) < end_ns || (b->busy_percent && !result->rounds)) {
		int64_t phase_ns = time_ns % PERIOD_NS, next_ns = time_ns - phase_ns + PERIOD_NS;

		if (phase_ns >= PERIOD_NS / 100 * b->busy_percent && result->rounds) {
			sleep_until(next_ns < end_ns ? next_ns : end_ns);
			continue;
		}
		/* Some boards read their clock with a system call, which must not be most of the work. */
		for (int n = 0; n < (b->workloads[0] == chase ? 1 : 8); n++)
			for (size_t k = 0; k < COUNT(b->workloads) && b->workloads[k]; k++, result->rounds += STEP)
				b->workloads[k](worker);
	}
}

/* Whole passes only. A copy goes from one half of the buffer to the other. */
static void run_stream(struct worker *worker, int kind, int64_t end_ns, struct result *result)
{
	volatile word *data = worker->data;
	size_t half = worker->words / 2;

	do {
		if (kind == STREAM_READ)
			worker->integer += read_words(data, worker->words);
		else if (kind == STREAM_WRITE)
			write_words(data, worker->words, worker->integer++);
		else
			for (size_t position = 0; position < half; position++)
				data[half + position] = data[position];
		result->rounds++;
	} while (options.passes ? result->rounds < options.passes : now_ns() < end_ns);
	uint64_t bytes = result->rounds * (kind == STREAM_COPY ? options.bytes / 2 : options.bytes);

	result->bytes_read = kind == STREAM_WRITE ? 0 : bytes;
	result->bytes_written = kind == STREAM_READ ? 0 : bytes;
}

/* It closes `ready` once its memory is set up, and starts when `go` is closed. */
static void run_worker(int core, word *chain, int ready, int go, volatile int64_t *start_ns, struct result *results)
{
	struct worker worker = { .chain = chain, .words = options.bytes / sizeof(word), .integer = 1, .real = 1 };
	cpu_set_t one;
	char byte = 0;

	CPU_ZERO(&one);
	CPU_SET(options.cpus[core], &one);
	if (sched_setaffinity(0, sizeof(one), &one))
		fail(1, "cannot keep to one CPU (%s). Is it online?", strerror(errno));
	worker.data = allocate_resident_memory();
	worker.link = worker.words / LINE_WORDS / (size_t)options.cores * (size_t)core * LINE_WORDS;
	if (write(ready, &byte, 1) != 1 || close(ready) || read(go, &byte, 1) || !*start_ns)
		_exit(1);
	int64_t end_ns = *start_ns;

	for (int step = 0; step < options.planned; step++) {
		struct result *result = &results[step];
		int kind = options.plan[step];

		pmemo_begin(get_name(kind));
		int64_t began_ns = now_ns();

		end_ns += options.duration_ns;
		if (kind < STREAM_READ)
			run_benchmark(&worker, &benchmarks[kind], end_ns, result);
		else
			run_stream(&worker, kind, end_ns, result);
		result->elapsed_ns = now_ns() - began_ns;
		pmemo_end();
		if (kind >= STREAM_READ)
			end_ns = now_ns();
	}
	_exit(0);
}

static double parse_number(const char *option, const char *text, double minimum, double maximum, int is_integer)
{
	char *rest;
	double value = strtod(text ? text : "", &rest);

	if (!text || rest == text || *rest || !(value >= minimum && value <= maximum) ||
	    (is_integer && value != (double)(long)value)) {
		fprintf(stderr, "pmemo_bench: %s takes a %snumber from %g to %g.\n", option, is_integer ? "whole " : "",
			minimum, maximum);
		exit(2);
	}
	return value;
}

/* A name, or its first word: "float" stands for all of those. */
static void plan_benchmarks(const char *requested)
{
	size_t length = strlen(requested);
	int before = options.planned;

	for (int kind = 0; kind < KINDS; kind++) {
		const char *name = get_name(kind);

		if (length ? strncmp(name, requested, length) || (name[length] && name[length] != '-') :
			     kind >= STREAM_READ)
			continue;
		if (options.planned == MAX_PLANNED)
			fail(2, "%s", "more than 256 benchmarks are named. Name fewer.");
		options.plan[options.planned++] = kind;
	}
	if (options.planned == before)
		fail(2, "'%s' is no benchmark or option. See --list and --help.", requested);
}

static void read_options(char **arguments)
{
	cpu_set_t allowed;
	int count = 0;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		fail(1, "cannot list the CPUs (%s).", strerror(errno));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			options.cpus[count++] = cpu;
	options.cores = count;
	for (const char *option; (option = *arguments++);) {
		if (!strcmp(option, "--cores")) {
			options.cores = (int)parse_number(option, *arguments++, 1, count, 1);
		} else if (!strcmp(option, "--seconds")) {
			options.duration_ns = (int64_t)(1e9 * parse_number(option, *arguments++, 0.001, 86400, 0));
		} else if (!strcmp(option, "--megabytes")) {
			options.bytes = (size_t)parse_number(option, *arguments++, 1, 1024, 1) * KIB * KIB;
		} else if (!strcmp(option, "--passes")) {
			options.passes = (uint64_t)parse_number(option, *arguments++, 1, 1e9, 1);
		} else if (!strcmp(option, "--list")) {
			for (int kind = 0; kind < KINDS; kind++)
				puts(get_name(kind));
			exit(0);
		} else if (!strcmp(option, "--help") || !strcmp(option, "-h")) {
			puts("Usage: pmemo_bench [OPTION...] [NAME...]\n"
			     "Runs the named benchmarks in turn, or all but the streams, and prints CSV.\n\n"
			     "  --cores N      the first N CPUs that it may use (default: all; see taskset)\n"
			     "  --seconds S    for each benchmark (default: 2)\n"
			     "  --megabytes M  each core's buffer, in MiB; well above the cache (default: 32)\n"
			     "  --passes N     a stream makes N passes over the buffer, however long they take\n"
			     "  --list         the names; a first word, such as float, stands for all with it");
			exit(0);
		} else {
			plan_benchmarks(option);
		}
	}
	if (!options.planned)
		plan_benchmarks("");
}

static void print_results(const struct result *results)
{
	puts("name,cpu,duration_s,rounds,bytes_read,bytes_written");
	for (int step = 0; step < options.planned; step++)
		for (int core = 0; core < options.cores; core++) {
			const struct result *r = &results[core * options.planned + step];

			printf("%s,%d,%.6f,%llu,", get_name(options.plan[step]), options.cpus[core],
			       (double)r->elapsed_ns / 1e9, (unsigned long long)r->rounds);
			if (options.plan[step] < STREAM_READ)
				puts(",");
			else
				printf("%llu,%llu\n", (unsigned long long)r->bytes_read,
				       (unsigned long long)r->bytes_written);
		}
}

int main(int argc, char **argv)
{
	int ready[2], go[2], status, prepared = 0, failed = 0;
	pid_t parent = getpid(), child;
	word *chain = NULL;
	char byte;

	read_options(argv + (argc > 0));
	size_t bytes = sizeof(struct result) * (size_t)(options.cores * options.planned + 1);
	struct result *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED || pipe(ready) || pipe(go))
		fail(1, "cannot start (%s).", strerror(errno));
	volatile int64_t *start_ns = &shared->elapsed_ns;

	for (int step = 0; step < options.planned && !chain; step++)
		if (options.plan[step] < STREAM_READ && benchmarks[options.plan[step]].workloads[0] == chase)
			chain = build_random_chain();
	for (int core = 0; core < options.cores; core++) {
		if ((child = fork()) < 0)
			fail(1, "cannot start a process (%s).", strerror(errno));
		if (child)
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() != parent)
			_exit(1);
		close(go[1]);
		run_worker(core, chain, ready[1], go[0], start_ns, shared + 1 + core * options.planned);
	}
	close(ready[1]);
	while (read(ready[0], &byte, 1) == 1)
		prepared++;
	if (prepared == options.cores)
		*start_ns = now_ns();
	close(go[1]);
	while (wait(&status) > 0)
		failed |= status;
	if (failed)
		fail(1, "%s", "a core's process failed. If memory ran out, give a smaller --megabytes.");
	print_results(shared + 1);
	return 0;
}
