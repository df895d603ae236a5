// Snapshots as bytes: what comes back, and what is refused.
#include "dump/format/codec.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <functional>
#include <tuple>

namespace hangtrace {
namespace {

using namespace std::string_literals;

// These lists do not come from the schema, so they find a member that it leaves out. A structured binding
// stops compiling when its structure gains a member.
#define MEMBERS(Type, ...)        \
  auto members(Type& value) {     \
    auto& [__VA_ARGS__] = value;  \
    return std::tie(__VA_ARGS__); \
  }
MEMBERS(Device, ordinal, uuid, fault, nic)
MEMBERS(LinkEnd, place, peer, channel, sends, paired, expected, posted, moved, consumed, busy, proxy)
MEMBERS(Traffic, communicator, place, hash, quiet, ends)
MEMBERS(Symptom, part, text)
MEMBERS(Membership, id, parent, salt, alias, size, rank, device, state, origin, error, reused_id, captured,
        uncounted, grouped, thread, excluded, name, site)
MEMBERS(Digest, ordered, plain)
MEMBERS(Checkpoint, position, digest)
MEMBERS(Channel, membership, flow, peer, issued, finished, quiet, blind, replayed, unordered, checkpoints,
        captures, expanded)
MEMBERS(Operation, id, launch, channel, position, arguments, stream, thread, site, host, gpu, aborted, result,
        age, waited, host_time, gpu_time, origin, in_stretch)
MEMBERS(Sighting, instance, gone, since, pulse, outdated)
MEMBERS(LastMeeting, communicator, position, ago)
MEMBERS(UsualWait, origin, longest)
MEMBERS(GivenUp, call, position, waited)
MEMBERS(Module, path, build_id)
MEMBERS(Frame, in_module, offset, function, file, line)
MEMBERS(Exception, type, raised)
MEMBERS(Stack, native, python, exception)
MEMBERS(Variable, name, number)
MEMBERS(Site, id, stack)
MEMBERS(Thread, id, name, state, system_call, cpu_percent, ran, drives, stack, waits_in, child, variables)
MEMBERS(Shape, channel, arguments, site, first, captured)
MEMBERS(Detail, history, shapes, sites, modules, threads, settings, command, threads_age)
MEMBERS(Snapshot, instance, host, pid, job_name, restart, home, launcher_rank, launcher_size, nccl_version,
        driver_version, timeout, marks, clock, started, pulse, died, started_wall, round, kept, asked, exited,
        exit_status, signal, out_of_memory, terminated, gone, partial, lost, cut_off, limits, source,
        activity, devices, memberships, channels, pending, sightings, last_meetings, usual_waits, given_up,
        free_threads, device_type, counting, traffic, symptoms, gpu_core, detail)

auto members(Arguments& value) {
  auto& [count, peer, call, type, reduction, padding] = value;
  return std::tie(count, peer, call, type, reduction);
}

// Calls `visit` on every list and pointer before what it holds, and on every plain value.
template <class T, class Visit>
void walk(T& value, Visit& visit) {
  if constexpr (requires { members(value); }) {
    std::apply([&](auto&... member) { (walk(member, visit), ...); }, members(value));
  } else if constexpr (std::is_same_v<T, OperationList>) {
    std::vector<Operation> operations = value.unpacked();
    walk(operations, visit);
    value = OperationList(operations);
  } else {
    visit(value);
    if constexpr (requires { value.emplace_back(); }) {
      for (auto& element : value) walk(element, visit);
    } else if constexpr (std::is_same_v<T, std::shared_ptr<Detail>>) {
      if (value) walk(*value, visit);
    }
  }
}

std::vector<std::string> values_in(Snapshot snapshot) {
  std::vector<std::string> values;
  auto note = [&]<class T>(T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      values.push_back(value);
    } else if constexpr (std::is_same_v<T, Duration>) {
      values.push_back(std::to_string(value.count()));
    } else if constexpr (std::is_same_v<T, std::shared_ptr<Detail>>) {
      values.emplace_back(value ? "detail" : "no detail");
    } else if constexpr (std::is_same_v<T, Source>) {
      for (const int bit : {0, 1}) values.push_back(std::to_string(static_cast<int>(value) >> bit & 1));
    } else if constexpr (std::is_class_v<T>) {
      values.push_back(std::to_string(value.size()) + " elements");
    } else {
      values.push_back(std::to_string(static_cast<int64_t>(value)));
    }
  };
  walk(snapshot, note);
  return values;
}

// Gives the members that refer to others values that a reader accepts.
void connect(Snapshot& snapshot) {
  const auto place = [](Stack& stack) {
    for (Frame& frame : stack.native) frame.module = 2;
    for (Frame& frame : stack.python) frame.module = 0;
    stack.exception.raised.module = 0;
  };
  snapshot.launcher_size = 512;
  for (Membership& member : snapshot.memberships) std::tie(member.rank, member.size) = std::pair(137, 512);
  for (Channel& channel : snapshot.channels)
    std::tie(channel.membership, channel.flow) = std::pair(1U, Flow::Recv);
  for (Operation& operation : snapshot.pending) operation.channel = 1;
  snapshot.detail->history.rewrite([](Operation& operation) { return operation.channel = 1, true; });
  for (Shape& shape : snapshot.detail->shapes) shape.channel = 1;
  for (Site& site : snapshot.detail->sites) place(site.stack);
  for (Thread& thread : snapshot.detail->threads) place(thread.stack);
}

// No member has its default, and numbers use their top bits.
Snapshot full_snapshot() {
  uint32_t serial = 1;
  auto fill = [&]<class T>(T& value) {
    ++serial;
    if constexpr (std::is_same_v<T, std::string>) {
      value = "\0\xff text "s + std::to_string(serial);
    } else if constexpr (std::is_same_v<T, Duration>) {
      value = std::chrono::days(20'000) + Duration(serial);
    } else if constexpr (std::is_same_v<T, std::shared_ptr<Detail>>) {
      value = std::make_shared<Detail>();
    } else if constexpr (std::is_class_v<T>) {
      value.resize(2);
    } else if constexpr (std::is_same_v<T, Source>) {
      value =
          static_cast<Source>(static_cast<int>(Source::LogLine) | static_cast<int>(Source::FlightRecorder));
    } else if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
      value = static_cast<T>(1);
    } else {
      value = static_cast<T>(uint64_t{1} << (8 * sizeof(T) - 1) | serial);
    }
  };
  Snapshot snapshot;
  walk(snapshot, fill);
  connect(snapshot);
  return snapshot;
}

constexpr size_t kPreambleSize = 40;
constexpr size_t kVersionAt = 8;
constexpr size_t kStateSizeAt = 12;
constexpr std::string_view kTimeoutOfOneNanosecond = "\x48\x01";

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// A dump with true checksums around any contents.
std::string dump_of(std::string_view state, std::string_view detail = "") {
  return ("HTDUMP\r\n" + raw(uint32_t{1}) + raw(static_cast<uint32_t>(state.size())) +
          raw(static_cast<uint32_t>(detail.size())) + raw(uint32_t{0}) +
          raw(hash_bytes(state.data(), state.size())) + raw(hash_bytes(detail.data(), detail.size())))
      .append(state)
      .append(detail);
}

size_t end_of_state(const std::string& dump) {
  uint32_t size = 0;
  std::memcpy(&size, dump.data() + kStateSizeAt, sizeof size);
  return kPreambleSize + size;
}

template <class Read>
std::string refusal_by(Read read) try {
  read();
  return "accepted";
} catch (const FormatError& error) {
  return error.what();
}

std::string refusal(std::string_view bytes) {
  return refusal_by([&] { decode(bytes); });
}

Descriptor file_holding(std::string_view bytes) {
  Descriptor file(memfd_create("dump", MFD_CLOEXEC));
  EXPECT_TRUE(write_all(file.get(), bytes));
  EXPECT_EQ(lseek(file.get(), 0, SEEK_SET), 0);
  return file;
}

TEST(Codec, EveryFieldComesBack) {
  const Snapshot snapshot = full_snapshot();
  EXPECT_EQ(values_in(decode(encode(snapshot)).author()), values_in(snapshot));
  EXPECT_EQ(values_in(read_dump(file_holding(encode(snapshot)), Want::Detail).author()), values_in(snapshot));
}

// A sample's two files are never rewritten. Members that are added later only come between the listed values.
void expect_to_open_whole(const std::string& sample, size_t count) {
  const std::string dump = read_file(FORMATS_FOLDER + sample + ".dump", kMaxDumpSize).value();
  std::ifstream listed(FORMATS_FOLDER + sample + ".values");
  std::vector<std::string> values;
  for (const Snapshot& snapshot : decode(dump).snapshots)
    std::ranges::move(values_in(snapshot), std::back_inserter(values));
  auto next = values.begin();
  size_t found = 0;
  for (std::string value; std::getline(listed, value); ++next, ++found) {
    next = std::find(next, values.end(), value);
    ASSERT_NE(next, values.end()) << "value " << found << ": " << value;
  }
  EXPECT_EQ(found, count);
}

TEST(Codec, ADumpOfVersionOneOpensWhole) { expect_to_open_whole("/1/every-field", 329); }

TEST(Codec, SoDoesOneWithTheFieldsForLimitsAbortsAndCaptures) { expect_to_open_whole("/1/more-fields", 335); }

TEST(Codec, SoDoesOneWithTheFieldsForWaitsNamesLinksAndStretches) {
  expect_to_open_whole("/1/whole-job", 476);
}

Dump node_dump() {
  Dump dump{{full_snapshot(), full_snapshot(), full_snapshot()}, 7, 3};
  dump.snapshots[1].detail.reset();
  dump.snapshots[2].detail->command = "the third";
  return dump;
}

TEST(Codec, EachProcessOfANodeComesBackWithItsOwnDetail) {
  const Dump written = node_dump();
  const Dump read = decode(encode(written));
  EXPECT_EQ(std::pair(read.beat, read.round_heard), std::pair(written.beat, written.round_heard));
  ASSERT_EQ(read.snapshots.size(), 3U);
  for (size_t i = 0; i < 3; ++i) EXPECT_EQ(values_in(read.snapshots[i]), values_in(written.snapshots[i]));
}

TEST(Codec, ADumpOfAWholeNodeOpensWhole) { expect_to_open_whole("/1/node", 904); }

// Each member in turn is zero, all ones, or something else.
std::vector<Operation> varied_operations(size_t count) {
  std::vector<Operation> operations(count);
  uint64_t serial = 0;
  auto vary = [&]<class T>(T& value) {
    const uint64_t random = scramble(++serial);
    const uint64_t bits = random % 3 == 0 ? 0 : random % 3 == 1 ? ~uint64_t{0} : random >> random % 64;
    value = static_cast<T>(std::is_same_v<T, Duration> ? bits >> 4 : bits);
  };
  for (Operation& operation : operations) {
    walk(operation, vary);
    operation.channel %= 2;
  }
  return operations;
}

TEST(OperationList, GivesBackEveryMemberInEitherOrderAtAnyLength) {
  for (const size_t count : {0, 1, 127, 128, 129, 256, 257, 1000}) {
    std::vector<Operation> operations = varied_operations(count);
    const OperationList list(operations);
    ASSERT_EQ(list.size(), count);
    ASSERT_EQ(values_in({.pending = list.unpacked()}), values_in({.pending = operations})) << count;
    std::vector<Operation> backwards;
    std::ranges::reverse_copy(list, std::back_inserter(backwards));
    std::ranges::reverse(operations);
    ASSERT_EQ(values_in({.pending = backwards}), values_in({.pending = operations})) << count;
  }
}

TEST(Codec, ADumpOfManyPiecesComesBackAndIsCheckedToItsEnd) {
  Dump written = node_dump();
  for (const size_t index : {0, 2})
    written.snapshots[index].detail->history = OperationList(varied_operations(9001));
  written.snapshots[2].detail->command.assign(1'500'001, 'c');
  std::string bytes = encode(written);
  EXPECT_EQ(Encoding(written).size(), bytes.size());
  const std::string_view state = std::string_view(bytes).substr(0, end_of_state(bytes));
  EXPECT_TRUE(bytes == dump_of(state.substr(kPreambleSize), std::string_view(bytes).substr(state.size())));
  const Dump read = read_dump(file_holding(bytes.substr(100)), Want::Detail, bytes.substr(0, 100));
  for (size_t i = 0; i < 3; ++i)
    EXPECT_TRUE(values_in(read.snapshots.at(i)) == values_in(written.snapshots[i])) << i;
  EXPECT_EQ(refusal(std::string_view(bytes).substr(0, bytes.size() - 1)), "truncated");
  bytes[bytes.size() / 3] ^= 1;
  EXPECT_EQ(refusal(bytes), "corrupt: wrong checksum");
}

TEST(Codec, RefusesAFieldThatOverrunsItsNeighboursDetail) {
  const std::string command_of_five_in_three = "\xa2\x06\x03\x3a\x05trains";
  EXPECT_EQ(refusal(dump_of(kTimeoutOfOneNanosecond, command_of_five_in_three)),
            "corrupt: end of buffer exception");
}

TEST(Codec, RefusesTheDetailOfANeighbourThatIsNotThere) {
  const std::string index_five = "\xb8\x06\x05";
  EXPECT_EQ(refusal(dump_of(kTimeoutOfOneNanosecond, index_five + "\xa2\x06\x00"s)),
            "corrupt: bad neighbour");
}

TEST(Codec, ZeroComesBackWhereTheDefaultIsSomethingElseAndInsideLists) {
  Snapshot snapshot{.launcher_rank = 0, .timeout = Duration(1), .detail = std::make_shared<Detail>()};
  snapshot.memberships = {{.size = 4, .device = 0, .excluded = {0, 2}}};
  snapshot.channels.resize(2);
  snapshot.detail->settings = {"", "NCCL_DEBUG=INFO"};
  EXPECT_EQ(values_in(decode(encode(snapshot)).author()), values_in(snapshot));
}

TEST(Codec, AHeartbeatComesBackWithoutDetail) {
  Snapshot snapshot = full_snapshot();
  snapshot.detail.reset();
  EXPECT_EQ(values_in(decode(encode(snapshot)).author()), values_in(snapshot));
}

TEST(Codec, RefusesADumpCutAtAnyLength) {
  const std::string dump = encode(full_snapshot());
  for (size_t length = 1; length < dump.size(); ++length) {
    ASSERT_EQ(refusal(std::string_view(dump).substr(0, length)), "truncated") << length;
  }
}

TEST(Codec, RefusesAnyFlippedBitInTheContents) {
  std::string dump = encode(full_snapshot());
  for (size_t bit = 8 * kPreambleSize; bit < 8 * dump.size(); ++bit) {
    dump[bit / 8] ^= 1 << bit % 8;
    ASSERT_EQ(refusal(dump), "corrupt: wrong checksum") << bit;
    dump[bit / 8] ^= 1 << bit % 8;
  }
}

TEST(Codec, AFlippedBitInThePreambleNeverGivesAnotherSnapshot) {
  const Snapshot snapshot = full_snapshot();
  for (size_t bit = 0; bit < 8 * kPreambleSize; ++bit) {
    std::string dump = encode(snapshot);
    dump[bit / 8] ^= 1 << bit % 8;
    EXPECT_TRUE(refusal(dump) != "accepted" || values_in(decode(dump).author()) == values_in(snapshot))
        << bit;
  }
}

TEST(Codec, SaysThatEmptyAndForeignFilesAreNotDumps) {
  EXPECT_EQ(refusal(""), "empty file");
  EXPECT_EQ(refusal("{}"), "not a hangtrace dump");
  EXPECT_EQ(refusal(std::string(4096, '\0')), "not a hangtrace dump");
  EXPECT_EQ(refusal("HTLIVE\r\n" + std::string(4096, '\0')), "not a hangtrace dump");
}

TEST(Codec, SaysThatANewerVersionNeedsANewerReader) {
  const std::string dump = encode(full_snapshot()).replace(kVersionAt, 4, raw(uint32_t{2}));
  EXPECT_EQ(refusal(dump), "format version 2 needs a newer hangtrace");
}

TEST(Codec, RefusesAnEnormousSizeBeforeReadingTheContents) {
  const Descriptor file = file_holding(encode(full_snapshot()).replace(kStateSizeAt, 4, raw(~uint32_t{0})));
  EXPECT_EQ(refusal_by([&] { read_dump(file, Want::Detail); }), "larger than the limit of 256 MiB");
  EXPECT_EQ(lseek(file.get(), 0, SEEK_CUR), static_cast<off_t>(kPreambleSize));
}

TEST(Codec, PassesOnWhyAFileCannotBeRead) {
  const Descriptor folder(open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  EXPECT_EQ(refusal_by([&] { read_dump(folder, Want::State); }), std::strerror(EISDIR));
}

TEST(Codec, RefusesMalformedContentsWhoseChecksumIsTrue) {
  ASSERT_EQ(refusal(dump_of(kTimeoutOfOneNanosecond)), "accepted");
  EXPECT_EQ(refusal(dump_of("\x10\x01")), "corrupt: bad field") << "a number for the host";
  EXPECT_EQ(refusal(dump_of("\x0a\x01x")), "corrupt: bad field") << "text for the instance";
  EXPECT_TRUE(refusal(dump_of("\x12\x7fx")).starts_with("corrupt: ")) << "text longer than the section";
}

TEST(Codec, RefusesValuesThatTheAnalysisWouldIndexWith) {
  const std::vector<std::pair<std::string, std::function<void(Snapshot&)>>> cases{
      {"no timeout", [](Snapshot& bad) { bad.timeout = {}; }},
      {"too many ranks", [](Snapshot& bad) { bad.launcher_size = 1 << 30; }},
      {"bad rank", [](Snapshot& bad) { bad.memberships[0].rank = -1; }},
      {"bad rank", [](Snapshot& bad) { bad.memberships[0].rank = bad.memberships[0].size; }},
      {"bad rank", [](Snapshot& bad) { bad.memberships[0].size = 1 << 30; }},
      {"bad channel", [](Snapshot& bad) { bad.channels[0].membership = 2; }},
      {"bad checkpoints", [](Snapshot& bad) { bad.channels[0].checkpoints[1].position = 1; }},
      {"bad operation", [](Snapshot& bad) { bad.pending[0].channel = 2; }},
      {"bad operation", [](Snapshot& bad) { bad.detail->history.back().channel = 2; }},
      {"bad shape", [](Snapshot& bad) { bad.detail->shapes[0].channel = 2; }},
      {"bad frame", [](Snapshot& bad) { bad.detail->sites[0].stack.native[0].module = 3; }},
      {"bad frame", [](Snapshot& bad) { bad.detail->threads[0].stack.python[0].module = 1; }},
      {"bad call sites", [](Snapshot& bad) { bad.detail->sites[1].id = 1; }}};
  for (const auto& [cause, spoil] : cases) {
    Snapshot snapshot = full_snapshot();
    spoil(snapshot);
    EXPECT_EQ(refusal(encode(snapshot)), "corrupt: " + cause);
  }
}

TEST(Codec, SkipsUnknownFieldsAtEveryDepth) {
  // Field 1000 as a varint, 8 bytes, text and 4 bytes.
  const std::string unknown = "\xc0\x3e\x07\xc1\x3e........\xc2\x3e\x03new\xc5\x3e....";
  const std::string device = unknown + "\x12\x03GPU";
  const std::string state =
      (unknown + "\xb2\x01" + static_cast<char>(device.size()) + device + "\x12\x04n042")
          .append(kTimeoutOfOneNanosecond);
  const Snapshot snapshot = decode(dump_of(state, unknown + "\x3a\x06python")).author();
  EXPECT_EQ(snapshot.host, "n042");
  ASSERT_EQ(snapshot.devices.size(), 1U);
  EXPECT_EQ(snapshot.devices[0].uuid, "GPU");
  ASSERT_TRUE(snapshot.detail);
  EXPECT_EQ(snapshot.detail->command, "python");
}

TEST(Codec, AReaderThatWantsTheStateStopsBeforeTheDetail) {
  Snapshot snapshot = full_snapshot();
  const std::string dump = encode(snapshot);
  snapshot.detail.reset();
  EXPECT_EQ(values_in(decode(dump.substr(0, end_of_state(dump)), Want::State).author()), values_in(snapshot));

  const Descriptor file = file_holding(dump);
  EXPECT_EQ(values_in(read_dump(file, Want::State).author()), values_in(snapshot));
  EXPECT_EQ(lseek(file.get(), 0, SEEK_CUR), static_cast<off_t>(end_of_state(dump)));
}

}  // namespace
}  // namespace hangtrace
