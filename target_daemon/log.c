/* SPDX-License-Identifier: MIT */
/*
 * The log: one stream of bytes, kept in files of a fixed length that are deleted once the host has
 * stored them. Data that does not fit on disk stays in memory, where the host can read it too.
 */
#include "client.h"

#include <sys/statvfs.h>

#define MAGIC 0x504d4c31
#define FILE_BYTES (1u << 20)
#define MEMORY_BYTES (4u << 20)
#define MAX_CHUNK_BYTES (1u << 16)
#define MIN_FREE_BYTES (1u << 20)

struct chunk {
	uint32_t magic;
	uint16_t kind, cpu;
	uint32_t size, check;
	uint64_t time_ns, spare;
};

static char *memory;
static size_t used, capacity;
static uint64_t on_disk, released;	/* the stream's offsets: memory starts at the first */
static struct chunk open_chunk;		/* its header is written when it is closed */
static size_t open_chunk_offset;

static const char *get_file_name(uint64_t offset)
{
	return format_string("log/%" PRIu64, offset / FILE_BYTES + 1);
}

static void extend_to_file(int number, void *data)
{
	uint64_t start = (uint64_t)(number - 1) * FILE_BYTES;
	struct stat status;

	if (!stat(get_file_name(start), &status) && start + status.st_size > on_disk)
		on_disk = start + status.st_size;
}

/* Also finds the end of the log that an earlier daemon left. */
void log_open(void)
{
	struct statvfs disk;

	mkdir("log", 0700);
	for_each_numeric_entry("log", extend_to_file, NULL);
	if (!statvfs(".", &disk) && disk.f_blocks &&
	    options.log_bytes > (uint64_t)disk.f_bavail * disk.f_frsize / 2)
		options.log_bytes = (uint64_t)disk.f_bavail * disk.f_frsize / 2;
}

static void append(const void *data, size_t size)
{
	if (used + size > capacity)
		memory = xrealloc(memory, capacity = (used + size) * 3 / 2 + MAX_CHUNK_BYTES);
	if (data)
		memcpy(memory + used, data, size);
	else
		memset(memory + used, 0, size);
	used += size;
}

static void close_chunk(void)
{
	if (!open_chunk.magic)
		return;
	open_chunk.size = used - open_chunk_offset - sizeof(open_chunk);
	open_chunk.check = ~(open_chunk.size + open_chunk.kind + open_chunk.cpu + (uint32_t)open_chunk.time_ns);
	memcpy(memory + open_chunk_offset, &open_chunk, sizeof(open_chunk));
	append(NULL, -open_chunk.size % sizeof(struct pmemo_slot));
	open_chunk.magic = 0;
}

static void begin_chunk(enum chunk_kind kind, int cpu, uint64_t time_ns)
{
	close_chunk();
	open_chunk = (struct chunk){ .magic = MAGIC, .kind = kind, .cpu = cpu, .time_ns = time_ns };
	open_chunk_offset = used;
	append(NULL, sizeof(open_chunk));
}

void log_chunk(enum chunk_kind kind, int cpu, uint64_t time_ns, const void *data, size_t size)
{
	begin_chunk(kind, cpu, time_ns);
	append(data, size);
	close_chunk();
}

void log_note(const char *note)
{
	log_chunk(CHUNK_NOTE, NO_CPU, now_ns(), note, strlen(note));
}

/* Rows of one kind and CPU share a chunk. */
void log_row(enum chunk_kind kind, int cpu, const void *data, size_t size)
{
	if (!open_chunk.magic || open_chunk.kind != kind || open_chunk.cpu != cpu || used - open_chunk_offset > MAX_CHUNK_BYTES)
		begin_chunk(kind, cpu, 0);
	append(data, size);
}

void log_slots(int cpu, const struct pmemo_slot *slots, size_t count)
{
	while (count) {
		size_t batch_count = count < MAX_CHUNK_BYTES / sizeof(*slots) ? count : MAX_CHUNK_BYTES / sizeof(*slots);

		log_row(CHUNK_SLOTS, cpu, slots, batch_count * sizeof(*slots));
		slots += batch_count;
		count -= batch_count;
	}
}

void log_record(int cpu, uint64_t time_ns, enum pmemo_kind kind, uint32_t tid, uint32_t arg)
{
	struct pmemo_slot slot = { .time_ns = time_ns, .arg = arg, .kind_tid = PMEMO_KIND_TID(kind, tid) };

	log_slots(cpu, &slot, 1);
}

void log_text(int cpu, const char *name, size_t max_size)
{
	size_t length = strnlen(name, max_size);

	for (size_t position = 0; position < length; position += PMEMO_TEXT_BYTES) {
		struct pmemo_slot slot = { .kind_tid = PMEMO_KIND_TID(PMEMO_TEXT, 0) };

		memcpy(slot.text, name + position, length - position < PMEMO_TEXT_BYTES ? length - position : PMEMO_TEXT_BYTES);
		log_slots(cpu, &slot, 1);
	}
}

void log_words(int cpu, const uint32_t words[3])
{
	struct pmemo_slot slot = { .kind_tid = PMEMO_KIND_TID(PMEMO_TEXT, 0) };

	memcpy(slot.text, words, PMEMO_TEXT_BYTES);
	log_slots(cpu, &slot, 1);
}

static void discard_from_memory(size_t size)
{
	memmove(memory, memory + size, used - size);
	used -= size;
	on_disk += size;
}

static bool disk_has_space(size_t size)
{
	struct statvfs disk;

	if (on_disk + size - released > options.log_bytes)
		return false;
	/* A ramfs reports no size at all. */
	return statvfs(".", &disk) || !disk.f_blocks ||
	       (uint64_t)disk.f_bavail * disk.f_frsize >= size + MIN_FREE_BYTES;
}

void log_flush(void)
{
	close_chunk();
	while (used) {
		size_t position = on_disk % FILE_BYTES, size = used < FILE_BYTES - position ? used : FILE_BYTES - position;
		int file = disk_has_space(size) ? open(get_file_name(on_disk), O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
		ssize_t written;

		if (file < 0)
			return;
		written = pwrite(file, memory, size, position);
		close(file);
		if (written <= 0)
			return;
		discard_from_memory(written);
	}
}

/* While it is full nothing is drained, so the buffers overflow and account for the loss. */
bool log_is_full(void)
{
	return used >= MEMORY_BYTES;
}

uint64_t log_get_end_offset(void)
{
	close_chunk();
	return on_disk + used;
}

size_t log_read(uint64_t offset, char *output, size_t max_size)
{
	ssize_t size;
	int file;

	if (offset >= log_get_end_offset())
		return 0;
	if (offset >= on_disk) {
		size = log_get_end_offset() - offset < max_size ? log_get_end_offset() - offset : max_size;
		memcpy(output, memory + (offset - on_disk), size);
		return size;
	}
	file = open(get_file_name(offset), O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return 0;
	size = pread(file, output, on_disk - offset < max_size ? on_disk - offset : max_size, offset % FILE_BYTES);
	close(file);
	return size < 0 ? 0 : size;
}

/* The host has stored everything below `offset`. */
void log_release(uint64_t offset)
{
	if (offset <= released || offset > log_get_end_offset())
		return;
	for (uint64_t position = released / FILE_BYTES * FILE_BYTES; position + FILE_BYTES <= offset; position += FILE_BYTES)
		unlink(get_file_name(position));
	released = offset;
	if (offset > on_disk)
		discard_from_memory(offset - on_disk);
}
