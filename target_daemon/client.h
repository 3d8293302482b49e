/* SPDX-License-Identifier: MIT */
/* pmemo_client records and controls. The host interprets; docs/target-protocol.md describes the log. */
#ifndef CLIENT_H
#define CLIENT_H

#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../kernel_module/powermemo.h"

#define MS 1000000ull
#define SECOND 1000000000ull
#define NEVER UINT64_MAX
/* Reading two clocks takes time, so a smaller change in their difference is not a suspend. */
#define MIN_SLEEP_NS (2 * MS)
#define MAX_CPUS 1024
#define MAX_SETS 2048
#define MAX_SET_SIZE 16
#define MAX_EVENT_FILES 32768
#define NO_CPU 0xffff
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* The daemon's working directory is the run's private directory. */
struct options {
	const char *directory;
	const char *recorder;		/* NULL for the best that works */
	const char *module;		/* a .ko to load, or NULL */
	uint64_t flush_ns;		/* 0 drains only when a buffer is half full */
	uint64_t link_timeout_ns;
	uint64_t sensor_ns;
	uint64_t pattern_ns;
	const char *sync_gpio;		/* CHIP:LINE, or NULL */
	uint64_t stacks_ns;		/* 0 samples no call stacks */
	uint64_t interval_ns;
	const char *interval_counts;	/* instead of a time: one length or a list, in `interval_event` */
	uint32_t interval_event;
	const char *interval_gpio;
	uint64_t log_bytes;
	uint32_t buffer_bytes;
	uint32_t radio;			/* the Wi-Fi interface's index, or 0 */
	uint64_t link_ns;		/* 0 queries its link only at the start and the end */
	bool packets;
	bool wakeups;
	bool count_kernel;
	bool salvage;
};
extern struct options options;

/* system.c */
uint64_t clock_ns(clockid_t clock);
uint64_t now_ns(void);
uint64_t read_clocks(uint64_t *suspended_ns);
void sleep_ms(unsigned int milliseconds);
const char *format_string(const char *format, ...) __attribute__((format(printf, 1, 2)));
ssize_t read_file(const char *path, char *output, size_t size);
int write_file(const char *path, const char *value);
bool write_all(int file, const void *data, size_t size);
void *xrealloc(void *memory, size_t size);
void die(const char *message) __attribute__((noreturn));
int get_cpu_count(void);
bool cpu_is_online(int cpu);
void force_context_switches(void);
void for_each_numeric_entry(const char *directory, void (*visit)(int index, void *data), void *data);

/* log.c */
enum chunk_kind {
	CHUNK_START = 1, CHUNK_SLOTS, CHUNK_SYNC, CHUNK_OUTPUT, CHUNK_EXIT, CHUNK_NOTE, CHUNK_END, CHUNK_READINGS,
	CHUNK_LINK, CHUNK_PIN, CHUNK_STACKS, CHUNK_MAP, CHUNK_COUNTER, CHUNK_SET, CHUNK_COUNTS, CHUNK_INTERVALS,
	CHUNK_GAUGE, CHUNK_GAUGED
};
void log_open(void);
void log_chunk(enum chunk_kind kind, int cpu, uint64_t time_ns, const void *data, size_t size);
void log_row(enum chunk_kind kind, int cpu, const void *data, size_t size);
void log_slots(int cpu, const struct pmemo_slot *slots, size_t count);
void log_record(int cpu, uint64_t time_ns, enum pmemo_kind kind, uint32_t tid, uint32_t arg);
void log_text(int cpu, const char *name, size_t max_size);
void log_words(int cpu, const uint32_t words[3]);
void log_note(const char *note);
void log_flush(void);
bool log_is_full(void);
uint64_t log_get_end_offset(void);
size_t log_read(uint64_t offset, char *output, size_t max_size);
void log_release(uint64_t offset);

/* events.c */
struct ring {
	int file;
	struct perf_event_mmap_page *page;	/* NULL while it is closed */
};
int event_open(struct perf_event_attr *attr, int tid, int cpu, int group);
int event_control(int file, unsigned long request, long value);
const char *event_describe_error(int error);
bool event_is_alive(int file);
size_t events_raise_file_limit(void);
void events_restore_limit(void);
bool ring_open(struct ring *ring, struct perf_event_attr *attr, int tid, int cpu);
struct pollfd ring_get_pollfd(const struct ring *ring);
size_t ring_drain(struct ring *ring, void (*handle_record)(int index, const struct perf_event_header *), int index);
void ring_close(struct ring *ring);

