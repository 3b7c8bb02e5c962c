/* For a program that calls MPI itself. The runtime has started MPI before the program, and ends it afterwards. */
#include <mpi.h>

#include "support.h"

static int mpi_started, mpi_ended;

WEAK int MPI_Init(int *count, char ***arguments) { return mpi_started = 1, MPI_SUCCESS; }
WEAK int MPI_Init_thread(int *count, char ***arguments, int required, int *provided)
{
    return mpi_started = 1, PMPI_Query_thread(provided);
}
WEAK int MPI_Initialized(int *flag) { return *flag = mpi_started, MPI_SUCCESS; }
WEAK int MPI_Finalize(void) { return mpi_ended = 1, hc_mpi_ended(), PMPI_Barrier(MPI_COMM_WORLD); }
WEAK int MPI_Finalized(int *flag) { return *flag = mpi_ended, MPI_SUCCESS; }
WEAK double MPI_Wtime(void) { return hc_finish(), PMPI_Wtime(); }

/* Fortran passes the error last, and may leave it out with the mpi_f08 module. */
#define MPI_ENTRY(name, call, ...)                                                      \
    __attribute__((weak, alias("mpi_" #name "_"))) void mpi_##name##_f08_(__VA_ARGS__); \
    WEAK void mpi_##name##_(__VA_ARGS__)                                                \
    {                                                                                   \
        int answer = call;                                                              \
        if (error)                                                                      \
            *error = answer;                                                            \
    }
MPI_ENTRY(init, MPI_Init(0, 0), MPI_Fint *error)
MPI_ENTRY(init_thread, MPI_Init_thread(0, 0, *required, provided), MPI_Fint *required, MPI_Fint *provided, MPI_Fint *error)
MPI_ENTRY(initialized, MPI_Initialized(flag), MPI_Fint *flag, MPI_Fint *error)
MPI_ENTRY(finalize, MPI_Finalize(), MPI_Fint *error)
MPI_ENTRY(finalized, MPI_Finalized(flag), MPI_Fint *flag, MPI_Fint *error)
WEAK double mpi_wtime_(void) { return MPI_Wtime(); }
