// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The kernel's tracepoints. They are attached only during a run, and no probe may sleep. */
#include <linux/binfmts.h>
#include <linux/sched.h>
#include <linux/smp.h>
#include <linux/tracepoint.h>
#include <trace/events/power.h>
#include <trace/events/sched.h>
#include <trace/events/task.h>

#include "probes.h"
#include "ring.h"

#ifdef PMEMO_SWITCH_HAS_STATE
static void on_sched_switch(void *data, bool preempt, struct task_struct *prev,
			    struct task_struct *next, unsigned int prev_state)
#else
static void on_sched_switch(void *data, bool preempt, struct task_struct *prev,
			    struct task_struct *next)
#endif
{
	pmemo_record(PMEMO_SWITCH, prev->pid, next->pid, NULL, 0);
}

static void on_sched_process_fork(void *data, struct task_struct *parent,
				  struct task_struct *child)
{
	pmemo_record(child->pid == child->tgid ? PMEMO_FORK : PMEMO_THREAD, child->pid,
		     parent->pid, NULL, 0);
	/* Newer kernels name their own threads without a rename. */
	if (child->flags & PF_KTHREAD)
		pmemo_record(PMEMO_NAME, child->pid, child->tgid, child->comm, TASK_COMM_LEN);
}

static void on_sched_process_exec(void *data, struct task_struct *task, pid_t old_pid,
				  struct linux_binprm *program)
{
	pmemo_record(PMEMO_EXEC, task->pid, task->tgid, task->comm, TASK_COMM_LEN);
}

#ifdef PMEMO_EXIT_HAS_GROUP_DEAD
static void on_sched_process_exit(void *data, struct task_struct *task, bool group_dead)
#else
static void on_sched_process_exit(void *data, struct task_struct *task)
#endif
{
	/* The name too, in case its fork records were lost. */
	pmemo_record(PMEMO_NAME, task->pid, task->tgid, task->comm, TASK_COMM_LEN);
	pmemo_record(PMEMO_EXIT, task->pid, task->tgid, NULL, 0);
}

static void on_task_rename(void *data, struct task_struct *task, const char *name)
{
	pmemo_record(PMEMO_NAME, task->pid, task->tgid, name, TASK_COMM_LEN - 1);
}

/* In suspend to RAM the clock stands still from syscore_suspend until syscore_resume ends. */
static void on_suspend_resume(void *data, const char *step, int state, bool start)
{
	if (!strcmp(step, "machine_suspend") ||
	    !strcmp(step, start ? "syscore_suspend" : "syscore_resume"))
		pmemo_record(start ? PMEMO_SUSPEND : PMEMO_RESUME, 0, 0, NULL, 0);
}

static struct pmemo_hook hooks[] = {
	{ "sched_process_fork", on_sched_process_fork },
	{ "sched_process_exec", on_sched_process_exec },
	{ "sched_process_exit", on_sched_process_exit },
	{ "task_rename", on_task_rename },
	{ "suspend_resume", on_suspend_resume },
	{ "sched_switch", on_sched_switch },
	{ }
};

/* Probes are registered untyped. This stops the build on a kernel whose signatures differ. */
static void check_signatures(void)
{
	check_trace_callback_type_sched_process_fork(on_sched_process_fork);
	check_trace_callback_type_sched_process_exec(on_sched_process_exec);
	check_trace_callback_type_sched_process_exit(on_sched_process_exit);
	check_trace_callback_type_task_rename(on_task_rename);
	check_trace_callback_type_suspend_resume(on_suspend_resume);
	check_trace_callback_type_sched_switch(on_sched_switch);
}

/* These tracepoints are not exported, so they are looked up by name. */
static void find_hook(struct tracepoint *point, void *list)
{
	struct pmemo_hook *hook;

	for (hook = list; hook->name; hook++)
		if (!strcmp(point->name, hook->name))
			hook->point = point;
}

/* All that are not optional, or none. */
int pmemo_hooks_attach(struct pmemo_hook *list)
{
	struct pmemo_hook *hook;

	for_each_kernel_tracepoint(find_hook, list);
	for (hook = list; hook->name; hook++) {
		int error = hook->point ?
			tracepoint_probe_register(hook->point, hook->probe, NULL) : -ENOENT;

		if (error && !hook->optional) {
			pmemo_hooks_detach(list);
			return error;
		}
		hook->attached = !error;
	}
	return 0;
}

/* Returns once no probe is running any more. */
void pmemo_hooks_detach(struct pmemo_hook *list)
{
	struct pmemo_hook *hook;

	for (hook = list; hook->name; hook++) {
		if (hook->attached)
			tracepoint_probe_unregister(hook->point, hook->probe, NULL);
		hook->attached = false;
	}
	tracepoint_synchronize_unregister();
}

/* Records the running task of a CPU that never switches. */
static void record_current(void *data)
{
	pmemo_record(PMEMO_SWITCH, current->pid, current->pid, NULL, 0);
}

int pmemo_probes_attach(void)
{
	int error = pmemo_hooks_attach(hooks);

	check_signatures();
	if (!error)
		on_each_cpu(record_current, NULL, 1);
	return error;
}

void pmemo_probes_detach(void)
{
	pmemo_hooks_detach(hooks);
}
