// All that is known of the chosen rank.
import { byId, html } from "./dom.js";
import { badge, data, inRuns, onChoice, STATES } from "./model.js";
import { openStack } from "./stacks.js";

function rowsOf(rank) {
  const row = (term, ...value) => [html("dt", {}, term), html("dd", {}, ...value)];
  const rows = rank.why ? row("Why", rank.why) : [];
  if (rank.host === undefined) {
    return [...rows, ...row("Record", "none: it never called NCCL, or its dump is elsewhere")];
  }
  if (rank.host) rows.push(...row("Node", rank.host));
  rows.push(...row("Process", rank.pid > 0 && `${rank.pid}, `, rank.presence));
  if (rank.gpu >= 0) {
    rows.push(...row(data.device, String(rank.gpu), rank.uuid && html("small", {}, ` ${rank.uuid}`)));
  }
  for (const { operation, details, waited, whom, queued } of rank.waits) {
    rows.push(...row(queued ? "Queued" : "In", html("b", {}, operation), `, ${details}`));
    const holdUp = queued && whom === `rank ${rank.number}` ? `its own ${data.device}` : whom;
    if (!queued || rank.waits.length === 1) rows.push(...row("Waited", waited, holdUp && ` for ${holdUp}`));
  }
  for (const group of data.stacks.groups) {
    if (!group.drives || !inRuns(group.runs, rank.number)) continue;
    rows.push(
      ...row("Thread", html("button", { class: "link", click: () => openStack(group) }, group.doing)),
    );
  }
  return rows;
}

export function drawPanel() {
  onChoice((rank) => {
    if (!rank) return byId("panel").replaceChildren(html("p", { class: "note" }, "No rank is chosen."));
    byId("panel").replaceChildren(
      html("h3", {}, badge(rank.state), `rank ${rank.number}`, html("small", {}, STATES[rank.state].name)),
      html("dl", {}, rowsOf(rank)),
    );
  });
}
