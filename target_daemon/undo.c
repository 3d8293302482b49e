/* SPDX-License-Identifier: MIT */
/* Actions that restore the target after a run. The list is stored in a file too, in case the daemon is killed. */
#include "client.h"

#include <sys/mount.h>

#define LIST "undo"
#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define UNLOAD_TRIES 100

/* The boot's id, and then lines of: an action or a path, a tab, a value. */
static char list[1 << 18];

void undo_register(const char *action, const char *value)
{
	size_t length;

	if (!*list)
		read_file(BOOT_ID, list, sizeof(list));
	length = strlen(list);
	snprintf(list + length, sizeof(list) - length, "\n%s\t%s", action, value);
	close(open(LIST, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
	write_file(LIST, list);
}

/* Applies PATH=VALUE. Returns an error message, or NULL. */
const char *change_setting(const char *assignment)
{
	const char *value = strchr(assignment, '=') + 1;
	const char *path = format_string("%.*s", (int)(value - 1 - assignment), assignment);
	char before[128];

	if (read_file(path, before, sizeof(before)) >= 0) {
		undo_register(path, before);
		if (!write_file(path, value))
			return NULL;
	}
	return format_string("%s could not be set to %s: %s.", path, value, strerror(errno));
}

static void undo_action(const char *action, const char *value)
{
	if (!strcmp(action, "unload")) {
		/* A program may be in the middle of a marker. */
		for (int n = 0; n < UNLOAD_TRIES && syscall(SYS_delete_module, value, O_NONBLOCK) && errno != ENOENT; n++)
			sleep_ms(20);
	} else if (!strcmp(action, "remove")) {
		remove(value);
	} else if (!strcmp(action, "unmount")) {
		umount(value);
	} else if (!strcmp(action, "markers")) {
		marks_remove();
	} else {
		write_file(action, value);
	}
}

/* Newest first. After a reboot there is nothing left to undo. */
void undo_all(void)
{
	char boot[64], *line, *value;

	if (!*list)
		read_file(LIST, list, sizeof(list));
	read_file(BOOT_ID, boot, sizeof(boot));
	while (!strncmp(list, boot, strlen(boot)) && (line = strrchr(list, '\n'))) {
		*line++ = '\0';
		value = strchr(line, '\t');
		if (value) {
			*value++ = '\0';
			undo_action(line, value);
		}
	}
	*list = '\0';
	unlink(LIST);
}
