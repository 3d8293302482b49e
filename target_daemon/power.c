/* SPDX-License-Identifier: MIT */
/* Idle states, frequencies and what may wake the board, as records. Each value's name is logged once. */
#include "client.h"

#define CPU_DIRECTORY "/sys/devices/system/cpu/cpu%d"
#define MAX_CAUSES 512
#define MAX_NAME_BYTES 60

static struct cause {
	enum pmemo_power kind;
	uint32_t id;
	uint64_t function;
} causes[MAX_CAUSES];
static size_t cause_count;

void power_record(int from_cpu, uint64_t time_ns, enum pmemo_power kind, uint32_t cpu, uint32_t value)
{
	log_record(from_cpu, time_ns, PMEMO_POWER, cpu << 8 | kind, value);
}

static void log_label(enum pmemo_power kind, uint32_t value, const char *name)
{
	log_record(NO_CPU, 0, PMEMO_LABEL, kind, value);
	log_text(NO_CPU, name, MAX_NAME_BYTES);
}

/* Returns the index in `causes`. Only a new cause increments `cause_count`. */
static size_t intern_cause(enum pmemo_power kind, uint32_t id, uint64_t function)
{
	size_t n = 0;

	while (n < cause_count && (causes[n].kind != kind || causes[n].id != id || causes[n].function != function))
		n++;
	if (n == cause_count && cause_count < MAX_CAUSES)
		causes[cause_count++] = (struct cause){ kind, id, function };
	return n;
}

void power_record_named(int cpu, uint64_t time_ns, enum pmemo_power kind, uint32_t id, const char *name)
{
	size_t before = cause_count;

	if (kind == PMEMO_SOURCE)
		for (const char *character = name; *character; character++)
			id = 31 * id + *character;
	if (intern_cause(kind, id, 0) == before && cause_count > before)
		log_label(kind, id, name);
	power_record(cpu, time_ns, kind, cpu, id);
}

/* A kernel address never leaves the board. */
void power_record_timer(int cpu, uint64_t time_ns, enum pmemo_power kind, uint64_t function)
{
	power_record(cpu, time_ns, kind, cpu, intern_cause(kind, 0, function));
}

void power_start(void)
{
	char value[64];

	for (int cpu = 0; cpu < get_cpu_count(); cpu++) {
		for (int n = 0;
		     read_file(format_string(CPU_DIRECTORY "/cpuidle/state%d/name", cpu, n), value, sizeof(value)) > 0;
		     n++)
			log_label(PMEMO_IDLE, cpu << 8 | n, value);
		/* These two leave the frequency to the processor, which reports no change. */
		if (read_file(format_string(CPU_DIRECTORY "/cpufreq/scaling_driver", cpu), value, sizeof(value)) > 0 &&
		    strcmp(value, "intel_pstate") && strcmp(value, "amd-pstate-epp") &&
		    read_file(format_string(CPU_DIRECTORY "/cpufreq/scaling_cur_freq", cpu), value, sizeof(value)) > 0)
			power_record(NO_CPU, now_ns(), PMEMO_FREQUENCY, cpu, atoi(value));
	}
}

void power_record_resume(uint64_t time_ns)
{
	char number[16], name[MAX_NAME_BYTES + 1];

	if (read_file("/sys/power/pm_wakeup_irq", number, sizeof(number)) <= 0)
		return;
	if (read_file(format_string("/sys/kernel/irq/%d/actions", atoi(number)), name, sizeof(name)) > 0)
		log_label(PMEMO_RESUMED_BY, atoi(number), name);
	power_record(NO_CPU, time_ns, PMEMO_RESUMED_BY, 0, atoi(number));
}

/* Reading the kernel's symbols takes long, so it waits until nothing is measured any more. */
void power_name_timers(void)
{
	FILE *symbols = cause_count ? fopen("/proc/kallsyms", "re") : NULL;
	char line[256], *end;
	size_t unresolved_count = 0;

	for (size_t n = 0; n < cause_count; n++)
		unresolved_count += causes[n].function != 0;
	while (symbols && unresolved_count && fgets(line, sizeof(line), symbols)) {
		uint64_t address = strtoull(line, &end, 16);

		for (size_t n = 0; n < cause_count; n++) {
			/* A Thumb function's pointer is odd. */
			if (!causes[n].function || (causes[n].function | 1) != (address | 1) || strlen(end) < 4)
				continue;
			end[3 + strcspn(end + 3, " \t\n")] = 0;
			log_label(causes[n].kind, n, end + 3);
			causes[n].function = 0;
			unresolved_count--;
		}
	}
	if (symbols)
		fclose(symbols);
}
