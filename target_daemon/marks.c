/* SPDX-License-Identifier: MIT */
/* Markers without the module: the reading end of pmemo.h's ring, and of pmemo.py's pipe. */
#include "client.h"

#include "markers/pmemo.h"

#define PIPE "/dev/shm/powermemo-pipe"
#define PIPE_BYTES (1 << 20)
/* A writer that took a cell and has not filled it by then was killed. */
#define ABANDONED_NS (2 * SECOND)

_Static_assert(sizeof(struct pmemo_cell) == 128, "pmemo.py writes cells, and they must fill a pipe's pages");
_Static_assert(sizeof(struct pmemo_request) == sizeof(struct pmemo_mark), "pmemo.h repeats the module's ABI");
_Static_assert((int)PMEMO_MARK_BEGIN == (int)PMEMO_BEGIN, "pmemo.h repeats the module's ABI");

static struct pmemo_shared *ring;
static int doorbell_fd = -1, pipe_file = -1, pipe_bytes;
static struct pmemo_cell *pipe_cells;
static uint32_t tail, dropped;
static uint64_t stuck_ns, ring_complete_ns, pipe_complete_ns;

/* Programs may still have a dead daemon's ring mapped, so it is marked as not live. */
void marks_remove(void)
{
	int file = open(PMEMO_RING, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (file >= 0) {
		(void)!write(file, "\0\0\0", 4);
		close(file);
	}
	unlink(PMEMO_RING);
	unlink(PMEMO_BELL);
	unlink(PIPE);
	unlink(PMEMO_SAMPLING);
}

static void make_directory(void)
{
	if (!mkdir("/dev/shm", 0700))
		chmod("/dev/shm", 01777);
}

int marks_open_fifo(const char *path)
{
	int file;

	make_directory();
	unlink(path);
	file = mkfifo(path, 0600) ? -1 : open(path, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
	fchmod(file, 0666);
	return file;
}

void marks_open(void)
{
	void *mapped = MAP_FAILED;
	int file;

	make_directory();
	marks_remove();
	undo_register("markers", "");
	file = open(PMEMO_RING, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	/* Allocated now, since a failed page allocation later would kill the marking program with SIGBUS. */
	if (file >= 0 && !(errno = posix_fallocate(file, 0, sizeof(*ring))))
		mapped = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (mapped == MAP_FAILED || (doorbell_fd = marks_open_fifo(PMEMO_BELL)) < 0 ||
	    (pipe_file = marks_open_fifo(PIPE)) < 0) {
		log_note(format_string("Markers were not recorded: their ring could not be made in /dev/shm (%s).",
				       strerror(errno)));
		marks_remove();
		close(file);
		return;
	}
	fcntl(pipe_file, F_SETPIPE_SZ, PIPE_BYTES);
	pipe_bytes = fcntl(pipe_file, F_GETPIPE_SZ);
	pipe_cells = xrealloc(NULL, pipe_bytes);
	ring_complete_ns = pipe_complete_ns = now_ns();
	ring = mapped;
	__atomic_store_n(&ring->live, PMEMO_RING_LIVE, __ATOMIC_RELEASE);
	fchmod(file, 0666);
	close(file);
}

int marks_get_fd(void)
{
	return doorbell_fd;
}

/* With no recorder, only /proc maps a marker's thread to its process. */
static void log_writer_name(const struct pmemo_cell *cell)
{
	uint32_t tid = cell->parent ? cell->parent : cell->tid;
	static uint32_t named[64];
	char status[512], *name, *group;

	if (named[tid % COUNT(named)] == tid)
		return;
	named[tid % COUNT(named)] = tid;
	read_file(format_string("/proc/%u/status", tid), status, sizeof(status));
	group = strstr(status, "\nTgid:");
	if (!group)
		return;
	name = status + strlen("Name:\t");
	log_record(NO_CPU, cell->time_ns, PMEMO_NAME, tid, atoi(group + strlen("\nTgid:")));
	log_text(NO_CPU, name, strcspn(name, "\n"));
}

/* Any process can write here, so the cell is a copy and is not trusted. */
static void log_cell(struct pmemo_cell cell, bool with_names, uint64_t *complete_ns)
{
	uint32_t kind = cell.request.kind;

	if (kind < PMEMO_BEGIN || kind > PMEMO_SHELL_END)
		return;
	if (with_names)
		log_writer_name(&cell);
	log_record(NO_CPU, cell.time_ns, kind, cell.tid, cell.parent);
	if (kind == PMEMO_BEGIN || kind == PMEMO_SHELL_BEGIN)
		log_text(NO_CPU, cell.request.name, sizeof(cell.request.name));
	*complete_ns = cell.time_ns;
}

static void log_loss(uint64_t since_ns)
{
	uint64_t time_ns = now_ns(), length_ms = since_ns < time_ns ? (time_ns - since_ns) / MS + 1 : 1;

	log_record(NO_CPU, time_ns, PMEMO_MARKS_LOST, 0, length_ms < UINT32_MAX ? length_ms : UINT32_MAX);
}

static void drain_ring(bool with_names)
{
	uint32_t head = __atomic_load_n(&ring->head, __ATOMIC_RELAXED), lost;

	for (uint32_t remaining = PMEMO_RING_CELLS; tail != head && remaining; tail++, remaining--) {
		const struct pmemo_cell *cell = &ring->cells[tail % PMEMO_RING_CELLS];

		if (__atomic_load_n(&cell->number, __ATOMIC_ACQUIRE) == tail + 1) {
			log_cell(*cell, with_names, &ring_complete_ns);
		} else {
			stuck_ns = stuck_ns ? stuck_ns : now_ns();
			if (now_ns() - stuck_ns < ABANDONED_NS && pmemo_ring_is_live(ring))
				break;
			log_loss(ring_complete_ns);
		}
		stuck_ns = 0;
	}
	__atomic_store_n(&ring->tail, tail, __ATOMIC_RELEASE);
	lost = __atomic_load_n(&ring->dropped, __ATOMIC_RELAXED);
	if (lost != dropped)
		log_loss(ring_complete_ns);
	dropped = lost;
}

void marks_drain(bool with_names)
{
	char notifications[64];
	ssize_t size;

	if (!ring)
		return;
	(void)!read(doorbell_fd, notifications, sizeof(notifications));
	drain_ring(with_names);
	size = read(pipe_file, pipe_cells, pipe_bytes);
	for (ssize_t n = 0; n < size / (ssize_t)sizeof(*pipe_cells); n++)
		log_cell(pipe_cells[n], with_names, &pipe_complete_ns);
	if (size == pipe_bytes)
		log_loss(pipe_complete_ns);
}

void marks_end(void)
{
	if (ring)
		__atomic_store_n(&ring->live, 0, __ATOMIC_RELEASE);
}

int run_mark_command(int count, char **arguments)
{
	bool begins = count == 2 && !strcmp(arguments[0], "begin");

	if (count == 1 && (!strcmp(arguments[0], "pause") || !strcmp(arguments[0], "resume")))
		return pmemo_send(PMEMO_SAMPLING, arguments[0][0]), 0;
	if (!begins && (count < 1 || count > 2 || strcmp(arguments[0], "end"))) {
		fputs("Use: pmemo-mark begin NAME | end | pause | resume. Quote a name that has spaces.\n", stderr);
		return 2;
	}
	pmemo_mark(begins ? PMEMO_SHELL_BEGIN : PMEMO_SHELL_END, begins ? arguments[1] : NULL);
	return 0;
}