/* stacks.c */
const char *stacks_start(void);
int stacks_get_pollfds(struct pollfd *output);
void stacks_drain(void);
void stacks_close(void);

/* counters.c */
void counters_add(const char *option);
bool counters_are_requested(void);
const char *counters_start(void);
bool counters_have_event(int event);
int counters_get_pollfds(struct pollfd *output);
void counters_read(void);
double counters_get_total(int event);
void counters_pause(bool pause);
void counters_drain(void);
void counters_cpus_changed(void);
void counters_close(void);

/* intervals.c */
void intervals_add_gauge(const char *option);
const char *intervals_start(void);
void intervals_restart(void);
uint64_t intervals_due_ns(void);
void intervals_poll(void);
int intervals_get_fd(void);
void intervals_drain(bool last);

/* module.c, perf.c, tracefs.c */
struct recorder {
	const char *name;
	/* Returns an error message, or NULL on success. */
	const char *(*start)(void);
	/* Fills in the descriptors that become readable when a buffer is half full; returns their count. */
	int (*get_pollfds)(struct pollfd *output);
	/* Logs what the buffers hold, and returns whether records were lost. */
	bool (*drain)(void);
	/* Ends the recording. One more drain follows, and then `close`. */
	void (*stop)(void);
	void (*close)(void);
	/* Called after a suspend, and on CPU hotplug. May be NULL. */
	void (*cpus_changed)(void);
};
extern const struct recorder module_recorder, perf_recorder, tracefs_recorder;
/* Runs in addition to another recorder, and logs only the records of power.c. */
extern const struct recorder power_recorder;
bool module_records_packets(void);

/* power.c */
void power_start(void);
void power_record(int from_cpu, uint64_t time_ns, enum pmemo_power kind, uint32_t cpu, uint32_t value);
void power_record_named(int cpu, uint64_t time_ns, enum pmemo_power kind, uint32_t id, const char *name);
void power_record_timer(int cpu, uint64_t time_ns, enum pmemo_power kind, uint64_t function);
void power_record_resume(uint64_t time_ns);
void power_name_timers(void);

/* link.c */
#define LINK_OF_STATION 0x1000
void link_open(void);
uint64_t link_due_ns(void);
void link_read(void);
void link_close(void);

/* packets.c, owners.c */
bool packets_open(void);
int packets_get_fd(void);
uint64_t packets_due_ns(void);
void packets_fetch(void);
void packets_close(void);
void owners_request_lookup(uint32_t protocol, uint32_t ports, uint64_t time_ns);
void owners_resolve_requests(void);

/* recording.c */
const char *recording_start(void);
int recording_get_pollfds(struct pollfd *output);
uint64_t recording_period_ns(void);
void recording_drain(void);
void recording_before_reaping(void);
void recording_stop(void);
void recording_check(void);
void log_existing_thread(int tid, void *pid);

/* marks.c */
void marks_open(void);
int marks_open_fifo(const char *path);
int marks_get_fd(void);
void marks_drain(bool with_names);
void marks_end(void);
void marks_remove(void);
int run_mark_command(int count, char **words);

/* pattern.c */
const char *pin_open(const char *line, int *pin);
bool pin_set(int pin, bool high);
const char *pattern_open(const char *line);
void pattern_play(void);

/* sensors.c */
int64_t read_sensor_value(int file);
void sensors_add(const char *option);
uint64_t sensors_due_ns(void);
void sensors_read(void);
void sensors_flush(void);
void sensors_end(void);

/* workload.c */
void workload_set_user(const char *ids);
void workload_start(void);
int workload_get_output_fd(void);
void workload_read_output(void);
void workload_reap(void);
void workload_kill(void);
int workload_get_exit_status(void);

/* undo.c */
void undo_register(const char *action, const char *value);
const char *change_setting(const char *assignment);
void undo_all(void);

/* server.c */
#define SOCKET_NAME "socket"
void server_open(uid_t user);
int server_get_pollfds(struct pollfd *output);
void server_serve(const struct pollfd *watched);
uint64_t server_get_last_contact_ns(void);
int attach_to_daemon(void);

/* daemon.c */
void daemon_run(uid_t user, char **settings) __attribute__((noreturn));
void daemon_schedule_workload(uint64_t delay_ns, uint64_t limit_ns, uint64_t absence_ns, uint64_t pattern_ns);
void daemon_schedule_pattern(uint64_t delay_ns);
void daemon_drain_buffers(void);
void daemon_end_workload(void);
void daemon_stop(void);
void daemon_quit(void) __attribute__((noreturn));

#endif
