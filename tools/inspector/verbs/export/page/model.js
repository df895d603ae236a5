// What page_data.cc wrote, and which ranks the reader has chosen.
import { byId, html } from "./dom.js";

export const data = JSON.parse(byId("data").textContent);

export function text(number) {
  return data.texts[number];
}

// The gravest first. Each has a sign and a fill of its own as well as a colour.
export const STATES = {
  culprit: { sign: "×", name: "culprit", plural: "culprits" },
  suspect: { sign: "?", name: "holds others up, not blamed" },
  unheard: { sign: "∅", name: "no record" },
  lost: { sign: "†", name: "gone or silent" },
  waiting: { sign: "‖", name: "waiting" },
  busy: { sign: "›", name: "in an operation, not overdue" },
  clear: { sign: "·", name: "not waiting" },
  exited: { sign: "✓", name: "exited" },
};

export function badge(state) {
  return html("span", { class: `badge ${state}`, "aria-hidden": "true" }, STATES[state].sign);
}

function waitOf([operation, details, waited, whom, queued]) {
  return {
    operation: text(operation),
    details: text(details),
    waited: text(waited),
    whom: text(whom),
    queued,
  };
}

// Ascending. A rank with no record has only a number, a state and a reason.
export const ranks = data.ranks.rows.map(([number, state, why, host, pid, gpu, uuid, presence, waits]) => ({
  number,
  state: text(state),
  why: text(why),
  host: text(host),
  pid,
  gpu,
  uuid: text(uuid),
  presence: text(presence),
  waits: (waits ?? []).map(waitOf).sort((a, b) => a.queued - b.queued),
}));

export const rankByNumber = new Map(ranks.map((rank) => [rank.number, rank]));

export function inRuns(runs, number) {
  return runs.some(([first, last]) => first <= number && number <= last);
}

export function ranksIn(runs) {
  let run = 0;
  return ranks.filter((rank) => {
    while (run < runs.length && runs[run][1] < rank.number) run++;
    return run < runs.length && runs[run][0] <= rank.number;
  });
}

const listeners = [];

// A listener gets the rank to describe, and the ranks to pick out: null for none, undefined for no change.
export function onChoice(listener) {
  listeners.push(listener);
}

export function choose(rank, picked) {
  for (const listener of listeners) listener(rank, picked);
}

export function showInGrid(picked) {
  choose(picked[0], picked.length > 1 ? picked : null);
  byId("ranks").scrollIntoView({ block: "nearest" });
}

export function ranksButton(label, runs) {
  return html("button", { class: "link", click: () => showInGrid(ranksIn(runs)) }, label);
}
