// The report's tables, each sortable and searchable. Only one page of rows is ever in the document.

import {
  add,
  addButton,
  addCaption,
  addChoice,
  addSearch,
  countOf,
  formatBytes,
  formatCount,
  matcherOf,
  maxOf,
  setStyle,
  sumOf,
} from "./common.js";

// In columns of figures, of which a column of text takes two.
const HALF_WIDTH = 6;
const FORMATS = { bytes: formatBytes, count: formatCount, index: String };
const compareTexts = new Intl.Collator("en", { numeric: true }).compare;

// A cell is a number, a text, or [what it sorts by, its text]. A row may lack its last cells.
const cellOf = (row, column) => row[column.place] ?? "";
const figureOf = (cell) => Number(Array.isArray(cell) ? cell[0] : cell);
function textOf(cell, column) {
  if (typeof cell === "number") return FORMATS[column.format](cell);
  return Array.isArray(cell) ? cell[1] : cell;
}

export class Table {
  // A variant has the columns and rows of one grouping. With a link, the cells of the column at
  // `link.place` are buttons that call `link.open(row)`.
  constructor(section, { variants, link }) {
    Object.assign(this, { section, link, query: "" });
    const bar = section.querySelector(".bar");
    const table = add(add(this.section, "div.scroll"), "table");
    this.head = add(add(table, "thead"), "tr");
    this.body = add(table, "tbody");
    this.pager = add(this.section, "div.pager");
    this.count = add(this.pager, "span.count");
    this.previous = addButton(this.pager, "Previous", () => this.showPage(this.page - 1));
    this.next = addButton(this.pager, "Next", () => this.showPage(this.page + 1));

    this.variants = variants;
    this.rowsPerPage = variants.length > 1 || link ? 15 : 8;
    this.choose = variants.length > 1
      ? addChoice(bar, variants, (variant) => this.show(variant))
      : () => this.show(variants[0]);
    if (variants.length > 1 || variants[0].rows.length > this.rowsPerPage) {
      this.input = addSearch(bar, "Search", (query) => this.search(query));
    }
    this.choose(0);
    if (link) addCaption(section, "Click a process to see this page for that process.");
    this.section.classList.toggle(
      "half",
      sumOf(this.columns, ({ isText }) => isText ? 2 : 1) <= HALF_WIDTH,
    );
  }

  show({ columns, rows }) {
    this.rows = this.sorted = rows;
    this.order = null;
    this.columns = columns
      .map((column, place) => ({ ...column, place, isText: column.format === "text" }))
      .filter((column) => rows.some((row) => cellOf(row, column) !== ""));
    this.head.replaceChildren();
    for (const column of this.columns) {
      column.header = add(this.head, column.isText ? "th.text" : "th");
      addButton(column.header, column.heading, () => this.sortBy(column)).title = column.help;
    }
    this.search(this.query);
  }

  // Rows that tie keep the report's order.
  sortBy(column) {
    const isAmount = !column.isText && column.format !== "index";
    this.isDescending = column === this.order ? !this.isDescending : isAmount;
    this.order?.header.removeAttribute("aria-sort");
    this.order = column;
    column.header.setAttribute("aria-sort", this.isDescending ? "descending" : "ascending");
    const compare = column.isText ? compareTexts : (a, b) => figureOf(a) - figureOf(b);
    const sign = this.isDescending ? -1 : 1;
    this.sorted = [...this.rows].sort((a, b) =>
      sign * compare(cellOf(a, column), cellOf(b, column))
    );
    this.largest = isAmount ? maxOf(this.rows, (row) => figureOf(cellOf(row, column))) : 0;
    this.search(this.query);
  }

  search(query) {
    this.query = query;
    const matches = matcherOf(query);
    const texts = this.columns.filter((column) => column.isText);
    const isFound = (row) => matches(texts.map((column) => cellOf(row, column)).join(" "));
    this.found = query ? this.sorted.filter(isFound) : this.sorted;
    this.showPage(0);
  }

  showPage(page) {
    this.page = page;
    const first = page * this.rowsPerPage;
    const shown = this.found.slice(first, first + this.rowsPerPage);
    this.body.replaceChildren();
    for (const row of shown) {
      const line = add(this.body, "tr");
      for (const column of this.columns) this.addCell(line, column, row);
    }
    const [last, all] = [first + shown.length, this.found.length];
    const range = all > shown.length ? `${formatCount(first + 1)} to ${formatCount(last)} of ` : "";
    this.count.textContent = all ? range + countOf(all, "row") : "Nothing matches.";
    this.pager.hidden = !range && !this.query;
    Object.assign(this.previous, { disabled: page === 0, hidden: !range });
    Object.assign(this.next, { disabled: last === all, hidden: !range });
  }

  addCell(line, column, row) {
    const cell = cellOf(row, column);
    if (column.place === this.link?.place) {
      return addButton(add(line, "td.text"), cell, () => this.link.open(row)).classList.add("link");
    }
    if (column.isText) return add(line, "td.text", cell, { title: cell });
    const element = add(line, cell === 0 ? "td.zero" : "td", textOf(cell, column));
    if (column.format === "bytes" && typeof cell === "number") {
      element.title = countOf(cell, "byte");
    }
    if (column === this.order && this.largest > 0) {
      setStyle(element, { "--share": `${(100 * figureOf(cell)) / this.largest}%` }).classList.add(
        "sorted",
      );
    }
  }

  // Turns to the row that has this owner's label, model and subgraph. False if there is none.
  turnTo(owner) {
    const { columns, rows } = this.variants[0];
    const keys = columns.map((column) => column.key);
    const isOwners = (row) =>
      keys.every((key, place) => !(key in owner) || (row[place] ?? "") === owner[key]);
    const row = keys.includes("label") && rows.find(isOwners);
    if (!row) return false;
    this.choose(0);
    if (this.input) this.search(this.input.value = owner.label);
    this.showPage(Math.floor(this.found.indexOf(row) / this.rowsPerPage));
    return true;
  }
}
