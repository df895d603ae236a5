// Each rank's threads and streams against time. Times are in seconds, and the last snapshot is at 0.
import { byId, drawToFit, html, svg } from "./dom.js";
import { data, rankByNumber, showInGrid, STATES, text } from "./model.js";

const [GUTTER, AXIS, LANE, GAP] = [240, 24, 19, 7];
const LETTER = 6.4; // the width of one, about
const SHORTEST_VIEW = 1e-6;
const CALLS_BEFORE = 12;

const OUTCOMES = {
  returned: "call on the host",
  finished: `finished on the ${data.device}`,
  untimed: "finished, length not measured",
  unseen: `not seen on the ${data.device}`,
  inside: "still inside NCCL",
  running: "reached, not finished",
  "not-reached": `not reached by the ${data.device}`,
  queued: "queued behind another",
  aborted: "aborted",
  failed: "failed",
  absent: "no calls, or no sign of life",
};

function sliceOf([start, length, ...words]) {
  const [outcome, alarm, title, details] = words.map(text);
  return { start, length, outcome, alarm, title, details };
}

// Tracks of one name share a lane, with what is stuck on top.
const timelineRows = data.timeline.rows.map((row) => ({
  rank: rankByNumber.get(row.rank),
  tracks: [...new Set(row.tracks.map((track) => track.name))].map((name) => ({
    name,
    slices: row.tracks.filter((track) => track.name === name).flatMap((track) => track.slices).map(sliceOf)
      .sort((a, b) => Number(a.alarm !== "") - Number(b.alarm !== "")),
  })),
}));
const allSlices = timelineRows.flatMap((row) => row.tracks.flatMap((track) => track.slices));

function timeText(seconds) {
  const size = Math.abs(seconds);
  const [unit, name] = size >= 1 || size === 0 ? [1, "s"] : size >= 1e-3 ? [1e-3, "ms"] : [1e-6, "µs"];
  return `${Number((seconds / unit).toPrecision(3))} ${name}`;
}

function sliceText(slice, rank) {
  if (slice.outcome === "absent") return `rank ${rank.number}: ${slice.title}, for ${timeText(slice.length)}`;
  const length = slice.length > 0 ? `, ${timeText(slice.length)}` : "";
  return `rank ${rank.number}: ${slice.title}: ${OUTCOMES[slice.outcome]}${length}. ${slice.details}`;
}

// Stretches worth a button, as [name, from, to]. The first is shown at first.
function views() {
  const earliest = (slices) => slices.reduce((least, slice) => Math.min(least, slice.start), 0);
  const padded = (name, from, to) => {
    const margin = Math.max(to - from, SHORTEST_VIEW) * 0.02;
    return [name, from - margin, to + margin];
  };
  const around = (focus, slices) => {
    const starts = slices.map((slice) => slice.start).filter((start) => start < focus).sort((a, b) => b - a);
    const from = starts[Math.min(CALLS_BEFORE * timelineRows.length, starts.length - 1)] ?? focus - 1e-3;
    return { from, span: focus - from };
  };
  const found = [];
  const stuck = allSlices.filter((slice) => slice.alarm === "stuck");
  const disputed = allSlices.filter((slice) => slice.alarm === "disputed");
  const work = allSlices.filter((slice) => slice.outcome !== "absent" && !slice.title.startsWith("Comm"));
  if (stuck.length > 0) {
    const onset = earliest(stuck);
    const { from, span } = around(onset, work);
    // A wait with no known length is shown with the calls before it.
    const start = -onset < span / 10 ? from : Math.max(onset * 1.35, earliest(allSlices));
    found.push(padded("The hang", start, 0));
    found.push(padded("Its start", from, Math.min(onset + span / 2, 0)));
  }
  if (disputed.length > 0) {
    const end = Math.max(...disputed.map((slice) => slice.start + slice.length));
    const { from, span } = around(earliest(disputed), work);
    found.unshift(padded("The mismatch", from, Math.min(end + span / 4, 0)));
  }
  return [...found, padded("Everything", earliest(allSlices), 0)];
}

function axis(from, to, x, height) {
  const rough = (to - from) / 8;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const digits = Math.max(0, -Math.floor(Math.log10(step)));
  const marks = [];
  for (let i = Math.ceil(from / step); i * step <= Math.min(to, 0) && marks.length < 40; i++) {
    const at = x(i * step);
    const label = i === 0 ? "last snapshot" : `−${(-i * step).toFixed(digits)} s`;
    marks.push(
      svg("line", { class: "tick", x1: at, x2: at, y1: AXIS - 6, y2: height }),
      svg("text", { class: "faint", x: at, y: 12, "text-anchor": i === 0 ? "end" : "middle" }, label),
    );
  }
  return marks;
}

