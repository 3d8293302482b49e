// SPDX-License-Identifier: GPL-2.0
/* A GPIO chip with two lines, which tells the kernel's log when one is set. */
#include <linux/gpio/driver.h>
#include <linux/module.h>

static void set(struct gpio_chip *chip, unsigned int line, int level)
{
	printk(KERN_DEBUG "witness %u %d %llu\n", line, level, ktime_get_boottime_ns());
}

static int as_output(struct gpio_chip *chip, unsigned int line, int level)
{
	return 0;
}

static struct gpio_chip chip = {
	.label = "witness", .owner = THIS_MODULE, .base = -1, .ngpio = 2, .set = set, .direction_output = as_output,
};

static int __init start(void)
{
	return gpiochip_add_data(&chip, NULL);
}

static void __exit end(void)
{
	gpiochip_remove(&chip);
}

module_init(start);
module_exit(end);
MODULE_DESCRIPTION("A GPIO chip for tests");
MODULE_LICENSE("GPL");
