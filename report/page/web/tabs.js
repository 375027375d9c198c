// The row of tabs, and their panels. A chart needs its width, so a panel draws its sections when it
// is first shown. It is marked aria-busy until they are all drawn.

import { add, addButton } from "./common.js";

const ARROW_STEPS = { ArrowLeft: -1, ArrowRight: 1 };

export class Tabs {
  tabs = [];

  constructor(parent) {
    this.holder = add(parent, "div.tabs");
    this.row = add(this.holder, "nav", "", { role: "tablist" });
    this.row.onkeydown = ({ key }) => {
      if (!(key in ARROW_STEPS)) return;
      this.show((this.shown + ARROW_STEPS[key] + this.tabs.length) % this.tabs.length);
      this.tabs[this.shown].button.focus();
    };
  }

  // A tab exists once it has a section. `draw` gets the section, and may be asynchronous.
  addSection({ title, about }, id, heading, draw) {
    const tab = this.tabs.find((one) => one.title === title) ?? this.addTab(title, about);
    const section = add(tab.panel, "section", "", { id });
    add(add(section, "div.bar"), "h2", heading);
    if (draw) tab.undrawn.push(() => draw(section));
    return section;
  }

  addTab(title, about) {
    const index = this.tabs.length;
    const button = addButton(this.row, title, () => {
      this.show(index);
      this.scrollToPanel();
    });
    button.role = "tab";
    const panel = add(this.holder, "div.panel", "", { role: "tabpanel", ariaLabel: title });
    if (about) add(panel, "p.about", about);
    this.tabs.push({ title, button, panel, undrawn: [] });
    return this.tabs[index];
  }

  async show(index) {
    this.shown = index;
    this.tabs.forEach(({ button, panel }, other) => {
      Object.assign(button, { ariaSelected: other === index, tabIndex: other === index ? 0 : -1 });
      panel.hidden = other !== index;
    });
    const { panel, undrawn } = this.tabs[index];
    // The window may have changed its size while the panel was hidden.
    if (!undrawn.length) return dispatchEvent(new Event("resize"));
    panel.ariaBusy = true;
    await Promise.all(undrawn.splice(0).map((draw) => draw()));
    panel.ariaBusy = false;
  }

  // The page stays where it is if the top of the panel is well in view.
  scrollToPanel() {
    const { top } = this.holder.getBoundingClientRect();
    if (top < 0 || top > globalThis.innerHeight / 2) this.holder.scrollIntoView();
  }

  reveal(section) {
    this.show(this.tabs.findIndex(({ panel }) => panel.contains(section)));
    section.scrollIntoView();
  }
}
