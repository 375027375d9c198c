// The table of ops and of the other owners.

const SUMMED = [
  "calls",
  "atPeak",
  "live",
  "allocations",
  "allocated",
  "ownPeak",
  "tensorAllocations",
  "tensorBytes",
  "mapped",
];
const GROUPINGS = [
  { title: "Each node" },
  { title: "By type", keyOf: (owner) => (owner.phase === "subgraph" ? "Subgraphs" : owner.name) },
  { title: "By phase", keyOf: (owner) => owner.phase },
];

function groupsOf(keyOf) {
  return d3
    .nest()
    .key(keyOf)
    .entries(data.owners)
    .map(({ key, values }) => {
      const group = { label: key, phase: "", model: -1, subgraph: -1, node: -1 };
      for (const figure of SUMMED) group[figure] = d3.sum(values, (owner) => owner[figure]);
      return group;
    });
}

function indexColumn(title, key) {
  return { ...countColumn(title, key), format: (index) => (index < 0 ? "" : index), isIndex: true };
}

function ownerColumns(isGrouped) {
  const { seesMalloc, models } = data.run;
  const any = (key) => data.owners.some((owner) => owner[key]);
  const held = seesMalloc ? "Heap, arenas and dynamic tensors" : "Arenas and dynamic tensors";
  const ownPeak = `${seesMalloc ? "Its heap's peak, plus its" : "Its"} largest tensor and arena`;
  const bound = isGrouped ? " ≤" : "";
  return [
    textColumn("Owner", (row) => row.label),
    !isGrouped && textColumn("Phase", (row) => row.phase),
    !isGrouped && models > 1 && indexColumn("Model", "model"),
    !isGrouped && hasSubgraphs && indexColumn("Subgraph", "subgraph"),
    countColumn("Calls", "calls"),
    { ...bytesColumn(`Own peak${bound}`, "ownPeak", ownPeak), isDefault: true },
    bytesColumn("At the run's peak", "atPeak", `${held} held at that moment`),
    bytesColumn("Live", "live", `${held} held at the end`),
    seesMalloc && countColumn("Heap blocks", "allocations", "Allocations over the whole run"),
    seesMalloc && bytesColumn("Heap bytes", "allocated", "Bytes requested over the whole run"),
    any("tensorAllocations") &&
      countColumn("Tensors", "tensorAllocations", "Dynamic tensors allocated"),
    any("tensorAllocations") && bytesColumn("Tensor bytes", "tensorBytes", "Over the whole run"),
    any("mapped") &&
      bytesColumn(`Mapped${bound}`, "mapped", "The most that it reserved through mmap"),
  ].filter(Boolean);
}

// Gives a function that scrolls to one owner's row.
function drawOwners(section) {
  const table = new Table(section, 15);
  const textOf = (row) => `${placeOf(row)} ${row.phase}`;
  const busiestFirst = (rows) =>
    [...rows].sort((a, b) => b.allocated + b.tensorBytes - a.allocated - a.tensorBytes);
  const owners = busiestFirst(data.owners);
  const bar = section.select(".bar");
  const group = addChoice(bar, GROUPINGS, ({ keyOf }) => {
    table.setRows(
      ownerColumns(Boolean(keyOf)),
      keyOf ? busiestFirst(groupsOf(keyOf)) : owners,
      textOf,
    );
  });
  const search = addSearch(bar, "Search ops", (query) => table.search(query));
  group(0);

  return (owner) => {
    group(0);
    search.property("value", placeOf(owner));
    table.search(placeOf(owner));
    table.showPage(Math.floor(table.found.indexOf(owner) / table.rowsPerPage));
    section.node().scrollIntoView();
  };
}
