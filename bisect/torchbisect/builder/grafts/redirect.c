/* Linked into every graft. A library calls its hidden functions directly, so loading first does not replace
   them: each gets a jump to the graft's version instead. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, STATUS = 125 };

struct redirection {
  uint8_t *stock, *grafted;
};
extern const struct redirection torchbisect_functions[], torchbisect_pointers[];

static void give_up(const char *why) {
  fprintf(stderr, "%s\n", why);
  _exit(STATUS);
}

/* Stands in for each function that the graft mentions and the wheel lacks. Most are never called. */
void torchbisect_missing(void) { give_up("The graft called a function that the wheel lacks"); }

static void leave(int status, void *unused) {
  fflush(NULL);
  _exit(status);
}

/* The library and the graft have both made the grafted files' variables and registered what those hold, so undoing
   that at exit would crash. This file is linked last, which puts this handler ahead of their destructors. */
__attribute__((constructor)) static void skip_destructors(void) { on_exit(leave, NULL); }

__attribute__((constructor(101))) static void redirect(void) {
  for (const struct redirection *each = torchbisect_functions; each->stock; each++) {
    uint8_t jump[14] = {0xFF, 0x25}; /* jmp *0(%rip), and then the address */
    memcpy(jump + 6, &each->grafted, 8);
    uint8_t *page = (uint8_t *)((uintptr_t)each->stock / PAGE * PAGE);
    if (mprotect(page, each->stock + sizeof jump - page, PROT_READ | PROT_WRITE | PROT_EXEC))
      give_up("The graft may not change the library's code");
    memcpy(each->stock, jump, sizeof jump);
  }
  for (const struct redirection *each = torchbisect_pointers; each->stock; each++)
    memcpy(each->stock, each->grafted, 8);
}
