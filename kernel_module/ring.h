/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#ifndef POWERMEMO_RING_H
#define POWERMEMO_RING_H

#include <linux/mm_types.h>
#include <linux/string.h>
#include <linux/wait.h>

#include "powermemo.h"

extern wait_queue_head_t pmemo_half_full;

int pmemo_rings_create(struct pmemo_setup *setup);
void pmemo_rings_finish_losses(void);
void pmemo_rings_destroy(void);
int pmemo_rings_map(struct vm_area_struct *vma);
bool pmemo_rings_need_draining(void);
void pmemo_record_data(enum pmemo_kind kind, u32 tid, u32 arg, const void *data, size_t length);

static inline void pmemo_record(enum pmemo_kind kind, u32 tid, u32 arg, const char *text,
				size_t max_size)
{
	pmemo_record_data(kind, tid, arg, text, text ? strnlen(text, max_size) : 0);
}

#endif
