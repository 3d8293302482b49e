/* SPDX-License-Identifier: MIT */
/* Recording through an ftrace instance of our own, read as binary pages. */
#include "client.h"

#include <sched.h>
#include <sys/mount.h>

#define TRACING "/sys/kernel/tracing"
#define INSTANCE TRACING "/instances/powermemo"
#define MISSED_EVENTS (1u << 31)
#define LENGTH_MASK ((1u << 30) - 1)
#define NAME_CACHE_SIZE 256
#define WHILE_IDLE "common_pid == 0"

enum { MAX_INLINE_TYPE_LEN = 28, PADDING, TIME_EXTEND, TIME_STAMP };

struct entry {
	uint32_t type_len : 5, delta_ns : 27;
	uint32_t array[];
};

struct field {
	int offset, size;
};

/* Ids and offsets differ between kernels, and are read from the format files. */
static struct event {
	const char *path, *names[5], *filter;
	int id;
	struct field fields[5];
} events[] = {
	{ .path = "task/task_newtask", .names = { "pid", "common_pid", "clone_flags" } },
	{ .path = "sched/sched_process_exit", .names = { "pid" } },
	{ .path = "power/suspend_resume", .names = { "start" },
	  .filter = "action == machine_suspend || (action == syscore_suspend && start == 1) || "
		    "(action == syscore_resume && start == 0)" },
	{ .path = "sched/sched_switch", .names = { "prev_pid", "next_pid", "prev_comm", "next_comm" } },
	{ .path = "power/cpu_idle", .names = { "cpu_id", "state" } },
	{ .path = "power/cpu_frequency", .names = { "cpu_id", "state" } },
	{ .path = "irq/irq_handler_entry", .names = { "name", "irq" }, .filter = WHILE_IDLE },
	{ .path = "timer/hrtimer_expire_entry", .names = { "function" }, .filter = WHILE_IDLE },
	{ .path = "timer/timer_expire_entry", .names = { "function" }, .filter = WHILE_IDLE },
	{ .path = "power/wakeup_source_activate", .names = { "name" } },
};
/* The last six are in the order of enum pmemo_power. */
enum { NEW_TASK, EXIT, SUSPEND, SWITCH, IDLE, FREQUENCY, INTERRUPT, FINE_TIMER, TIMER, SOURCE };

static struct field commit, data;
static int cpus, files[MAX_CPUS], early_wakes;
static uint64_t latest_ns[MAX_CPUS];
static char *page;
static bool is_power_only;
/* The names logged in this drain of this CPU. Not every kernel's rename event says whose name it is. */
static struct name {
	uint32_t tid;
	char text[16];
} names[NAME_CACHE_SIZE];

static bool find_field(const char *format, const char *name, struct field *field)
{
	const char *cursor = strstr(format, format_string(" %s;", name));

	cursor = cursor ? cursor : strstr(format, format_string(" %s[", name));
	cursor = cursor ? strstr(cursor, "offset:") : NULL;
	return cursor && sscanf(cursor, "offset:%d; size:%d;", &field->offset, &field->size) == 2;
}

static uint64_t read_field(const char *record, struct field field)
{
	uint64_t wide;
	uint32_t narrow;

	if (field.size == 1)
		return (uint8_t)record[field.offset];
	if (field.size == 4)
		return memcpy(&narrow, record + field.offset, 4), narrow;
	return memcpy(&wide, record + field.offset, 8), wide;
}

static bool enable_event(struct event *event)
{
	char format[8192];
	const char *id;

	read_file(format_string(INSTANCE "/events/%s/format", event->path), format, sizeof(format));
	id = strstr(format, "ID:");
	if (!id)
		return false;
	event->id = atoi(id + 3);
	for (size_t n = 0; event->names[n]; n++)
		if (!find_field(format, event->names[n], &event->fields[n]))
			return false;
	if (event->filter && write_file(format_string(INSTANCE "/events/%s/filter", event->path), event->filter))
		return false;
	return !write_file(format_string(INSTANCE "/events/%s/enable", event->path), "1");
}

