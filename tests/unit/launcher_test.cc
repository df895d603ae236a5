#include "shim/record/launcher.h"

#include <gmock/gmock.h>

#include <vector>

namespace hangtrace {
namespace {

using Variables = std::vector<std::string>;

Variables operator+(Variables inner, const Variables& outer) {
  inner.insert(inner.end(), outer.begin(), outer.end());
  return inner;
}

Placement under(const Variables& variables) {
  std::vector<const char*> environment(variables.size() + 1);
  for (size_t i = 0; i < variables.size(); ++i) environment[i] = variables[i].c_str();
  return read_placement(environment.data());
}

auto says(int32_t rank, int32_t size, const std::string& name, uint32_t restart) {
  return testing::FieldsAre(rank, size, name, restart, testing::_);
}

Variables sbatch() {
  return {"SLURM_JOB_ID=81", "SLURM_JOB_NAME=train", "SLURM_PROCID=0", "SLURM_NTASKS=8", "ENVIRONMENT=BATCH"};
}
Variables srun() {
  return Variables{"SLURM_PROCID=3", "SLURM_STEP_ID=2", "SLURM_STEP_NUM_TASKS=4"} + sbatch();
}
Variables torchrun() {
  return {"RANK=25", "WORLD_SIZE=32", "TORCHELASTIC_RUN_ID=tuesday", "TORCHELASTIC_RESTART_COUNT=2"};
}
Variables open_mpi() {
  return {"OMPI_COMM_WORLD_RANK=5", "OMPI_COMM_WORLD_SIZE=6", "PMIX_RANK=5", "PMIX_NAMESPACE=prterun-a-7@1"};
}
Variables mpich() { return {"PMI_RANK=6", "PMI_SIZE=7", "MPI_LOCALRANKID=0"}; }

TEST(Launcher, GivesTheRanksOfOneJobOneNameToMeetBy) {
  const Variables address{"MASTER_ADDR=n1", "MASTER_PORT=29500"};
  const uint64_t launch = under(torchrun() + address).launch;
  EXPECT_NE(launch, 0U);
  EXPECT_EQ(under(Variables{"RANK=3", "TORCHELASTIC_RESTART_COUNT=1"} + torchrun() + address).launch, launch);
  for (const char* other :
       {"MASTER_PORT=29501", "WORLD_SIZE=33", "SLURM_JOB_ID=82", "TORCHELASTIC_RUN_ID=monday"})
    EXPECT_NE(under(Variables{other} + torchrun() + address).launch, launch) << other;
  EXPECT_NE(under(srun()).launch, under(Variables{"SLURM_STEP_ID=3"} + srun()).launch);
  EXPECT_NE(under(open_mpi()).launch, 0U);
}

TEST(Launcher, GivesNoNameToMeetByWhereJobsCouldNotBeToldApart) {
  for (const Variables& variables :
       {Variables{"RANK=0", "WORLD_SIZE=2"}, mpich(), sbatch(), Variables{"WORLD_SIZE=1"} + torchrun()})
    EXPECT_EQ(under(variables).launch, 0U) << variables[0];
}

TEST(Launcher, SaysNothingWithoutVariables) {
  EXPECT_THAT(read_placement(nullptr), says(-1, 0, "", 0));
  EXPECT_THAT(under({"LOCAL_RANK=1", "RANKS=2", "RANK", "JOB_NAME=nightly"}), says(-1, 0, "", 0));
}

TEST(Launcher, KnowsEachLauncherAlone) {
  EXPECT_THAT(under(torchrun()), says(25, 32, "tuesday", 2));
  EXPECT_THAT(under(srun()), says(3, 4, "train-81.2", 0));
  EXPECT_THAT(under(open_mpi()), says(5, 6, "prterun-a-7@1", 0));
  EXPECT_THAT(under(mpich()), says(6, 7, "", 0));
  EXPECT_THAT(under({"SLURM_PROCID=1", "SLURM_NTASKS=2"}), says(1, 2, "", 0));
}

TEST(Launcher, TakesTheRankFromTheInnermostAndTheNameFromTheScheduler) {
  EXPECT_THAT(under(torchrun() + srun()), says(25, 32, "train-81.2", 2));
  EXPECT_THAT(under(torchrun() + open_mpi()), says(25, 32, "tuesday", 2));
  EXPECT_THAT(under(Variables{"PMIX_RANK=3", "PMIX_NAMESPACE=slurm.pmix.81.2"} + srun()),
              says(3, 4, "train-81.2", 0));
  EXPECT_EQ(under(Variables{"RAY_JOB_ID=02000000"} + srun()).job_name, "ray-02000000");
}

TEST(Launcher, KnowsPaddlesRanksOnAPlatformThatNumbersItsNodes) {
  const Variables paddle{"PADDLE_GLOBAL_RANK=9", "PADDLE_GLOBAL_SIZE=16", "PADDLE_MASTER=n1:6170",
                         "PADDLE_JOB_ID=llm"};
  EXPECT_THAT(under(paddle + Variables{"RANK=1", "WORLD_SIZE=2"}), says(9, 16, "llm", 0));
  EXPECT_NE(under(paddle).launch, 0U);
  const Variables trainer{"PADDLE_TRAINER_ID=1", "PADDLE_TRAINERS_NUM=2"};
  EXPECT_THAT(under(trainer), says(1, 2, "", 0));
  EXPECT_THAT(under(torchrun() + trainer), says(25, 32, "tuesday", 2));
}

TEST(Launcher, GivesMpirunsRanksOneNameOnEveryNodeOfAnAllocation) {
  for (const Variables& node : {sbatch(), srun()}) {
    EXPECT_THAT(under(open_mpi() + node), says(5, 6, "train-81", 0));
    EXPECT_THAT(under(mpich() + node), says(6, 7, "train-81", 0));
  }
}

TEST(Launcher, DoesNotTakeASlurmShellForRankZero) {
  EXPECT_THAT(under(sbatch()), says(-1, 0, "train-81", 0));
  EXPECT_THAT(under({"SLURM_JOB_ID=81", "SLURM_PROCID=0", "SLURM_STEP_ID=4294967290"}), says(-1, 0, "81", 0));
}

TEST(Launcher, NamesATaskOfAnArrayAndAddsUpRestarts) {
  const Variables requeued{"SLURM_ARRAY_JOB_ID=78", "SLURM_ARRAY_TASK_ID=3", "SLURM_RESTART_COUNT=4"};
  EXPECT_THAT(under(torchrun() + requeued + srun()), says(25, 32, "train-78_3.2", 6));
}

TEST(Launcher, ReadsWhatAPodIsToldOfItsJob) {
  EXPECT_THAT(under(torchrun() + Variables{"JOBSET_NAME=llm", "JOBSET_RESTART_ATTEMPT=1"}),
              says(25, 32, "llm", 3));
  EXPECT_EQ(under({"KUBERNETES_SERVICE_HOST=api", "JOB_NAME=llm"}).job_name, "llm");
}

TEST(Launcher, DoesNotTakeTorchrunsDefaultForAName) {
  EXPECT_EQ(under({"TORCHELASTIC_RUN_ID=none"}).job_name, "");
}

TEST(Launcher, SkipsMalformedNumbers) {
  for (const std::string bad : {"", "-1", "2x", " 2", "99999999999"})
    EXPECT_THAT(under(Variables{"RANK=" + bad, "SLURM_RESTART_COUNT=" + bad} + mpich()), says(6, 7, "", 0));
}

TEST(Launcher, MakesANameOneShortWordThatKeepsItsId) {
  EXPECT_EQ(under({"TORCHELASTIC_RUN_ID=a b\n\x1b"}).job_name, "a_b__");
  EXPECT_EQ(under({"TORCHELASTIC_RUN_ID=" + std::string(126, 'x') + "\u00e9"}).job_name,
            std::string(126, 'x'));
  EXPECT_THAT(under(Variables{"SLURM_JOB_NAME=" + std::string(500, 'x')} + srun()).job_name,
              testing::EndsWith("x-81.2"));
}

}  // namespace
}  // namespace hangtrace
