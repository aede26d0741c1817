/* Records which functions of a loaded library are entered. Each gets a breakpoint that removes itself, so a
   function costs one signal however often it runs, and a crash loses nothing. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <ucontext.h>
#include <unistd.h>

enum { BREAKPOINT = 0xCC, MOST_LIBRARIES = 64, PAGE = 4096 };

struct function {
  uint64_t offset, label;
};

static struct library {
  uint8_t *base, *originals;
  const struct function *functions;
  size_t count;
} libraries[MOST_LIBRARIES];
static int watched, records = -1;

static int by_offset(const void *offset, const void *function) {
  uint64_t one = *(const uint64_t *)offset, other = ((const struct function *)function)->offset;
  return (one > other) - (one < other);
}

static void record(uint64_t label) {
  char line[24], *first = line + sizeof line;
  *--first = '\n';
  do *--first = '0' + label % 10;
  while (label /= 10);
  (void)!write(records, first, line + sizeof line - first);
}

static void on_trap(int number, siginfo_t *info, void *context) {
  greg_t *next = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
  uint8_t *at = (uint8_t *)*next - 1;
  for (struct library *each = libraries; each < libraries + watched; each++) {
    uint64_t offset = at - each->base;
    const struct function *found = bsearch(&offset, each->functions, each->count, sizeof *found, by_offset);
    if (found) {
      /* Several threads may have met it at once. */
      if (__atomic_exchange_n(at, each->originals[found - each->functions], __ATOMIC_SEQ_CST) == BREAKPOINT)
        record(found->label);
      --*next;
      return;
    }
  }
  signal(number, SIG_DFL);
  raise(number);
}

/* What runs as the process ends is the same for every script. */
void torchbisect_stop(void) { records = -1; }

/* 0 while the library is not loaded, 1 once it is watched, and -1 if it cannot be. */
int torchbisect_watch(const char *path, const char *table, const char *output) {
  struct link_map *map;
  struct stat status;
  void *handle = dlopen(path, RTLD_NOLOAD | RTLD_LAZY);
  if (!handle) return 0;
  int file = open(table, O_RDONLY | O_CLOEXEC);
  if (file < 0 || fstat(file, &status) || watched == MOST_LIBRARIES || dlinfo(handle, RTLD_DI_LINKMAP, &map))
    return -1;
  const struct function *functions = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (functions == MAP_FAILED) return -1;
  size_t count = status.st_size / sizeof *functions;
  struct library library = {(uint8_t *)map->l_addr, malloc(count), functions, count};
  uint64_t first = functions[0].offset / PAGE * PAGE, size = functions[count - 1].offset + 1 - first;
  if (!library.originals || mprotect(library.base + first, size, PROT_READ | PROT_WRITE | PROT_EXEC)) return -1;
  if (records < 0) records = open(output, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};
  sigaction(SIGTRAP, &action, NULL);
  for (size_t at = 0; at < count; at++) library.originals[at] = library.base[functions[at].offset];
  libraries[watched++] = library;
  for (size_t at = 0; at < count; at++) library.base[functions[at].offset] = BREAKPOINT;
  return 1;
}
