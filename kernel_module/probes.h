/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#ifndef POWERMEMO_PROBES_H
#define POWERMEMO_PROBES_H

#include <linux/types.h>

/* A tracepoint, in a list that ends with one of no name. */
struct pmemo_hook {
	const char *name;
	void *probe;
	struct tracepoint *point;
	bool optional, attached;
};

int pmemo_hooks_attach(struct pmemo_hook *list);
void pmemo_hooks_detach(struct pmemo_hook *list);
int pmemo_probes_attach(void);
void pmemo_probes_detach(void);

#endif
