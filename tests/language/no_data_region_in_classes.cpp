// Time loops with no data region, whose host code reaches the arrays in the ways that C++ adds.
#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <memory>
#include <numeric>
#include <vector>

#include "check.h"

constexpr int cells(int blocks) { return 100 * blocks; }

struct Settings {
    double rate;
    int steps;
};

static void smooth(double *to, const double *from, int n, Settings settings)
{
#pragma acc parallel loop copyin(from[0:n]) copy(to[0:n])
    for (int i = 1; i < n - 1; i++)
        to[i] = from[i] + settings.rate * (from[i - 1] - 2 * from[i] + from[i + 1]);
}

class Rod {
    std::vector<double> now, next;
    Settings settings{0.25, 12};
    double time = 0;

public:
    explicit Rod(int n) : now(n), next(n)
    {
        for (int i = 0; i < n; i++)
            now[i] = noise(i);
    }
    int size() const { return now.size(); }
    double &operator()(int i) { return now[i]; }
    double middle() const { return now[size() / 2]; }
    double total() const { return std::accumulate(now.begin(), now.end(), 0.0); }
    void flip() { now.swap(next); }
    void step()
    {
        smooth(next.data(), now.data(), size(), settings);
        flip();
        time += settings.rate;
    }
    void run()
    {
        for (int done = 0; done < settings.steps; done++)
            step();
    }
    virtual void heat(int at) { now[at] += time; }
};

// Its constructor and its destructor look at an array.
struct Watch {
    const double *cell;
    Watch(const double *watched) : cell(watched) { printf("from %a", *cell); }
    ~Watch() { printf(" to %a\n", *cell); }
};

static double grid[cells(2)];
static double plus(double x, double more = grid[9]) { return x + more; }

template <class T> static void halve(T *values, int n)
{
    for (int pass = 0; pass < 3; pass++) {
#pragma acc parallel loop copy(values[0:n])
        for (int i = 0; i < n; i++)
            values[i] = values[i] / 2 + 1;
        values[pass] += values[5];
    }
}

static void stir()
{
#pragma acc parallel loop
    for (int i = 0; i < cells(2); i++)
        grid[i] = grid[i] * 0.75 + i;
}

static void without_clauses()
{
    constexpr int N = cells(3);
    double *u = noisy(N, 1), *v = noisy(N, 2);
    // The allocations stay, whichever part of them a region uses.
    for (int step = 0; step < 12; step++) {
#pragma acc kernels
        for (int i = 0; i < 2; i++)
            v[i] = step;
#pragma acc parallel loop
        for (int i = 2; i < N - 1; i++)
            v[i] = (u[i - 1] + u[i + 1]) / 2;
        if (step % 4 == 1) {
#pragma acc parallel loop copy(v[10:100])
            for (int i = 10; i < 110; i++)
                v[i] += 1;
        }
        double *swap = u;
        u = v, v = swap;
        if (step == 5)
            u[N - 1] += u[200];
        if (step == 8)
            u = (double *)realloc(u, 2 * N * sizeof *u);
    }
    show_bytes("u", u, N * sizeof *u);
    show_bytes("v", v, N * sizeof *v);

    // Only the allocations bound what these subscripts and rows may be.
    double *rows[4] = {u, v, noisy(N, 3), noisy(N, 4)};
    std::vector<double *> table(rows, rows + 4);
    std::vector<int> order(N);
    for (int step = 0; step < 4; step++) {
        order[step] = N - 1 - step;
#pragma acc parallel loop
        for (int j = 0; j < 4; j++)
            for (int i = 4; i < N - 4; i++)
                table[j][i] += table[j][order[i % 4]];
        rows[2][0] += rows[3][9];
    }
    for (double *row : rows)
        show_bytes("row", row, N * sizeof *row);
}

int main()
{
    auto rod = std::make_unique<Rod>(cells(3));
    Rod &same = *rod, *pointer = rod.get();
    rod->run();
    for (int step = 0; step < 24; step++) {
        auto start = std::chrono::steady_clock::now();
        same.step();
        std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
        if (step == 3)
            std::cout << std::setprecision(17) << same(7) << ' ' << (spent.count() >= 0) << std::endl;
        if (step == 6)
            (*pointer)(40) += pointer->middle();
        if (step == 9)
            rod->heat(50);
        if (step == 12)
            std::swap(same(1), same(2));
        if (step % 5 == 0 && same.total() > 0)
            std::cout << same.total() << '\n';
        if (step == 18) {
            Rod copy = same;
            copy.run();
            std::cout << copy.total() << '\n';
        }
    }
    std::cout << same.total() << '\n';

    double &probe = grid[3], largest = 0, *row = grid;
    auto peek = [&](int at) { return grid[at]; };
    for (int step = 0; step < 40; step++) {
        constexpr int last = cells(2) - 1;
        stir();
        switch (step) {
        case 2: largest = std::max(largest, probe); break;
        case 6: largest += std::max(row[last], grid[4]); break;
        case 10: std::swap(row[1], row[last]); break;
        case 14: largest += peek(5); break;
        case 18: largest = plus(largest); break;
        }
        if (step == 22)
            for (double &cell : grid)
                cell += 1;
        if (step == 26) {
            Watch watch(grid + 8);
            stir();
        }
        if (step == 30) {
            std::vector<double> scratch(cells(2));
            for (int pass = 0; pass < 2; pass++)
                smooth(scratch.data(), grid, cells(2), {0.5, 0});
            largest += scratch[17];
        }
    }
    try {
        for (int step = 0;; step++) {
            stir();
            if (step == 2)
                throw step;
        }
    } catch (int) {
        printf("%a %a\n", largest, grid[11]);
    }

    std::vector<double> u(grid, grid + cells(2)), v(u.size());
    for (int step = 0, n = u.size(); step < 9; step++) {
#pragma acc parallel loop
        for (int i = 1; i < n - 1; i++)
            v[i] = (u[i - 1] + u[i + 1]) / 2;
        std::swap(u, v);
        if (step == 4)
            u[0] = u.at(1) + v.front();
    }
    show_bytes("u", u.data(), sizeof grid);

    without_clauses();

    float singles[50] = {1, 2, 3};
    halve(singles, 50), halve(grid, cells(2));
    SHOW(singles), SHOW(grid);
}
