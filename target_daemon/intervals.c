/* SPDX-License-Identifier: MIT */
/*
 * When the counters are read: at fixed times, or when one of them has counted enough. The latter is
 * predicted from its rate, since many boards have no working overflow interrupt.
 */
#include "client.h"

#include "markers/pmemo.h"

#define MAX_GAUGES 64
#define GAUGE_PERIOD_NS (95 * MS)
#define MIN_WAIT_NS (MS / 10)
#define MAX_WAIT_NS (5 * MS)
/* An interval ends once it is within this fraction of its target count. */
#define COUNT_TOLERANCE 0.005

static int gauges[MAX_GAUGES], gauge_count, pin = -1, command_fd = -1;
static bool level, paused, running;
static uint64_t interval_start_ns, due_ns = NEVER, last_gauge_ns, last_poll_ns;
static char *remaining_lengths;
static double length, target_count, last_count, rate_per_ns;

/* The path, a tab and the name of a temperature, frequency or voltage. */
void intervals_add_gauge(const char *option)
{
	if (gauge_count == MAX_GAUGES)
		die(format_string("gauge=%s exceeds the limit of %d gauges", option, MAX_GAUGES));
	gauges[gauge_count++] = open(format_string("%.*s", (int)strcspn(option, "\t"), option), O_RDONLY | O_CLOEXEC);
	log_chunk(CHUNK_GAUGE, NO_CPU, 0, option, strlen(option));
}

static void read_gauges(uint64_t time_ns)
{
	int64_t row[1 + MAX_GAUGES] = { time_ns };

	if (!gauge_count || time_ns < last_gauge_ns + GAUGE_PERIOD_NS)
		return;
	for (int n = 0; n < gauge_count; n++)
		row[1 + n] = read_sensor_value(gauges[n]);
	log_row(CHUNK_GAUGED, NO_CPU, row, (1 + gauge_count) * sizeof(*row));
	last_gauge_ns = time_ns;
}

/* Ends the interval, if there is one, and begins the next. */
static void advance_interval(void)
{
	uint64_t interval[2] = { interval_start_ns, now_ns() };

	pin_set(pin, level = !level);
	if (running && !paused)
		log_row(CHUNK_INTERVALS, NO_CPU, interval, sizeof(interval));
	interval_start_ns = interval[1];
}

/* One length repeats. After a list of them, the rest of the run is one interval. */
static void load_next_length(void)
{
	if (*remaining_lengths)
		length = strtoull(remaining_lengths + (*remaining_lengths == ','), &remaining_lengths, 10);
	else if (strchr(options.interval_counts, ','))
		length = 1e300;
	target_count += length;
}

static void track_count(uint64_t time_ns)
{
	double total = counters_get_total(options.interval_event), wait_ns;
	double latest_rate_per_ns = (total - last_count) / (time_ns - last_poll_ns + 1);

	rate_per_ns = latest_rate_per_ns > 0.8 * rate_per_ns ? latest_rate_per_ns : 0.8 * rate_per_ns;
	last_count = total;
	last_poll_ns = time_ns;
	if (total >= target_count - COUNT_TOLERANCE * length)
		advance_interval();
	while (total >= target_count - COUNT_TOLERANCE * length && *remaining_lengths)
		load_next_length();
	if (total >= target_count - COUNT_TOLERANCE * length) {
		target_count += length * (uint64_t)((total > target_count ? total - target_count : 0) / length);
		load_next_length();
	}
	wait_ns = rate_per_ns > 0 ? (target_count - total) / rate_per_ns : MAX_WAIT_NS;
	due_ns = time_ns + (wait_ns > MAX_WAIT_NS ? MAX_WAIT_NS : wait_ns < MIN_WAIT_NS ? MIN_WAIT_NS : wait_ns);
	if (length == 1e300)
		due_ns = NEVER;
}

uint64_t intervals_due_ns(void)
{
	return paused || log_is_full() ? NEVER : due_ns;
}

void intervals_poll(void)
{
	uint64_t time_ns = now_ns();

	counters_read();
	if (options.interval_counts) {
		track_count(time_ns);
	} else {
		advance_interval();
		due_ns += options.interval_ns;
		if (due_ns < time_ns + options.interval_ns / 2)
			due_ns = time_ns + options.interval_ns;
	}
	read_gauges(time_ns);
}

/* Returns an error message, or NULL on success. */
const char *intervals_start(void)
{
	const char *error_message = counters_start();

	if (error_message || !counters_are_requested())
		return error_message;
	if (options.interval_counts && !counters_have_event(options.interval_event))
		return "The target cannot count the event that the intervals are measured in. Choose another, or a time.";
	if (options.interval_gpio && (error_message = pin_open(options.interval_gpio, &pin)))
		return error_message;
	undo_register("markers", "");
	command_fd = marks_open_fifo(PMEMO_SAMPLING);
	interval_start_ns = now_ns();
	running = !options.interval_counts;
	due_ns = running ? interval_start_ns + options.interval_ns : NEVER;
	return NULL;
}

/* An interval begins with the script, and counts are counted from there. */
void intervals_restart(void)
{
	if (!counters_are_requested())
		return;
	last_poll_ns = now_ns();
	counters_read();
	advance_interval();
	running = true;
	due_ns = last_poll_ns + (options.interval_counts ? MIN_WAIT_NS : options.interval_ns);
	if (options.interval_counts) {
		remaining_lengths = (char *)options.interval_counts;
		target_count = last_count = counters_get_total(options.interval_event);
		load_next_length();
	}
}

int intervals_get_fd(void)
{
	return command_fd;
}

/* Executes the pause and resume commands. A reading keeps the host up to date however long an interval is. */
void intervals_drain(bool is_final)
{
	char command;

	while (read(command_fd, &command, 1) > 0)
		if ((command == PMEMO_PAUSE) != paused) {
			advance_interval();
			counters_pause(paused = !paused);
			if (due_ns != NEVER)
				due_ns = interval_start_ns + (options.interval_counts ? MIN_WAIT_NS : options.interval_ns);
		}
	if (is_final && counters_are_requested()) {
		advance_interval();
		pin_set(pin, false);
		due_ns = NEVER;
	}
	counters_read();
	read_gauges(now_ns());
	counters_drain();
}
