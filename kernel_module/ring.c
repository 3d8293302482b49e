// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * One ring for each CPU. Only that CPU writes to it, with interrupts off, and
 * only the daemon reads it, so neither side takes a lock.
 */
#include <linux/irq_work.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/percpu.h>
#include <linux/timekeeping.h>
#include <linux/vmalloc.h>

#include "ring.h"

/* The daemon can write to the page and the slots, so nothing is indexed by what they hold. */
struct pmemo_ring {
	struct pmemo_ring_page *page;
	struct pmemo_slot *slots;
	u32 head;
	u32 lost;
	bool announced;
};

DECLARE_WAIT_QUEUE_HEAD(pmemo_half_full);
static DEFINE_PER_CPU(struct pmemo_ring, pmemo_rings);
static u32 ring_slots;
static unsigned long ring_bytes;
static struct irq_work wake_work;

static void wake_daemon(struct irq_work *work)
{
	wake_up_interruptible(&pmemo_half_full);
}

static u32 count_used_slots(const struct pmemo_ring *ring)
{
	/* Pairs with the daemon's release: it has finished with the slots below tail. */
	return min(ring->head - smp_load_acquire(&ring->page->tail), ring_slots);
}

static struct pmemo_slot *next_slot(struct pmemo_ring *ring)
{
	return &ring->slots[ring->head++ & (ring_slots - 1)];
}

static void put_record(struct pmemo_ring *ring, u64 time_ns, enum pmemo_kind kind, u32 tid, u32 arg)
{
	struct pmemo_slot *slot = next_slot(ring);

	slot->time_ns = time_ns;
	slot->arg = arg;
	slot->kind_tid = PMEMO_KIND_TID(kind, tid);
}

static void put_text(struct pmemo_ring *ring, const char *text, size_t length)
{
	size_t offset;

	for (offset = 0; offset < length; offset += PMEMO_TEXT_BYTES) {
		struct pmemo_slot *slot = next_slot(ring);

		memset(slot->text, 0, PMEMO_TEXT_BYTES);
		memcpy(slot->text, text + offset, min_t(size_t, length - offset, PMEMO_TEXT_BYTES));
		slot->kind_tid = PMEMO_KIND_TID(PMEMO_TEXT, 0);
	}
}

static void publish(struct pmemo_ring *ring)
{
	/* Pairs with the daemon's acquire: the slots below head are complete. */
	smp_store_release(&ring->page->head, ring->head);
}

/*
 * Called from any context but NMI, with a runqueue locked too: no sleeping, no
 * wake-ups. Two slots always stay free, to mark a loss and its end.
 */
void pmemo_record_data(enum pmemo_kind kind, u32 tid, u32 arg, const void *data, size_t length)
{
	u32 needed = 1 + DIV_ROUND_UP(length, PMEMO_TEXT_BYTES), used;
	struct pmemo_ring *ring;
	unsigned long flags;
	u64 time_ns;

	local_irq_save(flags);
	ring = this_cpu_ptr(&pmemo_rings);
	if (unlikely(!ring->page))
		goto out;
	used = count_used_slots(ring);
	/* Resuming only at half keeps a loss in one piece. */
	if (unlikely(ring->lost && used >= ring_slots / 2)) {
		ring->lost += ring->lost != U32_MAX;
		goto out;
	}

	time_ns = ktime_get_boot_fast_ns();
	if (unlikely(ring->lost)) {
		put_record(ring, time_ns, PMEMO_REGAINED, 0, ring->lost);
		ring->lost = 0;
		used++;
	}
	if (unlikely(used + needed + 2 > ring_slots)) {
		put_record(ring, time_ns, PMEMO_LOST, 0, 1);
		ring->lost = 1;
	} else {
		put_record(ring, time_ns, kind, tid, arg);
		put_text(ring, data, length);
	}
	publish(ring);

	if (used < ring_slots / 2) {
		ring->announced = false;
	} else if (!ring->announced) {
		ring->announced = true;
		irq_work_queue(&wake_work);
	}
out:
	local_irq_restore(flags);
}

bool pmemo_rings_need_draining(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		const struct pmemo_ring *ring = per_cpu_ptr(&pmemo_rings, cpu);

		if (ring->page && count_used_slots(ring) >= ring_slots / 2)
			return true;
	}
	return false;
}

/* Called once nothing writes any more: gives each loss that is still open its count. */
void pmemo_rings_finish_losses(void)
{
	int cpu;

	irq_work_sync(&wake_work);
	for_each_possible_cpu(cpu) {
		struct pmemo_ring *ring = per_cpu_ptr(&pmemo_rings, cpu);

		if (ring->lost) {
			put_record(ring, ktime_get_boot_fast_ns(), PMEMO_REGAINED, 0, ring->lost);
			ring->lost = 0;
			publish(ring);
		}
	}
}

int pmemo_rings_create(struct pmemo_setup *setup)
{
	int cpu;

	if (!is_power_of_2(setup->slots) || setup->slots < PMEMO_MIN_SLOTS ||
	    setup->slots > PMEMO_MAX_SLOTS)
		return -EINVAL;
	ring_slots = setup->slots;
	ring_bytes = PAGE_SIZE + PAGE_ALIGN(ring_slots * sizeof(struct pmemo_slot));
	setup->ring_bytes = ring_bytes;
	setup->cpus = cpumask_last(cpu_present_mask) + 1;
	init_irq_work(&wake_work, wake_daemon);

	for (cpu = 0; cpu < setup->cpus; cpu++) {
		struct pmemo_ring *ring;

		if (!cpu_possible(cpu))
			continue;
		ring = per_cpu_ptr(&pmemo_rings, cpu);
		ring->page = vmalloc_user(ring_bytes);
		if (!ring->page) {
			pmemo_rings_destroy();
			return -ENOMEM;
		}
		ring->slots = (void *)ring->page + PAGE_SIZE;
	}
	return 0;
}

void pmemo_rings_destroy(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		struct pmemo_ring *ring = per_cpu_ptr(&pmemo_rings, cpu);

		vfree(ring->page);
		*ring = (struct pmemo_ring){};
	}
}

int pmemo_rings_map(struct vm_area_struct *vma)
{
	unsigned long pages = ring_bytes >> PAGE_SHIFT, cpu = vma->vm_pgoff / pages;

	if (vma->vm_pgoff % pages || cpu >= nr_cpu_ids || !cpu_possible(cpu) ||
	    !per_cpu(pmemo_rings, cpu).page)
		return -EINVAL;
	return remap_vmalloc_range(vma, per_cpu(pmemo_rings, cpu).page, 0);
}
