/* SPDX-License-Identifier: MIT */
/* Wrappers of perf_event_open: opening an event and reading its ring buffer. */
#include "client.h"

#include <sys/resource.h>

int event_open(struct perf_event_attr *attr, int tid, int cpu, int group)
{
	attr->size = PERF_ATTR_SIZE_VER5;
	return syscall(SYS_perf_event_open, attr, tid, cpu, group, PERF_FLAG_FD_CLOEXEC);
}

int event_control(int file, unsigned long request, long value)
{
	return syscall(SYS_ioctl, file, request, value);
}

const char *event_describe_error(int error)
{
	if (error == EACCES || error == EPERM)
		return "it needs root, or 'sysctl kernel.perf_event_paranoid=0'";
	if (error == ENOSYS)
		return "the kernel lacks CONFIG_PERF_EVENTS";
	if (error == ENOMEM)
		return "its buffers do not fit: lower buffer_kb, or raise kernel.perf_event_mlock_kb";
	return format_string("perf_event_open failed (%s)", strerror(error));
}

static struct rlimit original_file_limit;

/* Each event takes a file descriptor. Returns the new limit on open descriptors. */
size_t events_raise_file_limit(void)
{
	struct rlimit limit = { MAX_EVENT_FILES, MAX_EVENT_FILES };

	if (!original_file_limit.rlim_max)
		getrlimit(RLIMIT_NOFILE, &original_file_limit);
	if (original_file_limit.rlim_max >= limit.rlim_max || setrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max = original_file_limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
	return limit.rlim_cur < MAX_EVENT_FILES ? limit.rlim_cur : MAX_EVENT_FILES;
}

/* The script runs with the original RLIMIT_NOFILE. */
void events_restore_limit(void)
{
	if (original_file_limit.rlim_max)
		setrlimit(RLIMIT_NOFILE, &original_file_limit);
}

static size_t get_ring_bytes(void)
{
	return options.buffer_bytes < (size_t)getpagesize() ? (size_t)getpagesize() : options.buffer_bytes;
}

/* Opens an event with a ring, which becomes readable when it is half full. Returns false with errno set. */
bool ring_open(struct ring *ring, struct perf_event_attr *attr, int tid, int cpu)
{
	void *page;
	int error;

	attr->use_clockid = 1;
	attr->clockid = CLOCK_BOOTTIME;
	attr->watermark = 1;
	attr->wakeup_watermark = get_ring_bytes() / 2;
	ring->file = event_open(attr, tid, cpu, -1);
	if (ring->file < 0)
		return false;
	page = mmap(NULL, getpagesize() + get_ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, ring->file, 0);
	if (page == MAP_FAILED) {
		error = errno;
		close(ring->file);
		errno = error == EPERM ? ENOMEM : error;
		return false;
	}
	ring->page = page;
	return true;
}

void ring_close(struct ring *ring)
{
	if (!ring->page)
		return;
	munmap(ring->page, getpagesize() + get_ring_bytes());
	close(ring->file);
	ring->page = NULL;
}

struct pollfd ring_get_pollfd(const struct ring *ring)
{
	return (struct pollfd){ .fd = ring->page ? ring->file : -1, .events = POLLIN };
}

/* Calls `handle_record` on each record in the ring, and returns the bytes that were free before. */
size_t ring_drain(struct ring *ring, void (*handle_record)(int index, const struct perf_event_header *), int index)
{
	static uint64_t unwrapped[(UINT16_MAX + 1) / sizeof(uint64_t)];
	struct perf_event_mmap_page *page = ring->page;
	const char *data = (const char *)page + getpagesize();
	size_t size = get_ring_bytes();
	uint64_t head, tail = page->data_tail;

	/* A 32-bit processor reads the two halves separately. */
	do
		head = *(volatile __u64 *)&page->data_head;
	while (head != *(volatile __u64 *)&page->data_head);
	__sync_synchronize();

	/* A 32-bit kernel's head wraps at 2^32. */
	for (size_t remaining = head - tail; remaining;) {
		size_t offset = (head - remaining) & (size - 1);
		const struct perf_event_header *header = (const void *)(data + offset);

		if (header->size <= sizeof(*header) || header->size > remaining)
			break;
		remaining -= header->size;
		if (offset + header->size > size) {
			memcpy(unwrapped, header, size - offset);
			memcpy((char *)unwrapped + size - offset, data, offset + header->size - size);
			header = (const void *)unwrapped;
		}
		handle_record(index, header);
	}
	__sync_synchronize();
	*(volatile __u64 *)&page->data_tail = head;
	return size - (size_t)(head - tail);
}

/*
 * A CPU that goes offline, as all but one do in a suspend, disables its events permanently.
 * The second word of a reading is the time enabled, for a group as for one event.
 */
bool event_is_alive(int file)
{
	uint64_t before[4 + MAX_SET_SIZE], after[4 + MAX_SET_SIZE];

	if (read(file, before, sizeof(before)) <= 0)
		return false;
	sleep_ms(1);
	return read(file, after, sizeof(after)) > 0 && after[1] != before[1];
}
