#include "../check.h"

#define N 120

struct constants { double gravity; int order; };

extern double dt, table[], *field;
extern struct constants constants;
extern int last_cell;

#pragma acc routine seq
double force(int i);
void set_up(void), relax(double *to, const double *from, int n);
double now(void);

static inline double twice(double x) { return 2 * x; }
