// The sides of a mismatch, next to each other.
import { byId, counted, html } from "./dom.js";
import { badge, data, ranksButton } from "./model.js";

const FIELDS = ["operation", "count", "type", "reduction", "root", "called at"];

export function drawDispute() {
  if (!data.dispute) return;
  const { sides, more, where, paired } = data.dispute;
  const heading = (side) =>
    html("th", { scope: "col" }, side.blamed && badge("culprit"), ranksButton(side.who, side.runs));
  const row = (field) => {
    const values = sides.map((side) => side.fields[field]);
    const usual = values.find((value) => value !== undefined);
    const cell = (value) => {
      if (value === undefined) return html("td", { class: "note" }, "not recorded");
      // A send and its receive are different calls from different lines.
      const expected = paired && (field === "operation" || field === "called at");
      const differs = value !== usual && !expected && (field !== "called at" || (value && usual));
      return differs ? html("td", { class: "differs" }, `≠ ${value || "none"}`) : html("td", {}, value);
    };
    const shown = field === "operation" || values.some(Boolean);
    return shown && html("tr", {}, html("th", { scope: "row" }, field), values.map(cell));
  };
  const section = byId("dispute");
  section.hidden = false;
  section.append(
    html("table", {}, html("tr", {}, html("td"), sides.map(heading)), FIELDS.map(row)),
    html("p", { class: "note" }, `On ${where}.`, more > 0 && ` Not shown: ${counted(more, "more version")}.`),
  );
}