function sliceNode(slice, left, right, y) {
  const width = Math.max(right - left, 3);
  const full = {
    stuck: `STUCK in ${slice.title}: ${OUTCOMES[slice.outcome]}`,
    disputed: `≠ ${slice.title}`,
    "": ["running", "inside", "not-reached"].includes(slice.outcome) &&
      `${slice.title}: ${OUTCOMES[slice.outcome]}`,
  };
  const label = [full[slice.alarm], slice.title].find((words) => words && words.length * LETTER + 10 < width);
  // What has no length is a low tick, which leaves a bar that it stands in readable.
  const inset = slice.length > 0 || slice.alarm ? 1 : 9;
  return svg(
    "g",
    { class: `slice slice-${slice.outcome} ${slice.alarm}` },
    svg("rect", { x: left, y: y + inset, width, height: LANE - 2 - inset, rx: Math.min(3, width / 4) }),
    label && svg("text", { x: left + 6, y: y + 13 }, label),
    !label && slice.alarm === "stuck" && svg("text", { class: "aside", x: left - 4, y: y + 13 }, "STUCK"),
    !label && slice.alarm === "disputed" && svg("text", { x: left + width + 2, y: y + 13 }, "≠"),
  );
}

function chart(from, to, width) {
  const x = (time) => GUTTER + (time - from) / (to - from) * (width - GUTTER);
  const [labels, bars] = [[], []];
  let y = AXIS;
  for (const { rank, tracks } of timelineRows) {
    const name = `${STATES[rank.state].sign} rank ${rank.number}`;
    const attributes = { class: `who who-${rank.state}`, x: 0, y: y + 17, click: () => showInGrid([rank]) };
    labels.push(
      svg("line", { class: "rule", x1: 0, x2: width, y1: y, y2: y }),
      svg("text", attributes, name),
    );
    y += GAP / 2;
    if (tracks.length === 0) {
      labels.push(svg("text", { class: "faint", x: GUTTER, y: y + 13 }, "no calls recorded"));
    }
    for (const track of tracks) {
      labels.push(
        svg("text", { class: "faint", x: GUTTER - 8, y: y + 13, "text-anchor": "end" }, track.name),
      );
      for (const slice of track.slices) {
        if (slice.start > to || slice.start + slice.length < from) continue;
        const node = sliceNode(
          slice,
          x(Math.max(slice.start, from)),
          x(Math.min(slice.start + slice.length, to)),
          y,
        );
        node.addEventListener("pointerenter", (event) => showTip(event, sliceText(slice, rank)));
        node.addEventListener("pointerleave", () => (byId("tip").hidden = true));
        bars.push(node);
      }
      y += LANE;
    }
    y += GAP / 2 + (tracks.length === 0 ? LANE : 0);
  }
  const attributes = { width, height: y, role: "img", "aria-label": "Operations of each rank against time" };
  return svg("svg", attributes, axis(from, to, x, y), labels, bars);
}

function drawKey() {
  const samples = new Map(); // by what they stand for
  for (const slice of allSlices) {
    const solid = slice.outcome === "inside" || slice.outcome === "running";
    const stuck = solid ? "stuck" : `stuck: ${OUTCOMES[slice.outcome]}`;
    const words = { stuck, disputed: "ranks disagree on it" }[slice.alarm] ?? OUTCOMES[slice.outcome];
    if (!(samples.get(words)?.length > 0)) samples.set(words, slice);
  }
  for (const [words, slice] of samples) {
    const width = slice.length > 0 || slice.alarm ? 24 : 5;
    const sample = svg("svg", { width, height: LANE }, sliceNode(slice, 1, width - 1, 0));
    byId("key").append(html("span", {}, sample, words));
  }
}

function showTip(event, words) {
  const tip = byId("tip");
  tip.textContent = words;
  tip.hidden = false;
  tip.style.left = `${Math.max(0, Math.min(event.clientX, innerWidth - tip.offsetWidth - 16))}px`;
  tip.style.top = `${event.clientY - tip.offsetHeight - 14}px`;
}

export function drawTimeline() {
  const frame = byId("chart");
  const presets = views();
  let [, from, to] = presets[0];
  const show = (start, end) => {
    [from, to] = [start, end];
    byId("tip").hidden = true;
    frame.replaceChildren(chart(from, to, Math.max(frame.clientWidth, 640)));
  };
  const zoom = (factor, at) => {
    const span = Math.min(Math.max((to - from) * factor, SHORTEST_VIEW), 1e9);
    const start = from + (to - from - span) * at;
    show(start, start + span);
  };
  byId("zoom").append(
    ...presets.map(([name, start, end]) => html("button", { click: () => show(start, end) }, name)),
    html("button", { click: () => zoom(2, 0.5), "aria-label": "Zoom out" }, "−"),
    html("button", { click: () => zoom(0.5, 0.5), "aria-label": "Zoom in" }, "+"),
  );
  const plotWidth = () => frame.firstElementChild.clientWidth - GUTTER;
  frame.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(
      event.deltaY > 0 ? 1.25 : 0.8,
      (event.clientX - frame.getBoundingClientRect().left - GUTTER) / plotWidth(),
    );
  }, { passive: false });
  frame.addEventListener("mousemove", (event) => {
    const shift = -event.movementX / plotWidth() * (to - from);
    if (event.buttons === 1 && shift !== 0) show(from + shift, to + shift);
  });
  drawToFit(frame, () => show(from, to));
  drawKey();
  byId("notes").append(...data.timeline.notes.map((note) => html("li", {}, note)));
}
