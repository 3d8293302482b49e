/* SPDX-License-Identifier: MIT */
/* The board's own sensors: files that the host names, read on a timer. A row is a time and a value each. */
#include "client.h"

#include <ctype.h>

#define MAX_SENSORS 64
#define NO_VALUE INT64_MIN
/* A counter may have wrapped twice in a longer pause. */
#define MAX_PAUSE_NS (60 * SECOND)
#define MIN_STEP_MS 5

static struct sensor {
	int file;
	unsigned int tick_divisor;
	int64_t value;
} sensors[MAX_SENSORS];
static int64_t rows[4096];
static size_t sensor_count, used;
static uint64_t ticks, due_ns = 1, last_ns, slept_ns;

/* DIVISOR:PATH reads PATH once in DIVISOR ticks, and repeats its value between them. */
void sensors_add(const char *option)
{
	char *path;
	unsigned int tick_divisor = strtoul(option, &path, 10);

	if (sensor_count == MAX_SENSORS || !tick_divisor || *path != ':')
		die(format_string("sensor=%s is not DIVISOR:PATH, or exceeds %d sensors", option, MAX_SENSORS));
	sensors[sensor_count++] = (struct sensor){ open(path + 1, O_RDONLY | O_CLOEXEC), tick_divisor, NO_VALUE };
}

uint64_t sensors_due_ns(void)
{
	return sensor_count ? due_ns : NEVER;
}

/* Returns the file's integer, the first letter of a word such as a battery's status, or NO_VALUE. */
int64_t read_sensor_value(int file)
{
	char content[32] = "";

	if (pread(file, content, sizeof(content) - 1, 0) <= 0)
		return NO_VALUE;
	if (isalpha((unsigned char)*content))
		return *content;
	return isdigit((unsigned char)content[*content == '-']) ? strtoll(content, NULL, 10) : NO_VALUE;
}

void sensors_flush(void)
{
	if (used)
		log_chunk(CHUNK_READINGS, NO_CPU, now_ns(), rows, used * sizeof(*rows));
	used = 0;
}

static void add_row(uint64_t time_ns, bool known)
{
	if (used + 1 + sensor_count > COUNT(rows))
		sensors_flush();
	rows[used++] = time_ns;
	for (size_t n = 0; n < sensor_count; n++)
		rows[used++] = known ? sensors[n].value : NO_VALUE;
}

void sensors_read(void)
{
	uint64_t suspended_ns, time_ns = read_clocks(&suspended_ns);
	bool is_discontinuous = ticks && (suspended_ns > slept_ns + MIN_SLEEP_NS ||
				time_ns - last_ns > MAX_PAUSE_NS + options.sensor_ns);

	due_ns += options.sensor_ns;
	if (due_ns < time_ns + options.sensor_ns / 2)
		due_ns = time_ns + options.sensor_ns;
	if (log_is_full())
		return;
	/* Sleep resets some counters, so nothing may be differenced across it. */
	if (is_discontinuous) {
		add_row(last_ns + 1, false);
		ticks = 0;
	}
	for (size_t n = 0; n < sensor_count; n++)
		if (ticks % sensors[n].tick_divisor == 0)
			sensors[n].value = read_sensor_value(sensors[n].file);
	add_row(time_ns, true);
	ticks++;
	last_ns = time_ns;
	slept_ns = suspended_ns;
}

/* One row ends the last step, and one more says for how long that row holds. */
void sensors_end(void)
{
	for (int row = 0; sensor_count && row < 2; row++) {
		sleep_ms(MIN_STEP_MS);
		sensors_read();
	}
	sensors_flush();
	sensor_count = 0;
}
