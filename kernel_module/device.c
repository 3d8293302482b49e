// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * /dev/powermemo. A run belongs to the open file that started it and ends when
 * that file is released, so a killed daemon leaves nothing attached.
 */
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/poll.h>
#include <linux/rcupdate.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

#include "probes.h"
#include "ring.h"
#include "wifi.h"

/* Serialises starting and ending a run. */
static DEFINE_MUTEX(run_lock);
static struct file *owner;
static bool recording;

static bool owns_run(const struct file *file)
{
	/* Pairs with the release in start_run(): the rings exist. */
	return smp_load_acquire(&owner) == file;
}

static int start_run(struct file *file, struct pmemo_setup *setup)
{
	int error = owner ? -EBUSY : pmemo_rings_create(setup);

	if (error)
		return error;
	error = pmemo_probes_attach();
	if (error) {
		pmemo_rings_finish_losses();
		pmemo_rings_destroy();
		return error;
	}
	if (setup->ifindex && !pmemo_wifi_attach(setup->ifindex))
		setup->ifindex = 0;
	/* Pairs with the acquires in owns_run() and mark(). */
	smp_store_release(&owner, file);
	/* Likewise. */
	smp_store_release(&recording, true);
	return 0;
}

static void stop_run(void)
{
	if (!recording)
		return;
	WRITE_ONCE(recording, false);
	pmemo_wifi_detach();
	pmemo_probes_detach();
	synchronize_rcu();	/* for markers being written */
	pmemo_rings_finish_losses();
}

static long start(struct file *file, struct pmemo_setup __user *user)
{
	struct pmemo_setup setup;
	int error;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (copy_from_user(&setup, user, sizeof(setup)))
		return -EFAULT;
	if (setup.abi != PMEMO_ABI)
		return -EPROTO;
	mutex_lock(&run_lock);
	error = start_run(file, &setup);
	mutex_unlock(&run_lock);
	if (error)
		return error;
	return copy_to_user(user, &setup, sizeof(setup)) ? -EFAULT : 0;
}

static long stop(struct file *file)
{
	if (!owns_run(file))
		return -EPERM;
	mutex_lock(&run_lock);
	stop_run();
	mutex_unlock(&run_lock);
	return 0;
}

/* Open to every process. A marker always carries its writer's own thread id. */
static long mark(const struct pmemo_mark __user *user)
{
	struct pmemo_mark mark;
	bool begins, for_shell;

	if (copy_from_user(&mark, user, sizeof(mark)))
		return -EFAULT;
	if (mark.kind < PMEMO_BEGIN || mark.kind > PMEMO_SHELL_END)
		return -EINVAL;
	begins = mark.kind == PMEMO_BEGIN || mark.kind == PMEMO_SHELL_BEGIN;
	for_shell = mark.kind >= PMEMO_SHELL_BEGIN;

	rcu_read_lock();
	/* Pairs with the release in start_run(). */
	if (!smp_load_acquire(&recording)) {
		rcu_read_unlock();
		return -ENODATA;
	}
	pmemo_record(mark.kind, current->pid,
		     for_shell ? rcu_dereference(current->real_parent)->pid : 0,
		     begins ? mark.name : NULL, sizeof(mark.name));
	rcu_read_unlock();
	return 0;
}

static long pmemo_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	switch (command) {
	case PMEMO_IOC_MARK:
		return mark((void __user *)argument);
	case PMEMO_IOC_START:
		return start(file, (void __user *)argument);
	case PMEMO_IOC_STOP:
		return stop(file);
	default:
		return -ENOTTY;
	}
}

static int pmemo_mmap(struct file *file, struct vm_area_struct *vma)
{
	return owns_run(file) ? pmemo_rings_map(vma) : -EPERM;
}

static __poll_t pmemo_poll(struct file *file, poll_table *table)
{
	if (!owns_run(file))
		return EPOLLERR;
	poll_wait(file, &pmemo_half_full, table);
	return pmemo_rings_need_draining() ? EPOLLIN | EPOLLRDNORM : 0;
}

/* A mapping holds the file, so none is left by now. */
static int pmemo_release(struct inode *inode, struct file *file)
{
	if (!owns_run(file))
		return 0;
	mutex_lock(&run_lock);
	stop_run();
	pmemo_rings_destroy();
	WRITE_ONCE(owner, NULL);
	mutex_unlock(&run_lock);
	return 0;
}

static const struct file_operations pmemo_operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = pmemo_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = pmemo_mmap,
	.poll = pmemo_poll,
	.release = pmemo_release,
};

static struct miscdevice pmemo_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "powermemo",
	.fops = &pmemo_operations,
	.mode = 0666,
};
module_misc_device(pmemo_device);

MODULE_DESCRIPTION("Records context switches, markers and Wi-Fi frames for PowerMemo");
MODULE_LICENSE("Dual MIT/GPL");
