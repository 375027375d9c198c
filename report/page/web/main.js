// Picks the theme and the process, and says which sections each tab holds.

import { drawFindings, drawRemedies } from "./advice.js";
import { drawBreakdown } from "./breakdown.js";
import { add, data, document, find, run, selectProcess } from "./common.js";
import { drawFlame } from "./flame.js";
import { drawAnswers, drawFooter, drawHeader, drawNotices } from "./overview.js";
import { drawPlans } from "./plans.js";
import { Table } from "./table.js";
import { Tabs } from "./tabs.js";
import { drawTimeline, hasTimeline } from "./timeline.js";
import { drawWeights } from "./weights.js";

// A section is named after a report's table, or is one of drawnSections. A table that is not named
// here goes at the end of `models`. `about` explains the words that the tab's tables use.
const TABS = {
  micro: {
    title: "Micro",
    sections: ["micro-arenas", "micro-tensors", "micro-ops"],
    about:
      "TFLite Micro keeps all that a model needs in one buffer, the arena. Its head holds the " +
      "tensors that take turns, and its tail what lasts as long as the interpreter.",
  },
  timeline: { title: "Timeline", sections: ["timeline"] },
  processes: {
    title: "Processes",
    sections: ["workers"],
    about: "Processes share pages, so the run needs less than the sum of their figures. " +
      "Point at a heading to see what it means.",
  },
  advice: { title: "Advice", sections: ["remedies", "findings"] },
  memory: {
    title: "Memory",
    sections: ["breakdown", "blocks", "details", "allocators", "peak", "owners"],
    about:
      "Resident memory, or RSS, is all that the process has in RAM, with its code and files. " +
      "A block is one allocation, and its owner is the op or the part of the program that made it.",
  },
  code: {
    title: "Your code",
    sections: ["sites", "stacks", "call-sites"],
    about: "A site is a line or a function that allocated memory. " +
      "Live memory is what had not been freed when the recording ended.",
  },
  models: {
    title: "Models",
    sections: ["weights", "layers", "plans", "models"],
    about: "A delegate, such as XNNPACK, runs layers for TFLite, and packs its own copy of their " +
      "weights. An arena or a workspace is one buffer in which many tensors take turns.",
  },
  ops: {
    title: "Ops",
    sections: ["ops", "tensors", "delegates"],
    about: "An op is the code that runs one node of a model: CONV_2D_3 is the CONV_2D of node 3. " +
      "Its phases are init and prepare when the model is loaded, invoke, and free.",
  },
};

// With no argument, it changes to the other theme.
function setDark(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  dispatchEvent(new Event("theme"));
}

// The sections that are not tables, each as its heading, whether it has anything, and its drawer.
function drawnSections(showOwner) {
  const { findings, remedies, breakdown, report, weights, plans } = data;
  return {
    timeline: ["Memory over time", hasTimeline(), drawTimeline],
    remedies: ["Remedies", remedies.offered.length || remedies.withheld.length, drawRemedies],
    findings: ["Findings", findings.length, (section) => drawFindings(section, showOwner)],
    breakdown: ["Resident memory", breakdown, drawBreakdown],
    stacks: ["Call stacks", report.ended !== "snapshot", drawFlame],
    weights: ["Weights of each layer", weights.models.length, drawWeights],
    plans: ["Tensors in the arenas and workspaces", plans.count, drawPlans],
  };
}

// The table of processes has a row for each in the order of their tree, and a pid can repeat.
function linkWorkers(workers) {
  const [{ columns, rows }] = workers.variants;
  const [program, pid] = ["program", "pid"].map((key) =>
    columns.findIndex((one) => one.key === key)
  );
  const unlinked = new Set(run.processes.keys());
  const processOf = new Map(rows.map((row) => {
    const index = [...unlinked].find((one) => run.processes[one].report.pid === row[pid]);
    unlinked.delete(index);
    return [row, index];
  }));
  const open = (row) => showProcess(processOf.get(row));
  return { ...workers, link: { place: program, open } };
}

function drawSections(tabs) {
  const definitions = new Map(data.tables.map((table) => [table.name, table]));
  const workers = run.processes[run.lead].tables.find(({ name }) => name === "workers");
  if (workers) definitions.set("workers", linkWorkers(workers));
  const tables = [];
  const showOwner = (owner) => {
    const table = tables.find((one) => one.turnTo(owner));
    if (table) tabs.reveal(table.section);
  };
  const drawn = drawnSections(showOwner);
  const placed = Object.values(TABS).flatMap(({ sections }) => sections);
  const others = [...definitions.keys()].filter((name) => !placed.includes(name));
  for (const tab of Object.values(TABS)) {
    for (const name of tab === TABS.models ? [...tab.sections, ...others] : tab.sections) {
      if (name in drawn) {
        const [heading, isShown, draw] = drawn[name];
        if (isShown) tabs.addSection(tab, name, heading, draw);
      } else if (definitions.has(name)) {
        const table = definitions.get(name);
        tables.push(new Table(tabs.addSection(tab, name, table.title), table));
      }
    }
  }
}

function showProcess(index) {
  selectProcess(index);
  find("#process-choice").selectedIndex = index;
  const main = find("main");
  main.replaceChildren();
  drawHeader();
  drawNotices(add(main, "div", "", { id: "warnings" }), data.warnings);
  drawAnswers(add(main, "div", "", { id: "answers" }));
  drawNotices(add(main, "div", "", { id: "notes" }), data.notes);
  const tabs = new Tabs(main);
  drawSections(tabs);
  drawFooter(add(main, "footer"));
  if (tabs.tabs.length) tabs.show(0);
  globalThis.scrollTo(0, 0);
}

const darkSystem = globalThis.matchMedia("(prefers-color-scheme: dark)");
setDark(darkSystem.matches);
darkSystem.onchange = ({ matches }) => setDark(matches);
find("#theme").onclick = () => setDark();

const processChoice = find("#process-choice");
run.processes.forEach(({ words, report }, index) => {
  const remark = index === run.lead ? ", with the whole run" : "";
  add(processChoice, "option", `${words.program}, pid ${report.pid}${remark}`);
});
processChoice.hidden = run.processes.length < 2;
processChoice.onchange = () => showProcess(processChoice.selectedIndex);
showProcess(run.lead);
