/* Structs as parameters, as cells, as values, and as holders of pointers. */
#include <math.h>

#include "check.h"

#define N 53

typedef struct { double x, y; } vector;
typedef struct { vector position, velocity; float mass; char kind; } particle;
typedef struct { int n; struct { double dt, gravity[2]; } physics; double *height; } world;
typedef union { float number; uint32_t bits; } punned;

static struct { int steps; double field[N][8]; } state = {.steps = 3};
static particle particles[N];

static vector add(vector a, vector b) { a.x += b.x; a.y += b.y; return a; }
static vector scale(vector a, double by) { return (vector){.y = a.y * by, .x = a.x * by}; }
static void bounce(particle *p) { if (p->position.y < 0) p->velocity.y = fabs(p->velocity.y); }
static void split(double value, double *whole, int *sign) { *whole = floor(value); *sign = value < 0; }
static double ground(const world *w, int i) { return w->height[i % w->n] * w->physics.dt; }
static double slope(world w, int i) { return w.height[(i + 1) % w.n] - w.height[i] * w.physics.gravity[i % 2]; }

static void fall(const world *w, const world *none)
{
#pragma acc parallel loop copyin(w->height[0:w->n])
    for (int i = 0; i < w->n; i++) {
        particle p = particles[i];
        vector pull = {w->physics.gravity[0], w->physics.gravity[1]};
        p.velocity = add(p.velocity, scale(pull, w->physics.dt));
        p.position = i % 2 ? add(p.position, p.velocity) : p.position;
        p.position.y -= w->height[i] + (none ? none->physics.dt : 0) + scale(pull, 2).x;
        p.kind++;
        particles[i] = p;
        bounce(&particles[i]);
    }
}

int main(void)
{
    world w = {N, {0.125, {0.5, -9.75}}, noisy(N, 1)};
    for (int i = 0; i < N; i++)
        particles[i].position.y = particles[i].mass = 3 * noise(i);
    for (int step = 0; step < state.steps; step++) {
        fall(&w, NULL);
        w.physics.dt *= 2;
    }
    for (int i = 0; i < N; i += 13)
        printf("%a %a %d\n", particles[i].position.y, particles[i].velocity.y, particles[i].kind);

    double whole;
    int sign;
#pragma acc parallel loop private(whole, sign) copyin(w.height[:N])
    for (int i = 0; i < N; i++) {
        punned p = {.number = particles[i].mass}, q = p;
        q.bits ^= 1u << 31;
        split(particles[i].velocity.y, &whole, &sign);
        state.field[i][0] = q.number + whole + sign + state.steps;
        state.field[i][1] = ground(&w, i);
        state.field[i][2] = slope(w, i);
    }
    SHOW(state.field);

    /* A member that one region writes and the next reads. */
    struct { double total; int count; } tally = {1, 0};
#pragma acc data copy(tally)
    {
#pragma acc serial
        for (int i = 0; i < N; i++)
            tally.total += particles[i].mass, tally.count++;
#pragma acc parallel loop
        for (int i = 0; i < N; i++)
            state.field[i][3] = tally.total / tally.count;
    }
#pragma acc serial
    split(-2.5, &whole, &sign);
    printf("%a %d %a %g %d\n", tally.total, tally.count, state.field[5][3], whole, sign);
    return 0;
}
