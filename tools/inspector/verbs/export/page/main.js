import { drawDispute } from "./dispute.js";
import { drawGraph } from "./graph.js";
import { drawGrid } from "./grid.js";
import { drawLinks } from "./links.js";
import { choose, ranks, STATES } from "./model.js";
import { drawPanel } from "./panel.js";
import { drawStacks } from "./stacks.js";
import { drawTimeline } from "./timeline.js";

document.querySelector("main").hidden = false;
drawDispute();
drawLinks();
drawGraph();
drawTimeline();
drawStacks();
drawGrid();
drawPanel();
choose(Object.keys(STATES).map((state) => ranks.find((rank) => rank.state === state)).find(Boolean), null);
