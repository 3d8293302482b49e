/* SPDX-License-Identifier: MIT */
/*
 * PowerMemo markers for C and C++ on Linux. Copy this file into your project.
 *
 *	pmemo_begin("encode");
 *	...
 *	pmemo_end();
 *
 *	PMEMO_BLOCK("encode");	// until the end of the enclosing scope
 *
 *	pmemo_pause();		// performance counters stop, until pmemo_resume()
 *
 * Blocks nest, and belong to the calling thread. Names are UTF-8, and are cut
 * at 104 bytes. A call never waits for the recorder, keeps no file open and
 * leaves errno alone; outside a run it does nothing. Define PMEMO_DISABLE to
 * compile the calls away. Under a strict -std=c99, include this file first.
 */
#ifndef PMEMO_H
#define PMEMO_H

#if defined(PMEMO_DISABLE) || !defined(__linux__)

#define pmemo_begin(name) ((void)0)
#define pmemo_end() ((void)0)
#define pmemo_pause() ((void)0)
#define pmemo_resume() ((void)0)
#define PMEMO_BLOCK(name) ((void)0)

#else

#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE 1
#endif
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* With the kernel module, markers go to its device. Without it they go to the daemon's ring. */
#define PMEMO_DEVICE "/dev/powermemo"
#define PMEMO_RING "/dev/shm/powermemo-ring"
#define PMEMO_BELL "/dev/shm/powermemo-bell"
#define PMEMO_SAMPLING "/dev/shm/powermemo-sampling"
#define PMEMO_PAUSE 'p'
#define PMEMO_RESUME_SAMPLING 'r'
#define PMEMO_RING_CELLS 16384u
#define PMEMO_RING_LIVE 0x504d5231u

enum { PMEMO_MARK_BEGIN = 9, PMEMO_MARK_END, PMEMO_MARK_SHELL_BEGIN, PMEMO_MARK_SHELL_END };

struct pmemo_request {
	uint32_t kind;
	char name[104];
};

struct pmemo_cell {
	uint64_t time_ns;
	uint32_t number;	/* its sequence number plus one, once it is complete */
	uint32_t tid;
	uint32_t parent;
	struct pmemo_request request;
};

struct pmemo_shared {
	uint32_t live, head, tail, dropped;
	char spare[112];
	struct pmemo_cell cells[PMEMO_RING_CELLS];
};

/* Weak, so that every file of a program shares one mapping. */
extern struct pmemo_shared *pmemo_shared_ring;
__attribute__((weak)) struct pmemo_shared *pmemo_shared_ring;

static inline int pmemo_ring_is_live(const struct pmemo_shared *ring)
{
	return ring && __atomic_load_n(&ring->live, __ATOMIC_ACQUIRE) == PMEMO_RING_LIVE;
}

/* A later run's ring takes the earlier one's address, since another thread may still look there. */
static inline struct pmemo_shared *pmemo_map_ring(struct pmemo_shared *earlier)
{
	int file = open(PMEMO_RING, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	void *mapped = MAP_FAILED;
	struct stat about;

	if (file < 0)
		return earlier;
	if (!fstat(file, &about) && about.st_size == (off_t)sizeof(*earlier))
		mapped = mmap(earlier, sizeof(*earlier), PROT_READ | PROT_WRITE,
			      MAP_SHARED | (earlier ? MAP_FIXED : 0), file, 0);
	close(file);
	if (mapped == MAP_FAILED || earlier)
		return earlier;
	if (__atomic_compare_exchange_n(&pmemo_shared_ring, &earlier, (struct pmemo_shared *)mapped, 0,
					__ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		return (struct pmemo_shared *)mapped;
	munmap(mapped, sizeof(*earlier));
	return earlier;
}

static inline void pmemo_send(const char *fifo, char byte)
{
	int saved_errno = errno, file = open(fifo, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	if (file >= 0) {
		(void)!write(file, &byte, 1);
		close(file);
	}
	errno = saved_errno;
}

static inline void pmemo_to_ring(struct pmemo_shared *ring, const struct pmemo_request *request)
{
	uint32_t tail = __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE);
	uint32_t head = __atomic_load_n(&ring->head, __ATOMIC_RELAXED);
	struct pmemo_cell *cell;
	struct timespec now;

	do {
		if (head - tail >= PMEMO_RING_CELLS) {
			__atomic_fetch_add(&ring->dropped, 1, __ATOMIC_RELAXED);
			return;
		}
	} while (!__atomic_compare_exchange_n(&ring->head, &head, head + 1, 1, __ATOMIC_RELAXED,
					      __ATOMIC_RELAXED));
	cell = &ring->cells[head % PMEMO_RING_CELLS];
	cell->tid = (uint32_t)syscall(SYS_gettid);
	cell->parent = request->kind >= PMEMO_MARK_SHELL_BEGIN ? (uint32_t)getppid() : 0;
	cell->request = *request;
	clock_gettime(CLOCK_BOOTTIME, &now);
	cell->time_ns = (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
	__atomic_store_n(&cell->number, head + 1, __ATOMIC_RELEASE);

	if ((head + 1) % (PMEMO_RING_CELLS / 4) == 0)
		pmemo_send(PMEMO_BELL, 0);
}

/* The device is opened afresh each time: a file left open would keep the module loaded. */
static inline int pmemo_to_module(const struct pmemo_request *request)
{
	int device = open(PMEMO_DEVICE, O_WRONLY | O_CLOEXEC), taken;

	if (device < 0)
		return 0;
	taken = !syscall(SYS_ioctl, device, (unsigned long)_IOW(0xb8, 0x52, struct pmemo_request), request);
	close(device);
	return taken;
}

static inline void pmemo_mark(uint32_t kind, const char *name)
{
	struct pmemo_shared *ring = __atomic_load_n(&pmemo_shared_ring, __ATOMIC_ACQUIRE);
	struct pmemo_request request;
	int saved_errno = errno;
	size_t at;

	memset(&request, 0, sizeof(request));
	request.kind = kind;
	for (at = 0; name && at < sizeof(request.name) && name[at]; at++)
		request.name[at] = name[at];
	if (pmemo_ring_is_live(ring) ||
	    (!pmemo_to_module(&request) && pmemo_ring_is_live(ring = pmemo_map_ring(ring))))
		pmemo_to_ring(ring, &request);
	errno = saved_errno;
}

static inline void pmemo_begin(const char *name)
{
	pmemo_mark(PMEMO_MARK_BEGIN, name);
}

static inline void pmemo_end(void)
{
	pmemo_mark(PMEMO_MARK_END, NULL);
}

static inline void pmemo_pause(void)
{
	pmemo_send(PMEMO_SAMPLING, PMEMO_PAUSE);
}

static inline void pmemo_resume(void)
{
	pmemo_send(PMEMO_SAMPLING, PMEMO_RESUME_SAMPLING);
}

static inline void pmemo_end_of_scope(const char *unused)
{
	(void)unused;
	pmemo_end();
}

#define PMEMO_PASTE(a, b) a##b
#define PMEMO_UNIQUE(number) PMEMO_PASTE(pmemo_block_, number)
#define PMEMO_BLOCK(name) \
	__attribute__((cleanup(pmemo_end_of_scope), unused)) const char PMEMO_UNIQUE(__COUNTER__) = \
		(pmemo_begin(name), '\0')

#endif
#endif
