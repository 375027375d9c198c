// Where the resident memory was: one stacked bar, and its parts in four groups.

// The last group takes every part that the others do not name.
const PART_GROUPS = [
  { title: "TFLite", color: "tflite", has: /^(model|delegate|arena|dynamic|kernel|runtime)/ },
  { title: "Application", color: "application", has: /^(application|other_)/ },
  { title: "Allocator", color: "allocator", has: /^allocator/ },
  { title: "Process", color: "system", has: /./ },
];

function drawParts(body, { rss, parts }) {
  body.text("");
  const stack = add(body, "div", "stack");
  const columns = add(body, "div", "groups");
  const shown = parts.filter(
    (part) => part.resident || part.reserved || part.key === "unexplained",
  );
  const titleOf = (part) => part.title + (part.isInferred ? " ~" : "");
  const describe = withTooltip((part) => [
    part.title + (part.isInferred ? " (inferred)" : ""),
    `${formatBytes(part.resident)} resident, ${formatShare(part.resident, rss)} of the RSS`,
    part.reserved && `${formatBytes(part.reserved)} reserved`,
  ]);

  for (const group of PART_GROUPS) {
    const members = shown.filter(
      (part) => PART_GROUPS.find(({ has }) => has.test(part.key)) === group,
    );
    if (!members.length) continue;
    members.sort((a, b) => b.resident - a.resident);
    const sum = d3.sum(members, (part) => part.resident);
    const column = columns.append("div");
    const heading = column.append("h3");
    heading.append("span").text(group.title);
    add(heading, "span", "figure").text(`${formatBytes(sum)} · ${formatShare(sum, rss)}`);
    members.forEach((part, rank) => {
      const opacity = Math.max(1 - rank * 0.17, 0.3);
      if (part.resident > 0) {
        const look = { flex: part.resident / rss, background: `var(--${group.color})`, opacity };
        stack.append("div").datum(part).style(look).call(describe);
      }
      const line = column.append("p").datum(part).attr("data-part", part.key).call(describe);
      const name = line.append("span");
      addSwatch(name, group.color).style("opacity", opacity);
      name.append("span").text(titleOf(part));
      add(line, "span", "figure").text(formatBytes(part.resident));
    });
  }
  if (shown.some((part) => part.isInferred)) addCaption(body, "~ marks a figure that is inferred.");
}

function drawBreakdown(section) {
  const moments = [
    { title: "Near the peak", reading: data.breakdown },
    { title: "Latest", reading: data.latestBreakdown },
  ].filter(({ reading }) => reading);
  if (!moments.length) return addCaption(section, "The capture holds no reading of the RSS.");
  const subtitle = section.select("h2").append("small");
  const body = section.append("div");
  const show = ({ reading }) => {
    subtitle.text(`${formatBytes(reading.rss)} ${reading.moment}`);
    drawParts(body, reading);
  };
  if (moments.length > 1 && moments[0].reading.seconds !== moments[1].reading.seconds) {
    addChoice(section.select(".bar"), moments, show);
  }
  show(moments[0]);
}
