// Picks the theme, and draws the sections.

const darkSystem = matchMedia("(prefers-color-scheme: dark)");
const setDark = (isDark) => document.documentElement.classList.toggle("dark", isDark);
setDark(darkSystem.matches);
darkSystem.addEventListener("change", ({ matches }) => setDark(matches));
d3.select("#theme").on("click", () => document.documentElement.classList.toggle("dark"));

drawHeader(data.run);
drawNotices(data.run);
drawFindings(d3.select("#findings"), data.run, drawOwners(d3.select("#ops")));
drawBreakdown(d3.select("#breakdown"));
drawTensors(d3.select("#tensors"));
drawTimeline(d3.select("#timeline"), data.timeline);
drawFlame(d3.select("#stacks"), data.stacks);
drawFooter(data.run);
