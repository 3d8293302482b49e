/* SPDX-License-Identifier: MIT */
/* Pulses of load, and of a GPIO, by which the host ties our clock to the meter's. */
#include "client.h"

#include <linux/gpio.h>
#include <sys/ioctl.h>

#define MIN_PULSE_NS (2 * MS)
#define SPREAD_NS (8 * MS)
#define MAX_EDGES 512

static int pin = -1;
static int64_t edges[MAX_EDGES][2];
static size_t edge_count;

/* Opens CHIP:LINE. Returns an error message, or NULL. The kernel releases the line on exit. */
const char *pin_open(const char *line, int *pin_fd)
{
	const char *path = format_string("/dev/%.*s", (int)strcspn(line, ":"), line);
	struct gpio_v2_line_request request = { .num_lines = 1, .consumer = "powermemo" };
	int chip = open(path, O_RDWR | O_CLOEXEC);

	request.offsets[0] = atoi(strchr(line, ':') + 1);
	request.config.flags = GPIO_V2_LINE_FLAG_OUTPUT;
	if (chip < 0 || ioctl(chip, GPIO_V2_GET_LINE_IOCTL, &request))
		return format_string("The GPIO %s cannot be used: %s. Choose a free line from gpioinfo.",
				     line, strerror(errno));
	close(chip);
	*pin_fd = request.fd;
	return NULL;
}

bool pin_set(int pin_fd, bool high)
{
	struct gpio_v2_line_values values = { .bits = high, .mask = 1 };

	return pin_fd >= 0 && !ioctl(pin_fd, GPIO_V2_LINE_SET_VALUES_IOCTL, &values);
}

const char *pattern_open(const char *line)
{
	return pin_open(line, &pin);
}

static void set_pin(bool high)
{
	uint64_t before_ns = now_ns();

	if (pin_set(pin, high)) {
		edges[edge_count][0] = (before_ns + now_ns()) / 2;
		edges[edge_count++][1] = high;
	}
}

void pattern_play(void)
{
	uint64_t end_ns = now_ns() + options.pattern_ns - 2 * (MIN_PULSE_NS + SPREAD_NS);

	srand(end_ns);
	for (edge_count = 0; now_ns() < end_ns && edge_count < MAX_EDGES;) {
		uint64_t until_ns = now_ns() + MIN_PULSE_NS + rand() % SPREAD_NS;
		struct timespec low_time = { 0, MIN_PULSE_NS + rand() % SPREAD_NS };

		set_pin(true);
		while (now_ns() < until_ns)
			;
		set_pin(false);
		nanosleep(&low_time, NULL);
	}
	if (edge_count)
		log_chunk(CHUNK_PIN, NO_CPU, now_ns(), edges, edge_count * sizeof(*edges));
}
