// A program of MPI's that is linked with NCCL and never gets to use it. Its test compiles it for each MPI.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <mpi.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>

namespace {

// Under any filter, no running thread is sampled.
bool forbid_sampling() {
  sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const sock_fprog program{1, &allow};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0;
}

[[gnu::noinline]] void prepare_data() { pause(); }

}  // namespace

// Rank 1 waits for rank 2, and rank 0 has nothing to do with that.
int main(int count, char** words) {
  if (!forbid_sampling()) return 1;
  MPI_Init(&count, &words);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int before = -1;
  MPI_Status status;
  MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % 3, 7, &before, 1, MPI_INT, (rank + 2) % 3, 7, MPI_COMM_WORLD,
               &status);
  std::printf("%d got %d with tag %d\n", rank, before, status.MPI_TAG);
  std::fflush(stdout);
  if (rank != 1) prepare_data();
  MPI_Recv(&before, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, &status);
  return MPI_Finalize();
}
