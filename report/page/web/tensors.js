// The dynamic tensors, and the tensors that set each arena's size.

function addTensorTable(section, title, subtitle, columns, rows) {
  const part = add(section, "div", "part");
  const bar = add(part, "div", "bar");
  bar.append("h3").text(title).append("small").text(subtitle);
  const table = new Table(part, 8);
  const texts = columns.filter((column) => !column.format);
  table.setRows(columns, rows, (row) => texts.map((column) => column.value(row)).join(" "));
  if (rows.length > table.rowsPerPage)
    addSearch(bar, "Search tensors", (query) => table.search(query));
  return part;
}

const tensorColumns = [
  textColumn("Tensor", (row) => row.name || (row.isScratch ? "(scratch)" : "(no name)")),
  textColumn("Shape", (row) => row.shape),
];

function drawDynamicTensors(section) {
  const held = data.tensors.filter((tensor) => tensor.atPeak);
  const bytes = formatBytes(d3.sum(held, (tensor) => tensor.atPeak));
  const columns = [
    tensorColumns[0],
    { ...tensorColumns[1], title: "Largest shape" },
    textColumn("Op", (row) => placeOf(data.owners[row.owner])),
    { ...bytesColumn("At the peak", "atPeak", "Held at the run's peak"), isDefault: true },
    bytesColumn("Largest", "largest"),
    countColumn("Allocations", "allocations"),
  ];
  const subtitle = `${formatCount(held.length)} of ${formatCount(data.tensors.length)} held ${bytes} at the peak`;
  addTensorTable(section, "Dynamic", subtitle, columns, data.tensors).attr("id", "dynamic-tensors");
}

function drawArenaTensors(section, rows) {
  const producerOf = (row) => (row.producer ? `${row.producer}_${row.producerNode}` : "(input)");
  const columns = [
    ...tensorColumns,
    textColumn("Made by", producerOf),
    textColumn(
      "Arena",
      ({ arena }) => `${placeOf(data.owners[arena.owner])}, ${formatBytes(arena.bytes)}`,
    ),
    textColumn(
      "Fullest at",
      ({ arena }) => `node ${arena.fullestNode}, ${countOf(arena.tensorsAlive, "tensor")}`,
    ),
    { ...bytesColumn("Size", "bytes"), isDefault: true },
  ];
  const subtitle = "the largest that were alive when each arena was fullest";
  addTensorTable(section, "In arenas", subtitle, columns, rows).attr("id", "arena-tensors");
}

function drawTensors(section) {
  const planned = data.arenas.flatMap((arena) =>
    arena.tensors.map((tensor) => ({ ...tensor, arena })),
  );
  if (data.tensors.length) drawDynamicTensors(section);
  if (planned.length) drawArenaTensors(section, planned);
  if (data.run.attached === "hooks")
    addCaption(section, "The hooks do not tell what an arena holds.");
  else if (!data.tensors.length && !planned.length) addCaption(section, "No tensor was seen.");
}
