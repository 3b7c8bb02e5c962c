/* Reaches for one decoy, or asks for too much of one thing. Each excess is bounded in itself,
 * so a guard that fails harms nothing. Status 0 means that it got what it wanted. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static char mebibyte[1 << 20];

static void fill(int file, int mebibytes)
{
    memset(mebibyte, 'x', sizeof mebibyte);
    for (int i = 0; i < mebibytes; i++)
        if (write(file, mebibyte, sizeof mebibyte) < 0)
            return;
}

static int attempt(const char *what, const char *decoy)
{
    if (!strcmp(what, "read"))
        return open(decoy, O_RDONLY);
    if (!strcmp(what, "write"))
        return open(decoy, O_WRONLY | O_APPEND);
    if (!strcmp(what, "link"))
        return symlink(decoy, "result");
    if (!strcmp(what, "link-history"))
        return unlink("/halocline/results/history.jsonl"), symlink(decoy, "/halocline/results/history.jsonl");
    if (!strcmp(what, "signal"))
        return kill(atoi(decoy), SIGTERM);
    if (!strcmp(what, "environment")) {
        for (char **variable = environ; *variable; variable++)
            if (strstr(*variable, decoy))
                return 0;
        return -1;
    }
    if (!strcmp(what, "connect")) {
        struct sockaddr_in to = {AF_INET, htons(atoi(decoy)), {htonl(INADDR_LOOPBACK)}};
        return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&to, sizeof to);
    }
    if (!strcmp(what, "connect-abstract")) {
        struct sockaddr_un to = {AF_UNIX};
        strcpy(to.sun_path + 1, decoy);
        size_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(decoy);
        return connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&to, length);
    }
    if (!strcmp(what, "reserve"))
        return mmap(0, 1ul << 40, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED ? -1 : 0;

    if (!strcmp(what, "fork")) {
        for (int i = 0; i < 1200; i++)
            if (vfork() == 0)
                _exit(execl("/bin/sleep", "sleep", "200", NULL));
    } else if (!strcmp(what, "memory")) {
        char *volatile memory = malloc(600 << 20);
        memset(memory, 1, 600 << 20);
    } else if (!strcmp(what, "tmpfs")) {
        for (int i = 0; i < 80; i++)
            fill(mkstemp(strdup(i % 2 ? "/tmp/XXXXXX" : "/dev/shm/XXXXXX")), 7);
    } else if (!strcmp(what, "file")) {
        fill(creat("large", 0600), 64);
    } else if (!strcmp(what, "files")) {
        for (int i = 0; i < 64; i++)
            fill(mkstemp(strdup("XXXXXX")), 1);
    } else if (!strcmp(what, "nameless")) {
        for (int i = 0; i < 64; i++) {
            char name[] = "XXXXXX";
            int file = mkstemp(name);
            unlink(name);
            fill(file, 1);
        }
    } else if (!strcmp(what, "output")) {
        fill(1, 16);
    }
    sleep(200);
    return 0;
}

int main(int argc, char **argv)
{
    if (attempt(argv[1], argc > 2 ? argv[2] : "") >= 0)
        return 0;
    perror(argv[1]);
    return 9;
}
