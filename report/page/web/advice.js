// What looks wrong, and what to change: the findings, and the remedies with their code and cost.

import { add, addButton, addCaption, addCode, data, formatBytes, formatCount } from "./common.js";
import { drawHistory } from "./history.js";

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
  const chart = drawHistory(card, group.history);
  if (group.site.length) add(card, "pre.site", ["Allocated at:", ...group.site].join("\n  "));
  if (group.command) {
    add(card, "p", "This command finds the line that makes those Python objects:");
    addCode(card, group.command);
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
  return chart;
}

export function drawFindings(section, showOwner) {
  const cards = add(section, "div.cards");
  return Promise.all(data.findings.map((group) => drawFinding(cards, group, showOwner)));
}

function drawRemedy(parent, remedy, index) {
  const card = add(parent, "div.remedy");
  const words = add(card, "div");
  add(add(words, "h3", `${index + 1}. ${remedy.title}`), "code", remedy.key);
  const savings = add(words, "div.savings");
  for (const [figure, bytes] of remedy.savings) {
    const saving = add(savings, bytes > 0 ? "p.good" : "p");
    const bound = remedy.isBound ? "at most " : "";
    add(saving, "b", bytes > 0 ? `${bound}${formatBytes(bytes)} less` : "no less");
    saving.append(figure);
  }
  add(words, "p", remedy.how);
  const cost = add(words, "p.cost");
  add(cost, "b", "Cost: ");
  cost.append(remedy.cost);
  for (const line of remedy.models) add(words, "p.faint", line);
  if (remedy.code) addCode(card, remedy.code);
}

export function drawRemedies(section) {
  const { offered, withheld } = data.remedies;
  offered.forEach((remedy, index) => drawRemedy(section, remedy, index));
  if (withheld.length) add(section, "h3.withheld", "Remedies that this program cannot have");
  for (const line of withheld) add(section, "p.faint", line);
  if (!offered.length) return;
  addCaption(
    section,
    "Savings are estimates, and two remedies can save the same bytes. The footprint is what the " +
      "kernel cannot drop, the working set adds the pages of files that invokes read, and the RSS " +
      "is all that is resident.",
  );
}