static void close_all(void)
{
	for (int cpu = 0; cpu < cpus; cpu++)
		close(files[cpu]);
	rmdir(INSTANCE);
}

static const char *configure_instance(void)
{
	char format[1024];

	read_file(TRACING "/events/header_page", format, sizeof(format));
	if (!find_field(format, "commit", &commit) || !find_field(format, "data", &data))
		return "the kernel lacks CONFIG_EVENT_TRACING";
	page = xrealloc(page, data.offset + data.size);
	if (write_file(INSTANCE "/trace_clock", "boot") || write_file(INSTANCE "/options/overwrite", "1") ||
	    write_file(INSTANCE "/buffer_size_kb", format_string("%u", options.buffer_bytes / 1024)))
		return format_string("its buffers could not be set up (%s)", strerror(errno));
	write_file(INSTANCE "/buffer_percent", "50");
	for (size_t n = is_power_only ? IDLE : 0; n < (options.wakeups ? COUNT(events) : IDLE); n++)
		if (!enable_event(&events[n]) && n != SUSPEND && n < IDLE)
			return format_string("the kernel has no usable %s event", events[n].path);
	for (; cpus < get_cpu_count(); cpus++) {
		files[cpus] = open(format_string(INSTANCE "/per_cpu/cpu%d/trace_pipe_raw", cpus),
				   O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		latest_ns[cpus] = now_ns();
		if (files[cpus] < 0)
			return format_string("the buffer of CPU %d could not be opened (%s)", cpus, strerror(errno));
	}
	return NULL;
}

static const char *start(void)
{
	const char *error_message;

	if (geteuid())
		return "it needs root";
	if (access(TRACING "/instances", F_OK)) {
		if (mount("tracefs", TRACING, "tracefs", 0, NULL))
			return "the kernel lacks CONFIG_FTRACE and CONFIG_EVENT_TRACING";
		undo_register("unmount", TRACING);
	}
	rmdir(INSTANCE);
	if (mkdir(INSTANCE, 0700))
		return format_string("no trace instance could be made (%s)", strerror(errno));
	undo_register("remove", INSTANCE);
	error_message = configure_instance();
	if (error_message)
		close_all();
	else
		force_context_switches();
	return error_message;
}

static const char *start_power_only(void)
{
	is_power_only = true;
	return start();
}

/* Before Linux 6.1 a buffer is readable from its first record on, and waiting on it would spin. */
static int get_pollfds(struct pollfd *pollfds)
{
	for (int cpu = 0; cpu < cpus; cpu++)
		pollfds[cpu] = (struct pollfd){ .fd = early_wakes < 3 ? files[cpu] : -1, .events = POLLIN };
	return cpus;
}

static void log_name_once(int cpu, uint64_t time_ns, uint32_t tid, const char *name)
{
	struct name *cached = &names[tid % NAME_CACHE_SIZE];

	if (!tid || (cached->tid == tid && !strncmp(cached->text, name, sizeof(cached->text))))
		return;
	cached->tid = tid;
	memcpy(cached->text, name, sizeof(cached->text));
	log_record(cpu, time_ns, PMEMO_NAME, tid, 0);
	log_text(cpu, name, sizeof(cached->text));
}

static void handle_record(int cpu, uint64_t time_ns, const char *record)
{
	const struct field *fields;
	uint16_t id;
	size_t event_index;

	memcpy(&id, record, sizeof(id));
	for (event_index = 0; event_index < COUNT(events) && events[event_index].id != id; event_index++)
		;
	if (event_index == COUNT(events))
		return;
	fields = events[event_index].fields;
	latest_ns[cpu] = time_ns;
	switch (event_index) {
	case SWITCH:
		log_name_once(cpu, time_ns, read_field(record, fields[0]), record + fields[2].offset);
		log_name_once(cpu, time_ns, read_field(record, fields[1]), record + fields[3].offset);
		log_record(cpu, time_ns, PMEMO_SWITCH, read_field(record, fields[0]), read_field(record, fields[1]));
		break;
	case NEW_TASK:
		log_record(cpu, time_ns, read_field(record, fields[2]) & CLONE_THREAD ? PMEMO_THREAD : PMEMO_FORK,
			   read_field(record, fields[0]), read_field(record, fields[1]));
		break;
	case EXIT:
		log_record(cpu, time_ns, PMEMO_EXIT, read_field(record, fields[0]), 0);
		break;
	case SUSPEND:
		log_record(cpu, time_ns, read_field(record, fields[0]) ? PMEMO_SUSPEND : PMEMO_RESUME, 0, 0);
		break;
	case IDLE:
	case FREQUENCY:
		power_record(cpu, time_ns, event_index - IDLE, read_field(record, fields[0]), read_field(record, fields[1]));
		break;
	case INTERRUPT:
	case SOURCE:	/* the field has the string's offset in its low half */
		power_record_named(cpu, time_ns, event_index - IDLE, event_index == SOURCE ? 0 : read_field(record, fields[1]),
			    record + (read_field(record, fields[0]) & 0xffff));
		break;
	default:
		power_record_timer(cpu, time_ns, event_index - IDLE, read_field(record, fields[0]));
	}
}

static uint32_t count_overwritten(int cpu)
{
	static uint32_t totals[MAX_CPUS];
	uint32_t before = totals[cpu];
	char stats[512];

	read_file(format_string(INSTANCE "/per_cpu/cpu%d/stats", cpu), stats, sizeof(stats));
	sscanf(stats, "entries: %*u overrun: %" SCNu32, &totals[cpu]);
	return totals[cpu] - before;
}

/* Returns whether records were lost before this page. */
static bool parse_page(int cpu)
{
	uint64_t time_ns = read_field(page, (struct field){ 0, 8 }), flags = read_field(page, commit);
	const char *cursor = page + data.offset, *end = cursor + (flags & LENGTH_MASK);

	if (end > cursor + data.size)
		return false;
	if (flags & MISSED_EVENTS && is_power_only) {
		log_record(cpu, time_ns, PMEMO_POWER_LOST, 0, (time_ns - latest_ns[cpu]) / MS + 1);
	} else if (flags & MISSED_EVENTS) {
		log_record(cpu, latest_ns[cpu], PMEMO_LOST, 0, 1);
		log_record(cpu, time_ns, PMEMO_REGAINED, 0, count_overwritten(cpu));
	}
	while (cursor < end) {
		const struct entry *entry = (const void *)cursor;

		if (entry->type_len == PADDING && !entry->delta_ns)
			break;
		if (entry->type_len == TIME_STAMP)
			time_ns = (uint64_t)entry->array[0] << 27 | entry->delta_ns;
		else if (entry->type_len == TIME_EXTEND)
			time_ns += (uint64_t)entry->array[0] << 27 | entry->delta_ns;
		else
			time_ns += entry->delta_ns;
		if (entry->type_len <= MAX_INLINE_TYPE_LEN)
			handle_record(cpu, time_ns, (const char *)(entry->array + !entry->type_len));
		if (entry->type_len >= TIME_EXTEND)
			cursor += 8;
		else if (entry->type_len && entry->type_len != PADDING)
			cursor += 4 + 4 * entry->type_len;
		else
			cursor += 4 + entry->array[0];
	}
	return flags & MISSED_EVENTS;
}

static bool drain(void)
{
	size_t page_bytes = data.offset + data.size, max_pages = options.buffer_bytes / data.size + 4;
	bool lost = false;

	for (int cpu = 0; cpu < cpus; cpu++) {
		struct pollfd ready = { .fd = files[cpu], .events = POLLIN };
		bool woke = early_wakes < 3 && poll(&ready, 1, 0) > 0;
		size_t pages = 0;

		memset(names, 0, sizeof(names));
		for (; pages < max_pages && read(files[cpu], page, page_bytes) > 0; pages++)
			lost |= parse_page(cpu);
		early_wakes += woke && pages < max_pages / 8;
	}
	return lost;
}

static void stop(void)
{
	write_file(INSTANCE "/tracing_on", "0");
}

const struct recorder tracefs_recorder = { "tracefs", start, get_pollfds, drain, stop, close_all, NULL };
const struct recorder power_recorder = { "power", start_power_only, get_pollfds, drain, stop, close_all, NULL };
