/* SPDX-License-Identifier: MIT */
/* Logic common to all recorders: selection, the scan of existing tasks, suspend and CPU hotplug. */
#include "client.h"

#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#define FIRST_PID_NAMESPACE 0xeffffffc
#define RESCAN_DELAY_NS SECOND
#define UNPOLLABLE_DRAIN_PERIOD_NS (90 * SECOND)

static const struct recorder *const recorders[] = { &module_recorder, &perf_recorder, &tracefs_recorder };
static const struct recorder *primary, *auxiliary;
static int resume_fd = -1, hotplug_fd = -1;
static uint64_t slept_ns, rescan_at_ns = NEVER;

void log_existing_thread(int tid, void *pid)
{
	uint64_t time_ns = now_ns();
	char name[17];

	if (read_file(format_string("/proc/%d/task/%d/comm", *(int *)pid, tid), name, sizeof(name)) < 0)
		return;
	log_record(NO_CPU, time_ns, PMEMO_FOUND, tid, *(int *)pid);
	log_text(NO_CPU, name, 15);
}

static void log_existing_process(int pid, void *data)
{
	for_each_numeric_entry(format_string("/proc/%d/task", pid), log_existing_thread, &pid);
}

/* A timer that never expires is cancelled when the board resumes, so waiting on it costs nothing. */
static void arm_resume_timer(void)
{
	const struct itimerspec never = { .it_value.tv_sec = sizeof(time_t) > 4 ? (time_t)8e9 : INT32_MAX };

	if (resume_fd < 0)
		resume_fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
	timerfd_settime(resume_fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL);
}

static void open_hotplug_socket(void)
{
	const struct sockaddr_nl kernel_events = { .nl_family = AF_NETLINK, .nl_groups = 1 };

	hotplug_fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT);
	(void)!bind(hotplug_fd, (const void *)&kernel_events, sizeof(kernel_events));
}

static bool read_hotplug_events(void)
{
	bool cpus_changed = false;
	char event[256] = "";
	ssize_t size;

	while ((size = recv(hotplug_fd, event, sizeof(event) - 1, 0)) > 0 || (size < 0 && errno == ENOBUFS))
		cpus_changed |= size < 0 || strstr(event, "line@/devices/system/cpu/");
	return cpus_changed;
}

/* Prints one line for the host, and returns whether it records now. */
static bool try_recorder(const struct recorder *recorder)
{
	struct stat pid_namespace;
	/* Outside a container's PID namespace every task would look like the idle one. */
	bool in_container = !stat("/proc/self/ns/pid", &pid_namespace) && pid_namespace.st_ino != FIRST_PID_NAMESPACE;
	const char *error_message = in_container ? "it cannot see beyond this container: use the host's PID namespace" :
					  recorder->start();

	printf("%s: %s\n", recorder->name, error_message ? error_message : "ok");
	return !error_message;
}

void recording_check(void)
{
	for (size_t n = 0; n < COUNT(recorders); n++)
		if (try_recorder(recorders[n]))
			recorders[n]->close();
	undo_all();
}

static bool is_tracing(void)
{
	return auxiliary || primary == &tracefs_recorder;
}

static void close_recorders(void)
{
	packets_close();
	stacks_close();
	counters_close();
	if (primary)
		primary->close();
	if (auxiliary)
		auxiliary->close();
}

/* Starts the requested recorder, or the first that works. Returns an error message, or NULL. */
const char *recording_start(void)
{
	uint64_t time_ns;
	const char *description, *error_message, *packets = "";

	for (size_t n = 0; n < COUNT(recorders) && !primary; n++)
		if ((!options.recorder || !strcmp(options.recorder, recorders[n]->name)) && try_recorder(recorders[n]))
			primary = recorders[n];
	if (!primary && options.recorder && strcmp(options.recorder, "none"))
		return "That recorder cannot be used. Fix that, or choose another.";
	if (primary != &module_recorder)
		marks_open();
	if (primary == &module_recorder && module_records_packets())
		packets = " module";
	else if (options.radio && options.packets && packets_open())
		packets = " device";
	if (primary && primary != &tracefs_recorder && options.wakeups && !power_recorder.start())
		auxiliary = &power_recorder;
	arm_resume_timer();
	if ((error_message = intervals_start()) || (error_message = stacks_start())) {
		close_recorders();
		return error_message;
	}
	if ((primary && primary->cpus_changed) || counters_are_requested())
		open_hotplug_socket();
	for (int cpu = 0; primary && cpu < get_cpu_count(); cpu++)
		if (!cpu_is_online(cpu))
			log_record(cpu, now_ns(), PMEMO_SWITCH, 0, 0);
	for_each_numeric_entry("/proc", log_existing_process, NULL);
	time_ns = read_clocks(&slept_ns);
	description = format_string("%s %d%s", primary ? primary->name : "none", get_cpu_count(), packets);
	log_chunk(CHUNK_START, NO_CPU, time_ns, description, strlen(description));
	if (is_tracing() && options.wakeups)
		power_start();
	if (options.radio)
		link_open();
	recording_drain();
	return NULL;
}

