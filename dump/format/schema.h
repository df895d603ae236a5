// The field numbers of a dump. A released number keeps its meaning for good; new fields take new numbers.
#pragma once

#include "dump/format/snapshot.h"
#include "dump/format/wire.h"

namespace hangtrace::wire {

template <>
struct Schema<Device> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.ordinal);
    visit(2, value.uuid);
    visit(3, value.fault);
    visit(4, value.nic);
  }
};

template <>
struct Schema<Membership> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.id);
    visit(2, value.parent);
    visit(3, value.salt);
    visit(4, value.alias);
    visit(5, value.size);
    visit(6, value.rank);
    visit(7, value.device);
    visit(8, value.state);
    visit(9, value.origin);
    visit(10, value.error);
    visit(11, value.reused_id);
    visit(12, value.captured);
    visit(13, value.uncounted);
    visit(14, value.grouped);
    visit(15, value.thread);
    visit(16, value.excluded);
    visit(17, value.name);
    visit(18, value.site);
  }
};

template <>
struct Schema<Checkpoint> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.position);
    visit(2, value.digest.ordered);
    visit(3, value.digest.plain);
  }
};

// Checkpoints are most of a state's bytes, and ranks that agree have the same.
template <>
inline constexpr bool kRecurs<Checkpoint> = true;

template <>
struct Schema<Channel> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.membership);
    visit(2, value.flow);
    visit(3, value.peer);
    visit(4, value.issued);
    visit(5, value.finished);
    visit(6, value.quiet);
    visit(7, value.blind);
    visit(8, value.replayed);
    visit(9, value.unordered);
    visit(10, value.checkpoints);
    visit(11, value.captures);
    visit(12, value.expanded);
  }
};

template <>
struct Schema<Arguments> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.call);
    visit(2, value.count);
    visit(3, value.type);
    visit(4, value.reduction);
    visit(5, value.peer);
  }
};

template <>
struct Schema<Operation> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.id);
    visit(2, value.launch);
    visit(3, value.channel);
    visit(4, value.position);
    visit(5, value.arguments);
    visit(6, value.stream);
    visit(7, value.thread);
    visit(8, value.site);
    visit(9, value.host);
    visit(10, value.gpu);
    visit(11, value.aborted);
    visit(12, value.result);
    visit(13, value.age);
    visit(14, value.waited);
    visit(15, value.host_time);
    visit(16, value.gpu_time);
    visit(17, value.origin);
    visit(18, value.in_stretch);
  }
};

template <>
struct Schema<Sighting> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.instance);
    visit(2, value.gone);
    visit(3, value.since);
    visit(4, value.pulse);
    visit(5, value.outdated);
  }
};

template <>
struct Schema<LastMeeting> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.communicator);
    visit(2, value.position);
    visit(3, value.ago);
  }
};

template <>
struct Schema<UsualWait> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.origin);
    visit(2, value.longest);
  }
};

template <>
struct Schema<GivenUp> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.call);
    visit(2, value.position);
    visit(3, value.waited);
  }
};

template <>
struct Schema<LinkEnd> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.place);
    visit(2, value.peer);
    visit(3, value.channel);
    visit(4, value.sends);
    visit(5, value.paired);
    visit(6, value.expected);
    visit(7, value.posted);
    visit(8, value.moved);
    visit(9, value.consumed);
    visit(10, value.busy);
    visit(11, value.proxy);
  }
};

template <>
struct Schema<Traffic> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.communicator);
    visit(2, value.place);
    visit(3, value.hash);
    visit(4, value.quiet);
    visit(5, value.ends);
  }
};

template <>
struct Schema<Symptom> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.part);
    visit(2, value.text);
  }
};

template <>
struct Schema<Module> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.path);
    visit(2, value.build_id);
  }
};

template <>
struct Schema<Frame> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.module);
    visit(2, value.offset);
    visit(3, value.function);
    visit(4, value.file);
    visit(5, value.line);
  }
};

template <>
struct Schema<Exception> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.type);
    visit(2, value.raised);
  }
};

template <>
struct Schema<Stack> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.native);
    visit(2, value.python);
    visit(3, value.exception);
  }
};

template <>
struct Schema<Site> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.id);
    visit(2, value.stack);
  }
};

template <>
struct Schema<Variable> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.name);
    visit(2, value.value);
  }
};

template <>
struct Schema<Thread> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.id);
    visit(2, value.name);
    visit(3, value.state);
    visit(4, value.system_call);
    visit(5, value.cpu_percent);
    visit(6, value.ran);
    visit(7, value.drives);
    visit(8, value.stack);
    visit(9, value.waits_in);
    visit(10, value.child);
    visit(11, value.variables);
  }
};

template <>
struct Schema<Shape> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.channel);
    visit(2, value.arguments);
    visit(3, value.site);
    visit(4, value.first);
    visit(5, value.captured);
  }
};

template <>
struct Schema<Detail> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.history);
    visit(2, value.shapes);
    visit(3, value.sites);
    visit(4, value.modules);
    visit(5, value.threads);
    visit(6, value.settings);
    visit(7, value.command);
    visit(8, value.threads_age);
  }
};

template <>
struct Schema<Snapshot> {
  static void fields(auto& value, auto&& visit) {
    visit(1, value.instance);
    visit(2, value.host);
    visit(3, value.pid);
    visit(4, value.job_name);
    visit(5, value.launcher_rank);
    visit(6, value.launcher_size);
    visit(7, value.nccl_version);
    visit(8, value.driver_version);
    visit(9, value.timeout);
    visit(10, value.marks);
    visit(11, value.clock);
    visit(12, value.started);
    visit(13, value.pulse);
    visit(14, value.started_wall);
    visit(15, value.round);
    visit(16, value.exited);
    visit(17, value.exit_status);
    visit(18, value.gone);
    visit(19, value.partial);
    visit(20, value.lost);
    visit(21, value.activity);
    visit(22, value.devices);
    visit(23, value.memberships);
    visit(24, value.channels);
    visit(25, value.pending);
    visit(26, value.sightings);
    visit(27, value.restart);
    visit(28, value.home);
    visit_bit(29, value.source, Source::LogLine, visit);
    visit(30, value.cut_off);
    visit_bit(31, value.source, Source::FlightRecorder, visit);
    visit(32, value.terminated);
    visit(33, value.limits);
    visit(34, value.died);
    visit(35, value.signal);
    visit(36, value.last_meetings);
    visit(37, value.kept);
    visit(38, value.asked);
    visit(39, value.out_of_memory);
    visit(40, value.usual_waits);
    visit(41, value.given_up);
    visit(42, value.free_threads);
    visit(43, value.device_type);
    visit(44, value.counting);
    visit(45, value.traffic);
    visit(46, value.symptoms);
    visit(47, value.gpu_core);
  }
};

}  // namespace hangtrace::wire
