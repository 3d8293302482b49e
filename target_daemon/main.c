/* SPDX-License-Identifier: MIT */
/* The command line. Users run only `mark`; the host runs the other commands. */
#include "client.h"

static const char usage[] =
	"Use: pmemo_client start|salvage|check|attach DIRECTORY [OPTION=VALUE...] [/SETTING=VALUE...]\n"
	"     pmemo_client mark begin NAME | end | pause | resume\n";

struct options options = {
	.flush_ns = SECOND,
	.link_timeout_ns = 600 * SECOND,
	.log_bytes = 256 << 20,
	.buffer_bytes = 512 << 10,
};

static const char *get_option_value(const char *argument, const char *name)
{
	size_t length = strlen(name);

	return !strncmp(argument, name, length) && argument[length] == '=' ? argument + length + 1 : NULL;
}

static bool parse_option(const char *argument, uid_t *user)
{
	const char *value;

	if ((value = get_option_value(argument, "recorder")))
		options.recorder = value;
	else if ((value = get_option_value(argument, "module")))
		options.module = value;
	else if ((value = get_option_value(argument, "flush_ns")))
		options.flush_ns = strtoull(value, NULL, 10);
	else if ((value = get_option_value(argument, "patience_ns")))
		options.link_timeout_ns = strtoull(value, NULL, 10);
	else if ((value = get_option_value(argument, "sensor_ns")))
		options.sensor_ns = strtoull(value, NULL, 10);
	else if ((value = get_option_value(argument, "sensor")))
		sensors_add(value);
	else if ((value = get_option_value(argument, "radio")))
		options.radio = strtoul(value, NULL, 10);
	else if ((value = get_option_value(argument, "link_ns")))
		options.link_ns = strtoull(value, NULL, 10);
	else if ((value = get_option_value(argument, "packets")))
		options.packets = atoi(value);
	else if ((value = get_option_value(argument, "wakeups")))
		options.wakeups = atoi(value);
	else if ((value = get_option_value(argument, "pattern_ns")))
		options.pattern_ns = strtoull(value, NULL, 10);
	else if ((value = get_option_value(argument, "sync_gpio")) && strchr(value, ':'))
		options.sync_gpio = value;
	else if ((value = get_option_value(argument, "stacks_ns")))
		options.stacks_ns = strtoull(value, NULL, 10);
	else if ((value = get_option_value(argument, "counter")))
		counters_add(value);
	else if ((value = get_option_value(argument, "gauge")))
		intervals_add_gauge(value);
	else if ((value = get_option_value(argument, "count_kernel")))
		options.count_kernel = atoi(value);
	else if ((value = get_option_value(argument, "interval_ns")))
		options.interval_ns = strtoull(value, NULL, 10);
	else if ((value = get_option_value(argument, "interval_counts")))
		options.interval_counts = value;
	else if ((value = get_option_value(argument, "interval_event")))
		options.interval_event = atoi(value);
	else if ((value = get_option_value(argument, "interval_gpio")) && strchr(value, ':'))
		options.interval_gpio = value;
	else if ((value = get_option_value(argument, "log_bytes")))
		options.log_bytes = strtoull(value, NULL, 10);
	else if ((value = get_option_value(argument, "buffer_bytes")))
		options.buffer_bytes = strtoul(value, NULL, 10);
	else if ((value = get_option_value(argument, "user"))) {
		*user = strtoul(value, NULL, 10);
		workload_set_user(value);
	}
	return value;
}

int main(int argc, char **argv)
{
	const char *last_slash = strrchr(argv[0], '/'), *command = argc > 1 ? argv[1] : "";
	uid_t user = geteuid();
	char **remaining = argv + 3;

	if (!strcmp(last_slash ? last_slash + 1 : argv[0], "pmemo-mark"))
		return run_mark_command(argc - 1, argv + 1);
	if (!strcmp(command, "mark"))
		return run_mark_command(argc - 2, argv + 2);
	if (argc < 3)
		return fputs(usage, stderr), 2;
	options.directory = argv[2];
	options.salvage = !strcmp(command, "salvage");
	while (*remaining && parse_option(*remaining, &user))
		remaining++;
	for (char **setting = remaining; *setting; setting++)
		if (**setting != '/' || !strchr(*setting, '='))
			return fputs(usage, stderr), 2;
	umask(077);
	/* The directory is deleted on exit, so it must be one that PowerMemo made. */
	if (*options.directory != '/' || chdir(options.directory) || access("pmemo_client", X_OK) || access("run.sh", F_OK))
		die("The directory is not an absolute path that holds pmemo_client and run.sh");
	if (get_cpu_count() > MAX_CPUS)
		return puts("The target has over 1024 CPUs, which is PowerMemo's limit."), 1;

	if (!strcmp(command, "attach"))
		return attach_to_daemon();
	if (!strcmp(command, "check"))
		return recording_check(), 0;
	if (!strcmp(command, "start") || options.salvage)
		daemon_run(user, remaining);
	return fputs(usage, stderr), 2;
}
