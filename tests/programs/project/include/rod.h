#ifdef __cplusplus
extern "C" {
#endif
#pragma acc routine seq
double flux(double left, double right);
void step(double *to, const double *from, int cells);
#ifdef __cplusplus
}
#endif
