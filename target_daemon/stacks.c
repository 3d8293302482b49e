/* SPDX-License-Identifier: MIT */
/*
 * Call stacks. Each thread has its own timer, which its children inherit: one for each CPU would
 * wake an idle board a thousand times a second, and change the very energy that is being measured.
 */
#include "client.h"

#define SPARE_FILES 512
/* Since Linux 5.12, and so not in every toolchain's headers: the bit after `text_poke`. */
#define BUILD_ID_BIT 34

static struct perf_event_attr attr = {
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_TASK_CLOCK,
	.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN,
	.sample_id_all = 1,
	.inherit = 1,
	.mmap = 1,
	.mmap2 = 1,
	.comm = 1,
	.comm_exec = 1,
	.task = 1,
};
static struct ring rings[MAX_CPUS];
static int cpus, *files;
static size_t file_count, max_files, skipped_thread_count;

/* Bit fields start from the other end on a big-endian processor. */
static void toggle_build_ids(void)
{
	unsigned char *flags = (unsigned char *)(&attr.read_format + 1);

	flags[BUILD_ID_BIT / 8] ^= __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 0x80 >> BUILD_ID_BIT % 8 : 1 << BUILD_ID_BIT % 8;
}

static void follow_thread(int tid, void *followed)
{
	if (file_count + cpus > max_files) {
		skipped_thread_count++;
		return;
	}
	for (int cpu = 0; cpu < cpus; cpu++) {
		int file = event_open(&attr, tid, cpu, -1);

		if (file < 0)	/* it has ended, or is another user's */
			return;
		event_control(files[file_count++] = file, PERF_EVENT_IOC_SET_OUTPUT, rings[cpu].file);
		*(bool *)followed = true;
	}
}

/* What was mapped before now gets no record of its own. */
static void log_maps(int pid)
{
	FILE *maps = fopen(format_string("/proc/%d/maps", pid), "re");
	uint64_t time_ns = now_ns();
	char line[PATH_MAX + 128], permissions[5];
	int prefix = sprintf(line, "%d ", pid);

	while (maps && fgets(line + prefix, sizeof(line) - prefix, maps))
		if (sscanf(line + prefix, "%*s %4s", permissions) == 1 && permissions[2] == 'x')
			log_chunk(CHUNK_MAP, NO_CPU, time_ns, line, strlen(line));
	if (maps)
		fclose(maps);
}

static void follow_process(int pid, void *data)
{
	bool followed = pid == getpid();

	if (!followed)
		for_each_numeric_entry(format_string("/proc/%d/task", pid), follow_thread, &followed);
	if (followed)
		log_maps(pid);
}

/* Our own events hold the rings, and the script inherits them. Returns an error message, or NULL. */
const char *stacks_start(void)
{
	if (!options.stacks_ns)
		return NULL;
	attr.sample_period = options.stacks_ns;
	max_files = events_raise_file_limit() - SPARE_FILES;
	toggle_build_ids();
	for (cpus = 0; cpus < get_cpu_count(); cpus++) {
		bool opened = ring_open(&rings[cpus], &attr, 0, cpus);

		if (!opened && errno == EINVAL && !cpus) {
			toggle_build_ids();
			opened = ring_open(&rings[cpus], &attr, 0, cpus);
		}
		if (!opened)
			return format_string("Call stacks cannot be sampled: %s.", event_describe_error(errno));
	}
	files = xrealloc(NULL, max_files * sizeof(*files));
	for_each_numeric_entry("/proc", follow_process, NULL);
	if (skipped_thread_count)
		log_note(format_string("%zu threads that were there before the run have no stacks: they are too many.",
				       skipped_thread_count));
	return NULL;
}

int stacks_get_pollfds(struct pollfd *pollfds)
{
	for (int cpu = 0; cpu < cpus; cpu++)
		pollfds[cpu] = ring_get_pollfd(&rings[cpu]);
	return cpus;
}

static void log_perf_record(int cpu, const struct perf_event_header *header)
{
	log_row(CHUNK_STACKS, cpu, header, header->size);
}

void stacks_drain(void)
{
	for (int cpu = 0; cpu < cpus; cpu++)
		ring_drain(&rings[cpu], log_perf_record, cpu);
}

void stacks_close(void)
{
	while (file_count)
		close(files[--file_count]);
	while (cpus)
		ring_close(&rings[--cpus]);
}
