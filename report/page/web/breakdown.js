// Where the resident memory was: one stacked bar, and its parts in four groups.

import {
  add,
  addCaption,
  addChoice,
  addSwatch,
  addTooltip,
  data,
  formatBytes,
  formatShare,
  groupBy,
  setStyle,
  sumOf,
} from "./common.js";

// The last group takes every part that the others do not name.
const PART_GROUPS = [
  { title: "TFLite", color: "tflite", has: /^(model|delegate|arena|dynamic|kernel|runtime)/ },
  { title: "Application", color: "application", has: /^(application|other_)/ },
  { title: "Allocator", color: "allocator", has: /^allocator/ },
  { title: "Process", color: "system", has: /./ },
];

// A part is a row of the table `breakdown`.
function drawParts(body, { rss, parts }) {
  body.replaceChildren();
  const stack = add(body, "div.stack");
  const columns = add(body, "div.groups");
  const grouped = groupBy(parts, ({ part }) => PART_GROUPS.find(({ has }) => has.test(part)));
  for (const group of PART_GROUPS.filter((one) => grouped.has(one))) {
    const members = grouped.get(group).sort((a, b) => b.resident_bytes - a.resident_bytes);
    const sum = sumOf(members, (member) => member.resident_bytes);
    const column = add(columns, "div");
    const heading = add(column, "h3");
    add(heading, "span", group.title);
    add(heading, "span.figure", `${formatBytes(sum)} · ${formatShare(sum, rss)}`);
    members.forEach(
      ({ part, title, inferred, resident_bytes: resident, reserved_bytes: reserved }, rank) => {
        const describe = () => [
          title + (inferred ? " (inferred)" : ""),
          `${formatBytes(resident)} resident, ${formatShare(resident, rss)} of the RSS`,
          reserved && `${formatBytes(reserved)} reserved`,
        ];
        const opacity = Math.max(1 - rank * 0.17, 0.3);
        if (resident > 0) {
          const look = { flex: resident / rss, background: `var(--${group.color})`, opacity };
          addTooltip(setStyle(add(stack, "div"), look), describe);
        }
        const line = addTooltip(add(column, "p"), describe);
        line.dataset.part = part;
        const name = add(line, "span");
        setStyle(addSwatch(name, group.color), { opacity });
        name.append(title + (inferred ? " ~" : ""));
        add(line, "span.figure", formatBytes(resident));
      },
    );
  }
  if (parts.some((part) => part.inferred)) {
    addCaption(body, "~ marks a figure that is inferred, and not measured.");
  }
}

export function drawBreakdown(section) {
  const { breakdown: nearPeak, latestBreakdown: latest } = data;
  const moments = [
    { title: "Near the peak", reading: nearPeak },
    { title: "Latest", reading: latest },
  ].filter(({ reading }) => reading);
  const subtitle = add(section.querySelector("h2"), "small");
  const body = add(section, "div");
  const show = ({ reading }) => {
    subtitle.textContent = `${formatBytes(reading.rss)} ${reading.moment}`;
    drawParts(body, reading);
  };
  if (moments.length > 1 && nearPeak.seconds !== latest.seconds) {
    addChoice(section.querySelector(".bar"), moments, show);
  }
  show(moments[0]);
}
