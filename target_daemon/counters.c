/* SPDX-License-Identifier: MIT */
/*
 * Performance counters, in sets that the hardware can count at once; the kernel rotates the sets.
 * A set's leader counts context switches and reads the set at each, which separates the threads' counts.
 */
#include "client.h"

#define MAX_EVENTS 96
#define EVERY_CPU (-1)
#define SCHEDULING_TIMEOUT_MS 20

enum row_kind { ROW_SWITCH, ROW_READ, ROW_FIRST };

/* A sample of the leader has this layout too, with its header in place of `kind`. */
struct row {
	uint64_t kind;
	uint32_t pid, tid;
	uint64_t time_ns, size, enabled_ns, running_ns, switches, values[MAX_SET_SIZE];
};

/* An uncore event, such as a memory controller's, is read on one `cpu`, in a set of its own. */
static struct event {
	uint32_t type;
	uint64_t config[3];
	int cpu;
} events[MAX_EVENTS];

static struct set {
	struct ring ring;
	int cpu, size, files[MAX_SET_SIZE];
	uint32_t members[MAX_SET_SIZE];
	struct row last;
} sets[MAX_SETS];
static int event_count, set_count;
static double scaled_totals[MAX_EVENTS];
static bool paused;

/* TYPE:CONFIG:CONFIG1:CONFIG2:CPU:NAME. The option is logged so that the host has the name. */
void counters_add(const char *option)
{
	struct event *event = &events[event_count];

	if (event_count++ == MAX_EVENTS ||
	    sscanf(option, "%" SCNu32 ":%" SCNu64 ":%" SCNu64 ":%" SCNu64 ":%d:", &event->type, event->config,
		   event->config + 1, event->config + 2, &event->cpu) != 5)
		die(format_string("counter=%s is not TYPE:CONFIG:CONFIG1:CONFIG2:CPU:NAME, or exceeds %d counters",
				  option, MAX_EVENTS));
	log_chunk(CHUNK_COUNTER, NO_CPU, 0, option, strlen(option));
}

static int get_leader_fd(const struct set *set)
{
	return set->ring.page ? set->ring.file : set->files[0];
}

/* These events read zero with `exclude_kernel`. */
static bool is_kernel_only_event(const struct event *event)
{
	return event->type == PERF_TYPE_SOFTWARE &&
	       (*event->config == PERF_COUNT_SW_CONTEXT_SWITCHES || *event->config == PERF_COUNT_SW_CPU_MIGRATIONS);
}

static int open_member(const struct event *event, int cpu, int leader)
{
	struct perf_event_attr attr = {
		.type = event->type,
		.config = event->config[0],
		.config1 = event->config[1],
		.config2 = event->config[2],
		.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.exclude_kernel = leader >= 0 && !options.count_kernel && !is_kernel_only_event(event),
		.use_clockid = leader >= 0,
		.clockid = CLOCK_BOOTTIME,
	};

	return event_open(&attr, -1, cpu, leader);
}

static bool read_set(const struct set *set, struct row *row)
{
	size_t skipped = offsetof(struct row, size);
	bool was_read = read(get_leader_fd(set), (char *)row + skipped, sizeof(*row) - skipped) > 0;

	row->time_ns = now_ns();
	if (!set->ring.page) {
		row->values[0] = row->switches;
		row->switches = 0;
		return was_read;
	}
	return was_read && row->size == set->size + 1u;
}

/* The kernel accepts a set that would fit an empty PMU, but a watchdog may be holding a counter. */
static bool is_schedulable(const struct set *set)
{
	struct row before, after;

	event_control(set->ring.file, PERF_EVENT_IOC_ENABLE, 0);
	read_set(set, &before);
	for (int waited_ms = 0;
	     read_set(set, &after) && after.running_ns == before.running_ns && waited_ms < SCHEDULING_TIMEOUT_MS;
	     waited_ms++)
		sleep_ms(1);
	event_control(set->ring.file, PERF_EVENT_IOC_DISABLE, 0);
	return after.running_ns != before.running_ns;
}

static bool add_to_set(struct set *set, int index)
{
	int file = set->size < MAX_SET_SIZE ? open_member(&events[index], set->cpu, set->ring.file) : -1;

	if (file < 0)
		return false;
	set->members[set->size] = index;
	set->files[set->size++] = file;
	if (is_schedulable(set))
		return true;
	close(set->files[--set->size]);
	return false;
}

static struct set *allocate_set(int cpu)
{
	struct set *set = sets;

	while (set < sets + set_count && set->size)
		set++;
	if (set == sets + MAX_SETS)
		return errno = EMFILE, NULL;
	set_count += set == sets + set_count;
	*set = (struct set){ .cpu = cpu };
	return set;
}

static struct set *open_set(int cpu)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CONTEXT_SWITCHES,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_READ,
		.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.disabled = 1,
	};
	struct set *set = allocate_set(cpu);

	return set && ring_open(&set->ring, &attr, -1, cpu) ? set : NULL;
}

