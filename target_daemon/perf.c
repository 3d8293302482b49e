/* SPDX-License-Identifier: MIT */
/* Recording through perf_event_open: one dummy event a CPU, for its side-band records. */
#include "client.h"

#define REAPED UINT32_MAX
#define KTHREADD 2
/* With less free space than the longest record needs, some may have been dropped. */
#define NEARLY_FULL_BYTES 128

struct buffer {
	struct ring ring;
	uint64_t latest_ns;
	uint32_t running;
	bool losing;
};

/* Every record ends with one. */
struct sample_id {
	uint32_t pid, tid;
	uint64_t time_ns;
};

static struct buffer buffers[MAX_CPUS];
static int cpus;
/* Perf has no id for a task that has been reaped, though it may be preempted and run once more. */
static uint32_t preempted_dying;

static bool open_buffer(int cpu)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.sample_id_all = 1,
		.context_switch = 1,
		.task = 1,
		.comm = 1,
		.comm_exec = 1,
	};

	return ring_open(&buffers[cpu].ring, &attr, -1, cpu);
}

static void close_all(void)
{
	for (int cpu = 0; cpu < cpus; cpu++)
		ring_close(&buffers[cpu].ring);
}

static const char *start(void)
{
	cpus = get_cpu_count();
	for (int cpu = 0; cpu < cpus; cpu++) {
		buffers[cpu].latest_ns = now_ns();
		if (cpu_is_online(cpu) && !open_buffer(cpu)) {
			const char *error_message = event_describe_error(errno);

			close_all();
			return error_message;
		}
	}
	force_context_switches();
	return NULL;
}

static int get_pollfds(struct pollfd *pollfds)
{
	for (int cpu = 0; cpu < cpus; cpu++)
		pollfds[cpu] = ring_get_pollfd(&buffers[cpu].ring);
	return cpus;
}

static void begin_loss(int cpu, bool overflow)
{
	if (!buffers[cpu].losing)
		log_record(cpu, buffers[cpu].latest_ns, PMEMO_LOST, 0, overflow);
	buffers[cpu].losing = true;
}

static void end_loss(int cpu, uint64_t time_ns, uint32_t count)
{
	if (buffers[cpu].losing)
		log_record(cpu, time_ns, PMEMO_REGAINED, 0, count);
	buffers[cpu].losing = false;
}

static void handle_switch(int cpu, const struct perf_event_header *header, const struct sample_id *id,
			uint32_t next)
{
	struct buffer *buffer = &buffers[cpu];
	uint32_t prev = id->tid == REAPED ? buffer->running : id->tid;

	if (id->tid == REAPED && header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)
		preempted_dying = preempted_dying ? REAPED : prev;
	if (next == REAPED && preempted_dying) {
		next = preempted_dying;
		preempted_dying = 0;
	}
	end_loss(cpu, id->time_ns, 0);
	log_record(cpu, id->time_ns, PMEMO_SWITCH, prev == REAPED ? 0 : prev, next == REAPED ? 0 : next);
	buffer->running = next;
	if (next == REAPED)
		begin_loss(cpu, false);
}

static void handle_record(int cpu, const struct perf_event_header *header)
{
	const struct sample_id *id = (const void *)((const char *)header + header->size - sizeof(*id));
	const uint32_t *ids = (const void *)(header + 1);

	if (header->type == PERF_RECORD_LOST) {
		uint64_t count = ((const uint64_t *)(header + 1))[1];

		begin_loss(cpu, true);
		end_loss(cpu, id->time_ns, count < UINT32_MAX ? count : UINT32_MAX);
		buffers[cpu].running = REAPED;
	}
	buffers[cpu].latest_ns = id->time_ns;
	switch (header->type) {
	case PERF_RECORD_SWITCH_CPU_WIDE:	/* pid, tid of the other task; each switch has two records */
		if (header->misc & PERF_RECORD_MISC_SWITCH_OUT)
			handle_switch(cpu, header, id, ids[1]);
		break;
	case PERF_RECORD_FORK:			/* pid, parent's pid, tid, parent's tid */
		log_record(cpu, id->time_ns, ids[0] == ids[2] ? PMEMO_FORK : PMEMO_THREAD, ids[2], ids[3]);
		/* Newer kernels name their own threads without a record. */
		if (ids[1] == KTHREADD)
			log_existing_thread(ids[2], (void *)&ids[0]);
		break;
	case PERF_RECORD_EXIT:
		log_record(cpu, id->time_ns, PMEMO_EXIT, ids[2], ids[0]);
		break;
	case PERF_RECORD_COMM:			/* pid, tid, name */
		log_record(cpu, id->time_ns, header->misc & PERF_RECORD_MISC_COMM_EXEC ? PMEMO_EXEC : PMEMO_NAME,
			   ids[1], ids[0]);
		log_text(cpu, (const char *)(ids + 2), 16);
		break;
	}
}

static bool drain_buffer(int cpu)
{
	bool full = ring_drain(&buffers[cpu].ring, handle_record, cpu) < NEARLY_FULL_BYTES;

	/* The kernel reports a loss only with the next record that fits, which may never come. */
	if (full)
		begin_loss(cpu, true);
	return full;
}

static bool drain(void)
{
	bool lost = false;

	for (int cpu = 0; cpu < cpus; cpu++)
		if (buffers[cpu].ring.page)
			lost |= drain_buffer(cpu);
	return lost;
}

static void cpus_changed(void)
{
	bool reopened = false;

	for (int cpu = 0; cpu < cpus; cpu++) {
		struct buffer *buffer = &buffers[cpu];
		bool online = cpu_is_online(cpu);

		if (buffer->ring.page ? event_is_alive(buffer->ring.file) : !online)
			continue;
		if (buffer->ring.page)
			drain_buffer(cpu);
		ring_close(&buffer->ring);
		begin_loss(cpu, false);
		buffer->running = REAPED;
		if (online) {
			reopened |= open_buffer(cpu);
		} else {
			end_loss(cpu, buffer->latest_ns = now_ns(), 0);
			log_record(cpu, buffer->latest_ns, PMEMO_SWITCH, 0, 0);
		}
	}
	if (reopened)
		force_context_switches();
}

static void stop(void)
{
	for (int cpu = 0; cpu < cpus; cpu++)
		if (buffers[cpu].ring.page)
			event_control(buffers[cpu].ring.file, PERF_EVENT_IOC_DISABLE, 0);
}

const struct recorder perf_recorder = { "perf", start, get_pollfds, drain, stop, close_all, cpus_changed };
