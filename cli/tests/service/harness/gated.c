/* Prints "up", waits for the test to lengthen its gate, writes as many files as its argument
 * says, and prints "done". */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int gate = creat("gate", 0600);
    puts("up");
    for (int waited = 0; lseek(gate, 0, SEEK_END) == 0 && waited < 90000; waited++)
        usleep(10000);
    unlink("gate");
    for (int i = 0; argc > 1 && i < atoi(argv[1]); i++) {
        char name[32];
        sprintf(name, "out%d", i);
        FILE *file = fopen(name, "w");
        if (!file || fprintf(file, "%d", i) < 0 || fclose(file))
            return 1;
    }
    puts("done");
}