static void log_values(struct set *set, const struct row *row)
{
	log_row(CHUNK_COUNTS, set - sets, row, offsetof(struct row, values) + set->size * sizeof(*row->values));
}

static void log_reading(struct set *set, enum row_kind kind)
{
	struct row row = { .kind = kind };
	uint64_t running_ns;

	if (!set->size || !read_set(set, &row))
		return;
	log_values(set, &row);
	running_ns = kind == ROW_FIRST ? 0 : row.running_ns - set->last.running_ns;
	for (int n = 0; running_ns && n < set->size; n++)
		scaled_totals[set->members[n]] += (double)(row.values[n] - set->last.values[n]) *
					    (row.enabled_ns - set->last.enabled_ns) / running_ns;
	set->last = row;
}

/* The set is read while it is disabled, so that no switch can fall outside those two readings. */
static void set_enabled(struct set *set, bool on)
{
	if (!set->size)
		return;
	if (on)
		log_reading(set, ROW_FIRST);
	event_control(get_leader_fd(set), on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	if (!on)
		log_reading(set, ROW_READ);
}

/* An event that cannot be opened even alone is one that this CPU lacks. Returns false with errno set. */
static bool open_cpu(int cpu)
{
	struct set *set = NULL, *next;

	for (int index = 0; index < event_count; index++) {
		if (events[index].cpu == cpu && (next = allocate_set(cpu))) {
			next->members[0] = index;
			next->size = (next->files[0] = open_member(&events[index], cpu, -1)) >= 0;
		}
		if (events[index].cpu != EVERY_CPU || (set && add_to_set(set, index)))
			continue;
		if (!(next = open_set(cpu)))
			return false;
		if (add_to_set(next, index))
			set = next;
		else
			ring_close(&next->ring);
	}
	for (set = sets; set < sets + set_count; set++)
		if (set->size && set->cpu == cpu) {
			uint32_t description[1 + MAX_SET_SIZE] = { cpu };

			memcpy(description + 1, set->members, sizeof(set->members));
			log_chunk(CHUNK_SET, set - sets, now_ns(), description, (1 + set->size) * sizeof(*description));
			if (!paused)
				set_enabled(set, true);
		}
	return true;
}

/* Returns an error message, or NULL on success. */
const char *counters_start(void)
{
	if (event_count)
		events_raise_file_limit();
	for (int cpu = 0; event_count && cpu < get_cpu_count(); cpu++)
		if (cpu_is_online(cpu) && !open_cpu(cpu))
			return format_string("Counters cannot be recorded: %s.", event_describe_error(errno));
	return NULL;
}

bool counters_are_requested(void)
{
	return event_count;
}

bool counters_have_event(int event)
{
	for (struct set *set = sets; set < sets + set_count; set++)
		for (int n = 0; n < set->size; n++)
			if (set->members[n] == (uint32_t)event)
				return true;
	return false;
}

int counters_get_pollfds(struct pollfd *pollfds)
{
	for (int n = 0; n < set_count; n++)
		pollfds[n] = ring_get_pollfd(&sets[n].ring);
	return set_count;
}

void counters_read(void)
{
	for (int n = 0; n < set_count && !paused; n++)
		log_reading(&sets[n], ROW_READ);
}

/* The sum over all CPUs up to the last reading, scaled by time enabled over time running. */
double counters_get_total(int event)
{
	return scaled_totals[event];
}

void counters_pause(bool pause)
{
	for (int n = 0; n < set_count; n++)
		set_enabled(&sets[n], !pause);
	paused = pause;
}

static void handle_sample(int index, const struct perf_event_header *header)
{
	struct row row;

	if (header->type != PERF_RECORD_SAMPLE || header->size > sizeof(row))
		return;
	memcpy(&row, header, header->size);
	row.kind = ROW_SWITCH;
	if (row.size == sets[index].size + 1u)
		log_values(&sets[index], &row);
}

void counters_drain(void)
{
	for (int n = 0; n < set_count; n++)
		if (sets[n].ring.page)
			ring_drain(&sets[n].ring, handle_sample, n);
}

static void close_cpu(int cpu)
{
	for (struct set *set = sets; set < sets + set_count; set++)
		if (cpu == EVERY_CPU || set->cpu == cpu) {
			while (set->size)
				close(set->files[--set->size]);
			ring_close(&set->ring);
		}
}

void counters_cpus_changed(void)
{
	counters_drain();
	for (int cpu = 0; event_count && cpu < get_cpu_count(); cpu++) {
		struct set *set = sets;

		while (set < sets + set_count && !(set->size && set->cpu == cpu))
			set++;
		if (set < sets + set_count && event_is_alive(get_leader_fd(set)))
			continue;
		close_cpu(cpu);
		if (cpu_is_online(cpu))
			open_cpu(cpu);
	}
}

void counters_close(void)
{
	close_cpu(EVERY_CPU);
}
