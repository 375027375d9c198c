// What ran and how it ended, the notes, and the findings.

import {
  add,
  addButton,
  addNotice,
  countOf,
  document,
  find,
  formatBytes,
  formatCount,
  formatTime,
} from "./common.js";
import { drawHistory } from "./history.js";

const ENDINGS = {
  exit: { tone: "good", live: "Live at exit" },
  running: { tone: "warning", live: "Live now" },
  killed: { tone: "bad", live: "Live when killed" },
};

function addTile(title, figure, detail) {
  const tile = add(find("#tiles"), "div.tile", title);
  add(tile, "b", figure);
  add(tile, "div", detail, { title: detail });
}

export function drawHeader({ report, words, notices }) {
  const ending = ENDINGS[report.ended];
  document.title = `${words.program} · tfmon`;
  find("h1").textContent = words.program;
  add(
    find("h1"),
    `span.${ending.tone}`,
    words.ending.replace(/^(is|was) /, "") + (report.paused ? ", paused" : ""),
  ).id = "ended";
  const facts = [`pid ${report.pid}`, formatTime(report.seconds * 1e9)];
  if (report.attached === "kernels") {
    facts.push(countOf(report.interpreters_created, "interpreter"));
  }
  facts.push(report.attached === "none" ? "ops were not seen" : countOf(report.invokes, "invoke"));
  find("#facts").textContent = facts.join(" · ");

  if (report.footprint_bytes) {
    addTile("Footprint", formatBytes(report.footprint_bytes), "the kernel cannot drop it");
    addTile("Working set", formatBytes(report.working_set_bytes), "with what invokes read");
  }
  if (report.sees_malloc) {
    const within = report.peak_uncertainty_bytes
      ? `, within ${formatBytes(report.peak_uncertainty_bytes)}`
      : "";
    addTile(`Peak${within}`, formatBytes(report.total.peak_bytes), `in ${words.ownerAtPeak}`);
    addTile(ending.live, formatBytes(report.total.live_bytes), "heap, arenas and tensors");
    addTile(
      "Allocations",
      formatCount(report.total.allocations),
      `${formatBytes(report.total.allocated_bytes)} in all`,
    );
  } else {
    addTile("Peak", "unknown", "malloc was not seen");
  }
  if (report.highest_rss_bytes) {
    const source = report.highest_rss_is_exact ? "by the kernel's count" : "at least";
    addTile("Highest RSS", formatBytes(report.highest_rss_bytes), source);
  }
  for (const { isBad, text } of notices) {
    addNotice(find("#notices"), isBad ? "bad" : "warning", text);
  }
}

export function drawFooter({ report, words, version }) {
  const started = new Date(report.started_unix_seconds * 1000).toUTCString();
  const lines = [
    ...words.process,
    report.attached !== "none" && `Ops were seen through the ${report.attached}.`,
    `Started ${started}. Sizes are decimal: 1 MB is 1,000,000 bytes. Page by tfmon ${version}.`,
  ];
  for (const line of lines.filter(Boolean)) add(find("footer"), "p", line);
}

function addOwnerLink(parent, { place, owner }, showOwner) {
  if (!owner) return parent.append(place);
  addButton(parent, place, () => showOwner(owner)).classList.add("link");
}

// The first of a group in full, and the others, which have the same kind and advice, by name.
function drawFinding(cards, group, showOwner) {
  const [first, ...others] = group.named;
  const card = add(cards, `div.finding.${group.isLeak ? "bad" : "warning"}`);
  const heading = add(card, "h3");
  add(heading, "span.kind", `${group.title}: `);
  heading.append(`${first.amount}${group.cycle && ` per ${group.cycle}`} in `);
  addOwnerLink(heading, first, showOwner);
  if (group.isOutsideTflite) heading.append(", outside TFLite");
  add(card, "p.faint", group.evidence);
  drawHistory(card, group.history);
  if (group.site.length) add(card, "pre.site", ["Site:", ...group.site].join("\n  "));
  if (group.command) {
    add(card, "pre", `This finds the line of Python's small objects:\n  ${group.command}`);
  }
  if (others.length) {
    const list = add(card, "p.faint");
    others.forEach((finding, index) => {
      list.append(index ? ", " : "Also ");
      addOwnerLink(list, finding, showOwner);
      if (finding.line && finding.place === first.place) list.append(` at ${finding.line}`);
      list.append(` ${finding.amount}`);
    });
    list.append(group.unnamed ? ` and ${formatCount(group.unnamed)} more.` : ".");
  }
  add(card, "p", group.advice);
}

export function drawFindings(section, { groups, verdict, history }, showOwner) {
  const cards = add(section, "div.cards");
  for (const group of groups) drawFinding(cards, group, showOwner);
  if (!groups.length) add(cards, "p", "None.");
  add(section, "p.verdict", verdict);
  drawHistory(section, history);
}
