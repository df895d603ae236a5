// A cell for every rank, with a legend and a search.
import { byId, counted, html } from "./dom.js";
import { badge, choose, data, onChoice, ranks, STATES } from "./model.js";

const NUMBERED_UP_TO = 256;
const RINGED_UP_TO = 32;

const searchBox = document.querySelector("input");
const cells = new Map(); // by rank
const rankOfCell = new Map();

function cellOf(rank, numbered) {
  const cell = document.createElement("i");
  cell.className = rank.state;
  if (numbered) cell.append(html("b", {}, STATES[rank.state].sign), String(rank.number));
  cells.set(rank, cell);
  rankOfCell.set(cell, rank);
  return cell;
}

// Neighbours on one node stand together. This and drawDense() return the length of a row.
function drawByNode(grid) {
  let node = null;
  ranks.forEach((rank, i) => {
    if (i === 0 || rank.host !== ranks[i - 1].host) {
      node = html("div", { class: "cells" });
      grid.append(html("div", { class: "node" }, html("span", {}, rank.host || "node unknown"), node));
    }
    node.append(cellOf(rank, true));
  });
  return grid.querySelector(".cells").childElementCount;
}

// Rows are a power of two long, so that a pattern among parallel groups shows as stripes.
function drawDense(grid) {
  const width = ranks.length <= 2048 ? 64 : ranks.length <= 16384 ? 128 : 256;
  grid.dataset.width = width;
  const labelled = width === 64 ? 2 : 8;
  for (let first = 0; first < ranks.length; first += width * labelled) {
    const block = ranks.slice(first, first + width * labelled).map((rank) => cellOf(rank, false));
    grid.append(html("span", {}, String(ranks[first].number)), html("div", { class: "cells" }, block));
  }
  for (const state of ["culprit", "suspect", "unheard", "lost"]) {
    const few = ranks.filter((rank) => rank.state === state);
    if (few.length <= RINGED_UP_TO) few.forEach((rank) => cells.get(rank).classList.add("ringed"));
  }
  return width;
}

function drawLegend() {
  for (const [state, { name, plural = name }] of Object.entries(STATES)) {
    const alike = ranks.filter((rank) => rank.state === state);
    if (alike.length === 0) continue;
    const count = html("b", {}, alike.length.toLocaleString("en"));
    byId("legend").append(
      html(
        "button",
        { click: () => choose(alike[0], alike) },
        badge(state),
        count,
        ` ${alike.length === 1 ? name : plural}`,
      ),
    );
  }
  const unplaced = data.ranks.expected - ranks.length;
  if (unplaced > 0) {
    byId("legend").append(
      html("span", { class: "note" }, `and ${counted(unplaced, "rank")} with no record, not drawn`),
    );
  }
}

// A number or a range means ranks. Anything else is a part of a node's name or of a GPU's UUID.
function search(query) {
  const range = /^(?:ranks? *)?(\d+)(?: *- *(\d+))?$/.exec(query);
  if (range) {
    return ranks.filter((rank) => rank.number >= +range[1] && rank.number <= +(range[2] ?? range[1]));
  }
  return ranks.filter((rank) => [rank.host, rank.uuid].some((name) => name?.toLowerCase().includes(query)));
}

function followChoice(grid) {
  let chosenCell = null;
  let pickedCells = [];
  onChoice((rank, picked) => {
    chosenCell?.classList.remove("chosen");
    chosenCell = cells.get(rank);
    chosenCell?.classList.add("chosen");
    if (picked === undefined) return;
    pickedCells.forEach((cell) => cell.classList.remove("picked"));
    pickedCells = (picked ?? []).map((one) => cells.get(one));
    pickedCells.forEach((cell) => cell.classList.add("picked"));
    grid.classList.toggle("picking", picked !== null);
    const reset = () => {
      searchBox.value = "";
      choose(rankOfCell.get(chosenCell), null);
    };
    const showAll = html("button", { class: "link", click: reset }, "Show all");
    byId("found").replaceChildren(
      ...(picked ? [`${counted(picked.length, "rank")} picked out. `, showAll] : []),
    );
  });
  return () => rankOfCell.get(chosenCell);
}

export function drawGrid() {
  const grid = byId("grid");
  const numbered = ranks.length <= NUMBERED_UP_TO;
  grid.className = numbered ? "numbered" : "dense";
  const rowLength = numbered ? drawByNode(grid) : drawDense(grid);
  drawLegend();
  const chosen = followChoice(grid);

  const rankAt = (event) => rankOfCell.get(event.target.closest("i"));
  grid.addEventListener("click", (event) => rankAt(event) && choose(rankAt(event)));
  grid.addEventListener("mouseover", (event) => {
    const rank = rankAt(event);
    if (rank) cells.get(rank).title = `rank ${rank.number}: ${STATES[rank.state].name}`;
  });
  grid.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -rowLength, ArrowDown: rowLength }[event.key];
    if (!step) return;
    event.preventDefault();
    const next = ranks[ranks.indexOf(chosen()) + step];
    if (next) choose(next);
  });
  searchBox.addEventListener("input", () => {
    const query = searchBox.value.trim().toLowerCase();
    const found = query ? search(query) : null;
    choose(found ? found[0] : chosen(), found?.length === 1 ? null : found);
  });
}
