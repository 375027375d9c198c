// Picks the theme, and draws the sections.

import { drawBreakdown } from "./breakdown.js";
import { data, document, find } from "./common.js";
import { drawFlame } from "./flame.js";
import { drawFindings, drawFooter, drawHeader } from "./overview.js";
import { drawPlans } from "./plans.js";
import { drawTables } from "./table.js";
import { drawTimeline } from "./timeline.js";

// With no argument, it changes to the other theme.
function setDark(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  dispatchEvent(new Event("theme"));
}

const darkSystem = globalThis.matchMedia("(prefers-color-scheme: dark)");
setDark(darkSystem.matches);
darkSystem.onchange = ({ matches }) => setDark(matches);
find("#theme").onclick = () => setDark();

drawHeader(data);
drawFindings(find("#findings"), data.findings, drawTables(find("#tables"), data.tables));
// These two say more of the whole than the other tables do.
for (const [name, place] of [["workers", "#findings"], ["remedies", "#breakdown"]]) {
  const section = find(`#tables #${name}`);
  if (section) find(place).before(section);
}
drawBreakdown(find("#breakdown"), data.breakdown, data.latestBreakdown);
drawPlans(find("#plans"), data.plans);
drawFlame(find("#stacks"), data.stacks);
drawTimeline(find("#timeline"), data.timeline).then(() => drawFooter(data));
