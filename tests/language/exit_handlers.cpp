// What runs at exit runs in the serial build's order, and may still use the device.
#include <cstdio>
#include <cstdlib>

static double cells[64];

static void report(const char *who)
{
    double sum = 0;
#pragma acc parallel loop copy(cells) reduction(+:sum)
    for (int i = 0; i < 64; i++)
        sum += cells[i] += i;
    std::printf("%s %g\n", who, sum);
}

struct Reporter {
    const char *name;
    ~Reporter() { report(name); }
};

static Reporter global{"global"};

int main()
{
    std::atexit([] { report("first handler"); });
    static Reporter local{"local"};
    std::atexit([] { report("second handler"); });
    report("main");
    std::exit(0);
}
