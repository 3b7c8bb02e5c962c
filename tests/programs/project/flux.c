#include "rod.h"

/* Only a region calls it. */
double flux(double left, double right) { return 0.25 * (right - left); }
