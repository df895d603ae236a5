// Threads' stacks, each once with the ranks that share it.
import { byId, counted, html } from "./dom.js";
import { badge, data, ranksButton, text } from "./model.js";

const OPEN_AT_FIRST = 3;

const stackNodes = new Map(); // by group

function frameList(title, frames) {
  const item = ([frame, own]) => html("li", {}, own ? html("mark", {}, text(frame)) : text(frame));
  return frames.length > 0 && html("div", {}, html("h4", {}, title), html("ol", {}, frames.map(item)));
}

function stackNode(group) {
  const native = group.sample === null
    ? "Native"
    : `Native frames: one sample of rank ${group.sample}, which was running`;
  const node = html(
    "details",
    { class: "stack" },
    html(
      "summary",
      {},
      group.blamed && badge("culprit"),
      html("b", {}, group.who),
      ` ${group.doing} `,
      html("small", {}, `thread ${group.name}`),
    ),
    html("div", { class: "frames" }, frameList("Python", group.python), frameList(native, group.native)),
    html("p", { class: "note" }, "Innermost first. ", ranksButton("Show these ranks", group.runs)),
  );
  stackNodes.set(group, node);
  return node;
}

export function openStack(group) {
  stackNodes.get(group).open = true;
  stackNodes.get(group).scrollIntoView({ block: "nearest" });
}

export function drawStacks() {
  const { groups, leftOut } = data.stacks;
  const section = byId("stacks");
  const note = (words) => section.append(html("p", { class: "note" }, words));
  if (groups.length === 0) {
    return note("There are none. Only dumps that hangtrace saved for a report have them.");
  }
  const drivers = groups.filter((group) => group.drives).map(stackNode);
  const others = groups.filter((group) => !group.drives).map(stackNode);
  drivers.slice(0, OPEN_AT_FIRST).forEach((node) => (node.open = true));
  section.append(...drivers);
  if (others.length > 0) {
    const summary = html(
      "summary",
      {},
      `${counted(others.length, "stack")} of threads that make no NCCL calls`,
    );
    section.append(html("details", { class: "others" }, summary, others));
  }
  if (data.stacks.lacking) note(`There are no stacks of ${data.stacks.lacking}.`);
  if (leftOut > 0) {
    note(`Left out: ${counted(leftOut, "rarer stack")}. hangtrace analyze --stacks prints them all.`);
  }
}
