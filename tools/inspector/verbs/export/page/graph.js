// The wait graph: columns of boxes, with the end of the wait on the right.
import { byId, drawToFit, html, svg } from "./dom.js";
import { badge, data, ranksButton, STATES } from "./model.js";

const HEAD = 9;

function boxNode(box) {
  const state = STATES[box.kind];
  return html(
    "div",
    { class: `box box-${box.kind}` },
    html(
      "h3",
      {},
      state && badge(box.kind),
      box.runs.length > 0 ? ranksButton(box.who, box.runs) : box.who,
      box.kind === "culprit" && html("small", {}, "culprit"),
    ),
    html("p", { class: "what" }, box.what),
    box.details.map((detail) => html("p", {}, detail)),
  );
}

// An arrow to any but the next column goes round below the boxes.
function arrow(from, to, adjacent, floor) {
  const middle = (box) => box.offsetTop + box.offsetHeight / 2;
  const [x1, y1] = [from.offsetLeft + from.offsetWidth, middle(from)];
  const [x2, y2] = [to.offsetLeft - HEAD, middle(to)];
  const bend = (x1 + x2) / 2;
  if (adjacent) {
    return [
      svg("path", { class: "arrow", d: `M${x1} ${y1} C${bend} ${y1} ${bend} ${y2} ${x2} ${y2}` }),
      svg("path", { class: "head", d: `M${x2} ${y2 - 5} v10 l${HEAD} -5 z` }),
    ];
  }
  const [start, end] = [from.offsetLeft + from.offsetWidth * 0.6, to.offsetLeft + to.offsetWidth * 0.4];
  const tip = to.offsetTop + to.offsetHeight;
  return [
    svg("path", {
      class: "arrow",
      d: `M${start} ${from.offsetTop + from.offsetHeight} V${floor} H${end} V${tip + HEAD}`,
    }),
    svg("path", { class: "head", d: `M${end - 5} ${tip + HEAD} h10 l-5 -${HEAD} z` }),
  ];
}

export function drawGraph() {
  const { boxes, arrows } = data.graph;
  if (boxes.length === 0) return;
  const nodes = boxes.map(boxNode);
  const columns = [...new Set(boxes.map((box) => box.column))].sort((a, b) => b - a);
  const isAdjacent = ([from, to]) => boxes[from].column === boxes[to].column + 1;
  const lines = svg("svg", { "aria-hidden": "true" });
  const board = html(
    "div",
    { class: arrows.every(isAdjacent) ? "board" : "board looped" },
    columns.map((column) =>
      html("div", { class: "column" }, nodes.filter((_, i) => boxes[i].column === column))
    ),
    lines,
  );
  const section = byId("graph");
  section.hidden = false;
  section.append(html("div", { class: "scrolls" }, board));
  drawToFit(board, () => {
    const floor = board.clientHeight - 2;
    lines.replaceChildren(
      ...arrows.flatMap((ends) => arrow(nodes[ends[0]], nodes[ends[1]], isAdjacent(ends), floor)),
    );
  });
}
