/* A program of known shape: its functions spin for set parts of its CPU time, which the kernel measures. */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static double cpu_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

KEEP static void spin(double seconds)
{
	for (double end = cpu_s() + seconds; cpu_s() < end;)
		for (volatile int n = 0; n < 200000; n++)
			;
}

#ifdef LIBRARY
KEEP void in_library(double seconds) { spin(seconds); }
#else
void in_library(double seconds);
/* What a C++ compiler would call codec::Frame::decode(int). */
void decode(void) __asm__("_ZN5codec5Frame6decodeEi");

KEEP void decode(void) { spin(0.2); }
KEEP static void light(void) { spin(0.2); }
KEEP static void heavy(void) { spin(0.4); light(); }
KEEP static void *worker(void *unused) { spin(0.3); return unused; }
KEEP static void forked(void) { spin(0.2); }

/* Counts down in x86-64, with a frame: push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
KEEP static void generated(void)
{
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3 };
	unsigned char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char name[32];
	FILE *map;

	__builtin_memcpy(page, code, sizeof(code));
	sprintf(name, "/tmp/perf-%d.map", getpid());
	fprintf(map = fopen(name, "w"), "%lx %zx JS:*hot loop.js:1\n", (unsigned long)page, sizeof(code));
	fclose(map);
	for (double end = cpu_s() + 0.2; cpu_s() < end;)
		((void (*)(long))page)(1000000);
}

int main(void)
{
	pthread_t thread;

	if (!fork())
		return forked(), 0;
	pthread_create(&thread, NULL, worker, NULL);
	heavy();
	light();
	in_library(0.3);
	decode();
	generated();
	pthread_join(thread, NULL);
	return wait(NULL) < 0;
}
#endif
