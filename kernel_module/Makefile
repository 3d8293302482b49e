# SPDX-License-Identifier: MIT OR GPL-2.0-only
# For another kernel: make KDIR=its/build/folder ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-
# KERNEL_SRC is Yocto's name for it.
KDIR ?= $(or $(KERNEL_SRC),/lib/modules/$(shell uname -r)/build)

# The module needs no BTF, so the build needs no pahole.
modules modules_install clean:
	$(MAKE) -C $(KDIR) M=$(CURDIR) CONFIG_DEBUG_INFO_BTF_MODULES= $@

.PHONY: modules modules_install clean
