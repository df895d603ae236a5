// The broken links, each as its two ends and a cut arrow.
import { byId, counted, html } from "./dom.js";
import { badge, data, ranksButton } from "./model.js";

function linkEnd(end) {
  return html(
    "div",
    { class: `box box-${end.blamed ? "culprit" : "waiting"}` },
    html("h3", {}, badge(end.blamed ? "culprit" : "waiting"), ranksButton(end.who, end.runs)),
    html("p", {}, end.where),
  );
}

export function drawLinks() {
  const { hops, more } = data.links;
  if (hops.length === 0) return;
  const row = (hop) =>
    html("div", { class: "hop" }, linkEnd(hop.from), html("p", { class: "cut" }, hop.loss), linkEnd(hop.to));
  const section = byId("links");
  section.hidden = false;
  section.append(...hops.map(row));
  if (more > 0) section.append(html("p", { class: "note" }, `Not shown: ${counted(more, "more link")}.`));
}
