#include "shim/stacks/unwinder.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>

#include <filesystem>
#include <random>

#include "dump/base/files.h"
#include "shim/stacks/activity.h"
#include "shim/stacks/modules.h"
#include "shim/stacks/prologue.h"
#include "tests/stacks/fixture.h"
#include "tests/stacks/subjects.h"

namespace hangtrace {
namespace {

using Code = std::vector<uint8_t>;

auto open_descriptors() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

TEST(UnwindLibrary, LoadsWithoutExposingSymbolsOrOpeningDescriptors) {
  const void* raise = dlsym(RTLD_DEFAULT, "_Unwind_RaiseException");
  const auto descriptors = open_descriptors();
  ASSERT_TRUE(load_unwind_library(""));
  EXPECT_EQ(open_descriptors(), descriptors);
  EXPECT_EQ(dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"), raise);
  EXPECT_EQ(dlsym(RTLD_DEFAULT, "unw_backtrace"), nullptr);
}

TEST(Images, TellAFileFromTheImageInWhoseGapItLies) {
  const auto* gapped = static_cast<const link_map*>(dlopen(GAPPED_LIBRARY, RTLD_LAZY));
  ASSERT_NE(gapped, nullptr) << dlerror();
  const uint64_t code = gapped->l_addr + 0x200000;
  const uint64_t gap = code + 0x100000;
  const Descriptor own(open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
  ASSERT_NE(
      mmap(reinterpret_cast<void*>(gap), 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, own.get(), 0),
      MAP_FAILED);
  const Images images;
  ASSERT_TRUE(images.with_code_at(code) != nullptr && images.with_code_at(gap) != nullptr);
  EXPECT_EQ(images.with_code_at(gap)->module.path, std::filesystem::canonical("/proc/self/exe"));
  EXPECT_TRUE(find_loaded_module(code));
  EXPECT_FALSE(find_loaded_module(gap));
  munmap(reinterpret_cast<void*>(gap), 4096);
}

TEST(Unwinder, GivesTheTopFrameWithoutLibunwind) {
  EXPECT_FALSE(load_unwind_library("/nonexistent/"));
  EXPECT_EQ(dlerror(), nullptr);
  const Reader reader(subject_outer);
  const auto place = read_resting_place(reader.id());
  ASSERT_TRUE(place);
  const Images images;
  const Backtrace trace = Unwinder(nullptr, images).unwind({place->pc, place->sp});
  EXPECT_EQ(trace.addresses, std::vector{place->pc});
  EXPECT_FALSE(trace.whole);
}

TEST(Unwinder, SurvivesGarbageAndReportsOnlyCodeAddresses) {
  const auto library = load_unwind_library("");
  ASSERT_TRUE(library);
  const Images images;
  const Image* libc = images.with_code_at(reinterpret_cast<uint64_t>(&getppid));
  const Image* self = images.with_code_at(reinterpret_cast<uint64_t>(&subject_outer));
  ASSERT_TRUE(libc != nullptr && self != nullptr);

  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  std::vector<uint64_t> stack(4096);
  const auto garbage = [&]() -> uint64_t {
    const AddressRange& range = random() % 2 == 0 ? libc->extent : self->extent;
    switch (random() % 5) {
      case 0:
        return random() >> random() % 64;
      case 1:
        return reinterpret_cast<uint64_t>(&stack[random() % stack.size()]);
      default:
        return range.begin + random() % (range.end - range.begin);
    }
  };
  std::ranges::generate(stack, garbage);
  Unwinder unwinder(&*library, images);
  for (int round = 0; round < 20'000; ++round) {
    ThreadContext context{garbage(), garbage()};
    if (round % 2 == 0) std::ranges::generate(context.registers, garbage);
    if (round % 7 == 0) context.stack.emplace(random() % 64, 0xff);
    const Backtrace trace = unwinder.unwind(context);
    ASSERT_LE(trace.addresses.size(), Unwinder::kMaxFrames);
    for (size_t i = 1; i < trace.addresses.size(); ++i)
      ASSERT_NE(images.with_code_at(trace.addresses[i]), nullptr);
  }
}

TEST(Prologue, FollowsAFrameThatOnlyOnePathSetsUp) {
  const Code read = {
      0xf3, 0x0f, 0x1e, 0xfa,              //  0  endbr64
      0x80, 0x3d, 0,    0,    0,    0, 0,  //  4  cmpb $0, single_threaded(%rip)
      0x74, 0x03,                          // 11  je 16
      0x0f, 0x05,                          // 13  syscall
      0xc3,                                // 15  ret
      0x55,                                // 16  push %rbp
      0x48, 0x89, 0xe5,                    // 17  mov %rsp, %rbp
      0xb9, 0x55, 0x55, 0x55, 0x55,        // 20  mov $0x55555555, %ecx
      0x41, 0x54,                          // 25  push %r12
      0x48, 0x83, 0xec, 0x28,              // 27  sub $40, %rsp
      0xe8, 0,    0,    0,    0,           // 31  call
      0x0f, 0x05,                          // 36  syscall
      0xc9, 0xc3,                          // 38  leave, ret
  };
  EXPECT_EQ(x86::frame_pointer_distance(read, 38), 48u);
  EXPECT_EQ(x86::frame_pointer_distance(read, 35), 48u);
  EXPECT_EQ(x86::frame_pointer_distance(read, 15), std::nullopt);
}

TEST(Prologue, CountsArgumentsPushedForACall) {
  // push %rbp; mov %rsp, %rbp; push $1; push $2; call; add $16, %rsp; call; leave; ret
  const Code code = {0x55, 0x48, 0x89, 0xe5, 0x6a, 1,    0x6a, 2, 0xe8, 0, 0,    0,
                     0,    0x48, 0x83, 0xc4, 16,   0xe8, 0,    0, 0,    0, 0xc9, 0xc3};
  EXPECT_EQ(x86::frame_pointer_distance(code, 12), 16u);
  EXPECT_EQ(x86::frame_pointer_distance(code, 21), 0u);
}

TEST(Prologue, GivesUpIfAnyPathResizesTheFrame) {
  // push %rbp; mov %rsp, %rbp; je past the next; sub %rax, %rsp; syscall; leave; ret
  const Code code = {0x55, 0x48, 0x89, 0xe5, 0x74, 3, 0x48, 0x29, 0xc4, 0x0f, 0x05, 0xc9, 0xc3};
  EXPECT_EQ(x86::frame_pointer_distance(code, 11), std::nullopt);
}

TEST(Activity, TellsLibrariesApart) {
  for (const char* path : {"/lib/libcuda.so.580.65", "/x/libcudart-d0da41ae.so.11.0", "/x/libnccl.so.2"})
    EXPECT_EQ(classify_library(path), Library::Cuda) << path;
  for (const char* path :
       {"/lib/libc.so.6", "/lib/libpthread-2.28.so", "/lib/libpython3.12.so.1.0", "[vdso]",
        "/lib/python3.12/lib-dynload/_ssl.cpython-312-x86_64-linux-gnu.so", "/lib/libasan.so.8"})
    EXPECT_EQ(classify_library(path), Library::System) << path;
  for (const char* path : {"/x/libc10.so", "/x/libtorch_cuda.so", "/x/jaxlib/xla_extension.so"})
    EXPECT_EQ(classify_library(path), Library::Framework) << path;
}

TEST(Activity, IsBlockedOnlyIfNoThreadMayBeWaitingForTheGpu) {
  const Conduct asleep{.frames = 9, .whole = true};
  const Conduct cut_short{.frames = 2};
  const Conduct in_framework{.frames = 9, .whole = true, .in_framework = true};
  const Conduct computing{.ran = true, .frames = 9, .whole = true};
  const Conduct unseen{.ran = true};
  const Conduct in_cuda{.frames = 3, .in_cuda = true};
  const auto judge = [](const std::vector<Conduct>& threads) { return judge_activity(threads); };
  EXPECT_EQ(judge({asleep, asleep}), Activity::Blocked);
  EXPECT_EQ(judge({asleep, cut_short}), Activity::Unknown);
  EXPECT_EQ(judge({asleep, in_framework}), Activity::Opaque);
  EXPECT_EQ(judge({in_framework, computing}), Activity::Busy);
  EXPECT_EQ(judge({computing, unseen}), Activity::Opaque);
  EXPECT_EQ(judge({unseen, in_cuda}), Activity::InCuda);
  EXPECT_EQ(judge({}), Activity::Unknown);
}

}  // namespace
}  // namespace hangtrace
