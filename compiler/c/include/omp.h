/* OpenMP's timer and queries. Host directives are ignored, so the host has one thread. */
#ifndef HALOCLINE_OMP_H
#define HALOCLINE_OMP_H

double omp_get_wtime(void);
double omp_get_wtick(void);
void omp_set_num_threads(int);
void omp_set_dynamic(int);
int omp_get_num_threads(void);
int omp_get_max_threads(void);
int omp_get_thread_num(void);
int omp_get_num_procs(void);
int omp_in_parallel(void);

#endif
