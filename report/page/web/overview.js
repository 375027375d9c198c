// What ran and how it ended, the notes, and the findings.

const ENDINGS = {
  exit: { word: "exited", tone: "good", live: "Live at exit" },
  running: { word: "running", tone: "warning", live: "Live now" },
  killed: { word: "killed", tone: "bad", live: "Live when killed" },
};
const FINDINGS = {
  leak_per_invoke: { title: "Leak", per: " per invoke", tone: "bad" },
  leak_per_interpreter: { title: "Leak", per: " per interpreter", tone: "bad" },
  allocator_retention: { title: "Freed but still resident" },
  high_water: { title: "Kept after a large input" },
  duplicate_weights: { title: "Duplicate weights" },
  steady_state_allocation: { title: "Steady-state allocation", per: " per invoke" },
};
const MOST_THREADS_NAMED = 8;
const MOST_OWNERS_NAMED = 5;

function drawHeader(run) {
  const ending = ENDINGS[run.ended];
  document.title = `${run.program} · tfmon`;
  const heading = d3.select("h1").text(run.program);
  add(heading, "span", ending.tone)
    .attr("id", "ended")
    .text(ending.word + (run.isPaused ? ", paused" : ""));
  const facts = [`pid ${run.pid}`, formatTime(run.seconds * 1e9)];
  if (run.attached === "kernels") facts.push(countOf(run.interpreters, "interpreter"));
  facts.push(run.attached === "none" ? "ops were not seen" : countOf(run.invokes, "invoke"));
  d3.select("#facts").text(facts.join(" · "));

  const addTile = (title, figure, detail) => {
    const tile = add(d3.select("#tiles"), "div", "tile").text(title);
    tile.append("b").text(figure);
    tile.append("div").attr("title", detail).text(detail);
  };
  if (run.seesMalloc) {
    const within = run.peakUncertainty ? `, within ${formatBytes(run.peakUncertainty)}` : "";
    addTile(
      `Peak${within}`,
      formatBytes(run.peakBytes),
      `in ${placeOf(data.owners[run.ownerAtPeak])}`,
    );
    addTile(ending.live, formatBytes(run.liveBytes), "heap, arenas and tensors");
    addTile(
      "Allocations",
      formatCount(run.allocations),
      `${formatBytes(run.allocatedBytes)} in all`,
    );
  } else {
    addTile("Peak", "unknown", "malloc was not seen");
  }
  if (run.highestRss) addTile("Highest RSS", formatBytes(run.highestRss), "as last read");
}

function drawFooter(run) {
  const started = new Date(run.startedMilliseconds).toUTCString();
  const lines = [
    `Command: ${run.command}`,
    run.runtime && `Runtime: ${run.runtime}`,
    run.attached !== "none" && `Ops were seen through the ${run.attached}.`,
    run.allocator && `Allocator: ${run.allocator}`,
    `Started ${started}. Sizes are decimal: 1 MB is 1,000,000 bytes. Page by tfmon ${data.version}.`,
  ];
  for (const line of lines.filter(Boolean)) d3.select("footer").append("p").text(line);
}

function drawNotices(run) {
  const notice = (tone, text) => addNotice(d3.select("#notices"), tone, text);
  if (run.isPartial) notice("bad", "Partial report: the capture is damaged or incomplete.");
  if (run.ended === "killed") {
    notice("bad", "The run did not end cleanly: a signal, a crash, _exit or exec ended it.");
  }
  if (run.ended === "running")
    notice("warning", "The process was still running when this page was made.");
  const threads = [...data.inFlight].sort((a, b) => b.requestedBytes - a.requestedBytes);
  for (const { thread, owner, requestedBytes } of threads.slice(0, MOST_THREADS_NAMED)) {
    const request = requestedBytes
      ? `, with a request for ${formatBytes(requestedBytes)} under way`
      : "";
    notice("warning", `Thread ${thread} was in ${placeOf(data.owners[owner])}${request}.`);
  }
  const unnamed = threads.length - MOST_THREADS_NAMED;
  if (unnamed > 0) notice("warning", `So were ${countOf(unnamed, "more thread")}.`);
  if (data.refused) {
    const { count, bytes, owner } = data.refused;
    const latest = `${formatBytes(bytes)} in ${placeOf(data.owners[owner])}`;
    notice(
      "bad",
      `The allocator refused ${countOf(count, "request")}; the latest was for ${latest}.`,
    );
  }
  if (run.forkedFrom) {
    notice(
      "warning",
      `Forked from pid ${run.forkedFrom}, whose counts up to the fork are included.`,
    );
  }
  for (const note of data.notes) notice("warning", note);
}

function addOwnerLink(parent, finding, showOwner) {
  if (finding.owner === null) return parent.append("span").text("the allocator");
  const owner = data.owners[finding.owner];
  return addButton(parent, placeOf(owner), () => showOwner(owner)).classed("link", true);
}

// The first in full, and the others, which have the same kind and advice, by name.
function drawFinding(cards, [first, ...others], showOwner) {
  const { title = first.kind, per = "", tone = "warning" } = FINDINGS[first.kind] ?? {};
  const card = add(cards, "div", `finding ${tone}`);
  const heading = card.append("h3");
  add(heading, "span", "kind").text(`${title}: `);
  heading.append("span").text(`${formatBytes(first.bytes)}${per} in `);
  addOwnerLink(heading, first, showOwner);
  if (first.isOutsideTflite) heading.append("span").text(", outside TFLite");
  add(card, "p", "faint").text(first.evidence);
  if (others.length) {
    const list = add(card, "p", "faint");
    others.slice(0, MOST_OWNERS_NAMED).forEach((finding, index) => {
      list.append("span").text(index ? ", " : "Also ");
      addOwnerLink(list, finding, showOwner);
      list.append("span").text(` ${formatBytes(finding.bytes)}`);
    });
    const unnamed = others.length - MOST_OWNERS_NAMED;
    list.append("span").text(unnamed > 0 ? ` and ${formatCount(unnamed)} more.` : ".");
  }
  card.append("p").text(first.advice);
}

function drawFindings(section, run, showOwner) {
  const cards = add(section, "div", "cards");
  const alike = d3.nest().key((one) => `${one.kind} ${one.isOutsideTflite} ${one.advice}`);
  for (const { values } of alike.entries(data.findings)) drawFinding(cards, values, showOwner);
  if (!data.findings.length) cards.append("p").text("None.");
  if (!run.seesMalloc) {
    addCaption(section, "Leaks were not judged, because the heap is unknown.");
  } else if (Math.max(run.invokes, run.interpretersEnded) < run.cyclesToJudgeLeaks) {
    addCaption(
      section,
      `Leaks were not judged: that takes ${run.cyclesToJudgeLeaks} invokes or interpreters.`,
    );
  }
}
