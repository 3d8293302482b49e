/* SPDX-License-Identifier: MIT */
/* Recording through powermemo.ko, whose slots are the log's own. */
#include "client.h"

#include <sys/sysmacros.h>

#define DEVICE "/dev/powermemo"

static int device = -1;
static struct pmemo_setup setup;
static char *rings[MAX_CPUS];

static const char *load_module(void)
{
	int file, error;

	if (!options.module)
		return "it is not loaded, and no powermemo.ko was given or built";
	file = open(options.module, O_RDONLY | O_CLOEXEC);
	error = file < 0 || syscall(SYS_finit_module, file, "", 0) ? errno : 0;
	close(file);
	if (error == ENOEXEC || error == ENOENT || error == EINVAL)
		return format_string("the kernel refused powermemo.ko (%s): build it for this very kernel", strerror(error));
	if (error == ENOSYS)
		return "the kernel lacks CONFIG_MODULES";
	if (error)
		return format_string("the kernel refused powermemo.ko (%s): it may want a signed module", strerror(error));
	undo_register("unload", "powermemo");
	return NULL;
}

/* Not every board mounts devtmpfs. */
static void make_node(void)
{
	unsigned int major, minor;
	char numbers[32];

	read_file("/sys/class/misc/powermemo/dev", numbers, sizeof(numbers));
	if (sscanf(numbers, "%u:%u", &major, &minor) == 2 && !mknod(DEVICE, S_IFCHR, makedev(major, minor))) {
		chmod(DEVICE, 0666);
		undo_register("remove", DEVICE);
	}
}

static void close_module(void)
{
	for (uint32_t cpu = 0; cpu < setup.cpus; cpu++)
		if (rings[cpu] && rings[cpu] != MAP_FAILED)
			munmap(rings[cpu], setup.ring_bytes);
	close(device);
}

static const char *start(void)
{
	const char *error_message;

	if (geteuid())
		return "it needs root";
	error_message = access("/sys/module/powermemo", F_OK) ? load_module() : NULL;
	if (error_message)
		return error_message;
	make_node();
	setup = (struct pmemo_setup){ .abi = PMEMO_ABI, .slots = options.buffer_bytes / sizeof(struct pmemo_slot),
				      .ifindex = options.packets ? options.radio : 0 };
	device = open(DEVICE, O_RDWR | O_CLOEXEC);
	if (device < 0 || syscall(SYS_ioctl, device, (unsigned long)PMEMO_IOC_START, &setup))
		error_message = errno == EPROTO || errno == ENOTTY ?
				  "the loaded module is from another version of PowerMemo: rmmod it" :
				  format_string("it did not start (%s)", strerror(errno));
	for (uint32_t cpu = 0; !error_message && cpu < setup.cpus; cpu++) {
		rings[cpu] = mmap(NULL, setup.ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, device,
				  (off_t)cpu * setup.ring_bytes);
		if (rings[cpu] == MAP_FAILED)
			error_message = format_string("its buffers could not be mapped (%s)", strerror(errno));
	}
	if (error_message)
		close_module();
	return error_message;
}

bool module_records_packets(void)
{
	return setup.ifindex;
}

static int get_pollfds(struct pollfd *pollfds)
{
	*pollfds = (struct pollfd){ .fd = device, .events = POLLIN };
	return 1;
}

static bool drain(void)
{
	bool lost = false;

	for (uint32_t cpu = 0; cpu < setup.cpus; cpu++) {
		struct pmemo_ring_page *page = (void *)rings[cpu];
		const struct pmemo_slot *slots = (void *)(rings[cpu] + getpagesize());
		uint32_t head = __atomic_load_n(&page->head, __ATOMIC_ACQUIRE), mask = setup.slots - 1;
		uint32_t first = page->tail & mask, count = head - page->tail;
		uint32_t unwrapped = count < setup.slots - first ? count : setup.slots - first;

		log_slots(cpu, slots + first, unwrapped);
		log_slots(cpu, slots, count - unwrapped);
		lost |= count && slots[(head - 1) & mask].kind_tid == PMEMO_KIND_TID(PMEMO_LOST, 0);
		__atomic_store_n(&page->tail, head, __ATOMIC_RELEASE);
	}
	return lost;
}

static void stop(void)
{
	syscall(SYS_ioctl, device, (unsigned long)PMEMO_IOC_STOP, 0);
}

const struct recorder module_recorder = { "module", start, get_pollfds, drain, stop, close_module, NULL };
