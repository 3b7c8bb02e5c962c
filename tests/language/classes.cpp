// Members and `this`, operators, bases, constructors, references and the standard containers.
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <limits>
#include <memory>
#include <vector>

#include "check.h"

#ifndef _OPENACC
#define restrict
#endif

namespace physics {
constexpr int weights[3] = {1, 2, 1};
double gravity = 9.81;
enum class Wall { Open, Closed };

struct Vec {
    double x = 0, y = 1;
    Vec() = default;
    Vec(double x, double y = 0.5) : x(x), y(y) {}
    Vec &operator+=(const Vec &other)
    {
        x += other.x;
        y += other.y;
        return *this;
    }
    Vec beyond(const Vec &other) const { return Vec(*this) += other; }
    double across() const { return x; }
    explicit operator double() const { return std::sqrt(x * x + y * y); }
};
inline Vec operator+(Vec a, const Vec &b) { return a += b; }
inline Vec operator*(double factor, const Vec &a) { return {factor * a.x, factor * a.y}; }
} // namespace physics

struct Shape {
    int rows, columns;
    int cells() const { return rows * columns; }
};

template <typename T> class Grid : public Shape {
public:
    Grid(int rows, int columns) : Shape{rows, columns}, data(new T[rows * columns]())
    {
#pragma acc enter data copyin(this, data[0:cells()])
    }
    ~Grid()
    {
#pragma acc exit data delete(data[0:cells()], this[0:1])
        delete[] data;
    }
    T &operator()(int j, int i) { return data[j * columns + i]; }
    const T &operator()(int j, int i) const { return data[j * columns + i]; }

    void fill(T scale)
    {
#pragma acc parallel loop collapse(2) present(this)
        for (int j = 0; j < rows; j++)
            for (int i = 0; i < columns; i++)
                (*this)(j, i) = scale * static_cast<T>(noise(j * columns + i));
    }
    T smoothed(int j, int i) const
    {
        T sum{};
        for (int k = 0; k < 3; k++)
            sum += physics::weights[k] * (*this)(j, std::clamp(i + k - 1, 0, columns - 1));
        return sum / 4;
    }
    void show(const char *name)
    {
#pragma acc update self(data[0:cells()])
        show_bytes(name, data, cells() * sizeof(T));
    }

private:
    T *data;
};

template <typename T> static void relax(T &change)
{
    Grid<T> a(19, 37), b(19, 37);
    a.fill(3);
#pragma acc parallel loop reduction(max:change)
    for (int j = 0; j < a.rows; j++)
        for (int i = 0; i < a.columns; i++) {
            T &cell = b(j, i);
            cell = a.smoothed(j, i);
            change = std::max(change, std::abs(cell - a(j, i)));
        }
    b.show("smoothed");
}

class Filter {
public:
    void apply(double *restrict values)
    {
#pragma acc parallel loop reduction(+:clipped) copy(values[0:100])
        for (int i = 0; i < 100; i++) {
            values[i] = std::min({values[i] * taps[i % 2], tap(i + 1), 0.9});
            this->clipped += values[i] == 0.9;
        }
#pragma acc serial
        peak = taps[0] + clipped;
    }
    double tap(int at) const { return taps[at % 2]; }

    double taps[2] = {3, 0.75}, peak = 0;
    int clipped = 5;
};

static void order(double &low, double &high)
{
    if (high < low)
        std::swap(low, high);
}

static double scaled(const double &value, const int &by)
{
    const double product = value * by;
    return product + physics::gravity;
}

int main()
{
    float single = 0;
    double twice = std::numeric_limits<double>::lowest();
    relax(single);
    relax(twice);
    printf("%.9g %.17g\n", single, twice);

    std::vector<double> low(100), high(100);
    for (size_t i = 0; i < low.size(); i++)
        low[i] = noise(i), high[i] = noise(i + 500);
    const std::array<double, 3> taps{0.25, 0.5, 0.125};
    const auto wall = physics::Wall::Closed;
#pragma acc kernels
    for (size_t i = 0; i < low.size(); i++) {
        order(low[i], high[i]);
        for (double tap : taps)
            high[i] += wall == physics::Wall::Closed ? tap * low[i] : 0;
    }
    show_bytes("high", high.data(), 800);

    Filter filter;
    filter.apply(low.data());
    double &peak = filter.peak;
#pragma acc data copy(filter)
    {
#pragma acc serial
        filter.peak += 1;
#pragma acc serial
        peak *= 2;
    }
    printf("%d clipped, peak %g\n", filter.clipped, filter.peak);

    using physics::Vec;
    auto speeds = std::make_unique<Vec[]>(100);
    const Vec wind(2);
#pragma omp target teams distribute parallel for
    for (int i = 0; i < 100; i++) {
        Vec rest;
        speeds[i] = 0.5 * (wind + Vec(low[i], scaled(high[i], i))) + rest;
        if (auto length = double(speeds[i]); length > 30)
            speeds[i].x = std::min(length, 40.0);
        const double &before = speeds[i].across();
        speeds[i].x = speeds[i].beyond(wind).y;
        speeds[i].y += before;
    }
    show_bytes("speeds", speeds.get(), 1600);

    std::vector<std::complex<double>> waves(100, {1, 2});
    const std::complex<double> turn(0.6, 0.8);
#pragma acc parallel loop
    for (int i = 0; i < 100; i++)
        waves[i] = waves[i] * turn + std::complex<double>(low[i], turn.imag());
#pragma acc parallel loop
    for (auto &value : low)
        value *= 2;
    show_bytes("waves", waves.data(), 1600);
    show_bytes("low", low.data(), 800);
}