int recording_get_pollfds(struct pollfd *pollfds)
{
	int count = 4 + (primary ? primary->get_pollfds(pollfds + 4) : 0);

	pollfds[0] = (struct pollfd){ .fd = resume_fd, .events = POLLIN };
	pollfds[1] = (struct pollfd){ .fd = hotplug_fd, .events = POLLIN };
	pollfds[2] = (struct pollfd){ .fd = marks_get_fd(), .events = POLLIN };
	pollfds[3] = (struct pollfd){ .fd = intervals_get_fd(), .events = POLLIN };
	count += stacks_get_pollfds(pollfds + count);
	count += counters_get_pollfds(pollfds + count);
	return count + (auxiliary ? auxiliary->get_pollfds(pollfds + count) : 0);
}

/* 0 for no regular drains. A recorder whose buffers cannot be polled always gets a period. */
uint64_t recording_period_ns(void)
{
	static struct pollfd pollfds[MAX_CPUS];
	bool is_unpollable = is_tracing() && tracefs_recorder.get_pollfds(pollfds) && pollfds[0].fd < 0;

	return !options.flush_ns && is_unpollable ? UNPOLLABLE_DRAIN_PERIOD_NS : options.flush_ns;
}

/* Ends with a SYNC chunk: every record from before its time is in the log. */
static void drain_sources(bool is_final)
{
	uint64_t suspended_ns, ignored, time_ns;
	bool slept;

	if (read(resume_fd, &ignored, sizeof(ignored)) > 0 || errno != EAGAIN)
		arm_resume_timer();
	intervals_drain(is_final);
	time_ns = read_clocks(&suspended_ns);
	slept = suspended_ns > slept_ns + MIN_SLEEP_NS;
	if (slept) {
		uint64_t duration_ns = suspended_ns - slept_ns;

		log_record(NO_CPU, time_ns, PMEMO_SLEPT, duration_ns / SECOND, duration_ns % SECOND);
		slept_ns = suspended_ns;
		if (is_tracing() && options.wakeups)
			power_record_resume(time_ns - 1);
	}
	if (read_hotplug_events() || slept) {
		if (primary && primary->cpus_changed)
			primary->cpus_changed();
		counters_cpus_changed();
	}
	if (primary && is_final)
		primary->stop();
	if (auxiliary && is_final)
		auxiliary->stop();
	if (auxiliary)
		auxiliary->drain();
	/* Some tasks' fork records may be among the lost records. */
	if (primary && primary->drain() && rescan_at_ns == NEVER)
		rescan_at_ns = time_ns + RESCAN_DELAY_NS;
	if (time_ns >= rescan_at_ns || (is_final && rescan_at_ns != NEVER)) {
		for_each_numeric_entry("/proc", log_existing_process, NULL);
		rescan_at_ns = NEVER;
		if (!is_final)
			force_context_switches();	/* an idle CPU writes no record, so its loss would never end */
	}
	stacks_drain();
	marks_drain(!primary);
	packets_fetch();
	sensors_flush();
	if (is_final)
		power_name_timers();
	log_chunk(is_final ? CHUNK_END : CHUNK_SYNC, NO_CPU, time_ns, NULL, 0);
	log_flush();
}

void recording_drain(void)
{
	drain_sources(false);
}

/* With no recorder a marker's writer is named from /proc, which shows the script only until it is reaped. */
void recording_before_reaping(void)
{
	if (!primary && !log_is_full())
		marks_drain(true);
}

void recording_stop(void)
{
	sensors_end();
	marks_end();
	link_close();
	drain_sources(true);
	close_recorders();
}
