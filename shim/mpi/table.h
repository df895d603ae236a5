// MPI's calls that wait for other ranks. Those that end in _c are MPI 4's, with large counts.
#pragma once

// X(name, number of arguments, index of the one peer, index of its communicator); -1 where there is none.
// clang-format off
#define HANGTRACE_MPI_CALLS(X) \
  X(MPI_Send, 6, 3, 5) X(MPI_Send_c, 6, 3, 5) \
  X(MPI_Ssend, 6, 3, 5) X(MPI_Ssend_c, 6, 3, 5) \
  X(MPI_Recv, 7, 3, 5) X(MPI_Recv_c, 7, 3, 5) \
  X(MPI_Probe, 4, 0, 2) \
  X(MPI_Mprobe, 5, 0, 2) \
  X(MPI_Mrecv, 5, -1, -1) X(MPI_Mrecv_c, 5, -1, -1) \
  X(MPI_Sendrecv, 12, -1, -1) X(MPI_Sendrecv_c, 12, -1, -1) \
  X(MPI_Sendrecv_replace, 9, -1, -1) X(MPI_Sendrecv_replace_c, 9, -1, -1) \
  X(MPI_Wait, 2, -1, -1) \
  X(MPI_Waitall, 3, -1, -1) \
  X(MPI_Waitany, 4, -1, -1) \
  X(MPI_Waitsome, 5, -1, -1) \
  X(MPI_Barrier, 1, -1, -1) \
  X(MPI_Bcast, 5, -1, -1) X(MPI_Bcast_c, 5, -1, -1) \
  X(MPI_Reduce, 7, -1, -1) X(MPI_Reduce_c, 7, -1, -1) \
  X(MPI_Allreduce, 6, -1, -1) X(MPI_Allreduce_c, 6, -1, -1) \
  X(MPI_Reduce_scatter, 6, -1, -1) X(MPI_Reduce_scatter_c, 6, -1, -1) \
  X(MPI_Reduce_scatter_block, 6, -1, -1) X(MPI_Reduce_scatter_block_c, 6, -1, -1) \
  X(MPI_Scan, 6, -1, -1) X(MPI_Scan_c, 6, -1, -1) \
  X(MPI_Exscan, 6, -1, -1) X(MPI_Exscan_c, 6, -1, -1) \
  X(MPI_Gather, 8, -1, -1) X(MPI_Gather_c, 8, -1, -1) \
  X(MPI_Gatherv, 9, -1, -1) X(MPI_Gatherv_c, 9, -1, -1) \
  X(MPI_Scatter, 8, -1, -1) X(MPI_Scatter_c, 8, -1, -1) \
  X(MPI_Scatterv, 9, -1, -1) X(MPI_Scatterv_c, 9, -1, -1) \
  X(MPI_Allgather, 7, -1, -1) X(MPI_Allgather_c, 7, -1, -1) \
  X(MPI_Allgatherv, 8, -1, -1) X(MPI_Allgatherv_c, 8, -1, -1) \
  X(MPI_Alltoall, 7, -1, -1) X(MPI_Alltoall_c, 7, -1, -1) \
  X(MPI_Alltoallv, 9, -1, -1) X(MPI_Alltoallv_c, 9, -1, -1) \
  X(MPI_Alltoallw, 9, -1, -1) X(MPI_Alltoallw_c, 9, -1, -1) \
  X(MPI_Comm_dup, 2, -1, -1) \
  X(MPI_Comm_split, 4, -1, -1) \
  X(MPI_Comm_split_type, 5, -1, -1) \
  X(MPI_Comm_create, 3, -1, -1) \
  X(MPI_Comm_create_group, 4, -1, -1) \
  X(MPI_Finalize, 0, -1, -1)
// clang-format on
