#include "dump/report/json_values.h"

#include "dump/analysis/history.h"
#include "dump/report/places.h"
#include "dump/report/words.h"

namespace hangtrace {

std::string json_line(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

Json text_or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

Json exception_json(const Exception* exception) {
  if (exception == nullptr || exception->type.empty()) return nullptr;
  return {{"type", exception->type},
          {"raised_at", exception->raised.file.empty() ? Json() : Json(frame_text({}, exception->raised))}};
}

Json variables_json(std::span<const Variable> variables) {
  Json json = Json::object();
  for (const auto& [name, value] : variables) json[name] = value;
  return json;
}

Json operation_json(const Snapshot& snapshot, const Operation& operation) {
  const Arguments& arguments = operation.arguments;
  const CallTraits& call = traits(arguments.call);
  const Membership& member = snapshot.membership_of(operation);
  const Stack* stack = call_site(snapshot, operation.site);
  const Frame* frame = stack != nullptr ? users_frame(*snapshot.detail, *stack) : nullptr;
  Json json{{"call", call.name},
            {"position", operation.position},
            {"communicator", full_id(member.id)},
            {"communicator_size", member.size},
            {"communicator_name", text_or_null(member.name)},
            {"call_site", frame != nullptr ? Json(frame_text(*snapshot.detail, *frame)) : Json()},
            {"library", frame != nullptr ? text_or_null(library_text(*snapshot.detail, *stack)) : Json()}};
  if (!arguments_text(arguments).empty())
    json.update({{"count", arguments.count}, {"type", type_name(arguments.type)}});
  if (call.reduces && arguments.reduction != kUnrecorded)
    json["reduction"] = reduction_name(arguments.reduction);
  if (call.rooted && arguments.peer != kUnrecordedRoot) json["root"] = arguments.peer;
  if (has_peer(call.flow) && arguments.peer != kUnrecordedRoot) json["peer"] = arguments.peer;
  if (operation.in_stretch) json["in_stretch"] = true;
  if (operation.is_outside()) json["outside_nccl"] = true;
  if (is_connecting(snapshot, operation)) json["connecting"] = true;
  return json;
}

}  // namespace hangtrace
