/* Each new bound makes the runtime build code, while the program forks and waits for any child. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t signals;
static void count(int number) { signals += number == SIGCHLD; }

int main(void) {
  int strangers = 0, n = atoi(getenv("CELLS"));
  double *u = calloc(n, sizeof *u);
  signal(SIGCHLD, count);
#pragma acc data copy(u[0:n])
  for (int t = 0; t < 120; t++) {
#pragma acc parallel loop
    for (int i = t / 4; i < n; i++) u[i] = 0.5 * u[i] + i;
#pragma acc update self(u[0:1])
    pid_t child = fork();
    if (child == 0) exit(0);
    for (pid_t ended; (ended = wait(0)) > 0;) strangers += ended != child;
  }
  printf("%d strangers, %d signals\n", strangers, signals);
}
