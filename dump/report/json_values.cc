#include "dump/report/json_values.h"

#include "dump/report/places.h"
#include "dump/report/words.h"

namespace hangtrace {

std::string json_line(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

Json text_or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

Json operation_json(const Snapshot& snapshot, const Operation& operation) {
  const Arguments& arguments = operation.arguments;
  const CallTraits& call = traits(arguments.call);
  const Membership& member = snapshot.membership_of(operation);
  Json json{{"call", call.name},
            {"position", operation.position},
            {"communicator", full_id(member.id)},
            {"communicator_size", member.size},
            {"call_site", text_or_null(site_text(snapshot, operation.site))}};
  if (!arguments_text(arguments).empty())
    json.update({{"count", arguments.count}, {"type", type_name(arguments.type)}});
  if (call.reduces && arguments.reduction != kUnrecorded)
    json["reduction"] = reduction_name(arguments.reduction);
  if (call.rooted && arguments.peer != kUnrecordedRoot) json["root"] = arguments.peer;
  if (has_peer(call.flow)) json["peer"] = arguments.peer;
  if (operation.is_outside()) json["outside_nccl"] = true;
  if (is_connecting(snapshot, operation)) json["connecting"] = true;
  return json;
}

}  // namespace hangtrace
