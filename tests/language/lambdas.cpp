// Lambdas that regions call, make and stand in, and the host's own control flow around them.
#include <cmath>
#include <iostream>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "check.h"

template <typename Body> static void for_each(int count, Body body)
{
#pragma acc parallel loop
    for (int i = 0; i < count; i++)
        body(i);
}

template <int Step, typename Term> static long total(int count, const Term &term)
{
    long sum = 0;
#pragma acc parallel loop reduction(+:sum)
    for (int i = 0; i < count; i += Step) {
        if constexpr (Step > 1)
            sum += 1;
        term(i, sum);
    }
    return sum;
}

class Rod {
public:
    explicit Rod(int cells) : now(cells), next(cells) {}
    void step()
    {
        for_each(now.size() - 2, [this](int k) {
            const int i = k + 1;
            next[i] = now[i] + rate * (now[i - 1] - 2 * now[i] + now[i + 1]);
        });
        now.swap(next);
    }
    std::vector<double> now, next;

private:
    double rate = 0.2;
};

int main()
{
    const auto [rows, columns] = std::make_tuple(12, 31);
    int cells = rows * columns;
    double *a = noisy(cells, 1), *b = noisy(cells, 2), factor = 1.5;

#pragma acc data copy(a[0:cells], b[0:cells])
    {
        for_each(cells, [=](int i) { a[i] = factor * a[i] + b[i]; });
        factor = 0.25;
        for_each(cells, [&, half = cells / 2](auto i) {
            if (i < half)
                b[i] -= factor * a[cells - 1 - i];
        });
        std::cout << total<1>(cells, [=](int i, long &sum) { sum += long(100 * a[i]); }) << ' '
                  << total<3>(cells, [&](int i, long &sum) { sum += b[i] > factor; }) << std::endl;

#pragma acc parallel loop collapse(2)
        for (int j = 1; j < rows - 1; j++)
            for (int i = 1; i < columns - 1; i++) {
                auto at = [&](int down, int right) {
                    const int width = cells / 12;
                    return a[(j + down) * width + i + right];
                };
                b[j * columns + i] = at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1);
            }

        auto scale = [&](double by) {
#pragma acc parallel loop
            for (int i = 0; i < cells; i++)
                a[i] *= by + factor;
        };
        for (double by : {2.0, 3.0})
            try {
#pragma acc data present(a[0:cells])
                {
                    scale(by);
                    throw std::runtime_error("left early");
                }
            } catch (const std::exception &error) {
                std::cout << error.what() << std::endl;
            }
    }
    show_bytes("a", a, cells * sizeof *a);
    show_bytes("b", b, cells * sizeof *b);

    Rod rod(64);
    rod.now[30] = 1;
    for (int step = 0; step < 5; step++)
        rod.step();
    show_bytes("rod", rod.now.data(), 64 * sizeof(double));
}
