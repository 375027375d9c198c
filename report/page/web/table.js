// A sortable, searchable table. Only one page of rows is ever in the document.

// A column has a `title` and a `value` of a row. One with a `format` holds figures, and the others
// text. It may also have a `help` text, and an `isDefault` that makes it the first order.
class Table {
  constructor(parent, rowsPerPage) {
    this.rowsPerPage = rowsPerPage;
    this.query = "";
    const table = add(parent, "div", "scroll").append("table");
    this.head = table.append("thead").append("tr");
    this.body = table.append("tbody");
    const pager = add(parent, "div", "pager");
    this.count = add(pager, "span", "count");
    this.previous = addButton(pager, "Previous", () => this.showPage(this.page - 1));
    this.next = addButton(pager, "Next", () => this.showPage(this.page + 1));
  }

  // `textOf` gives what a search looks through. Rows that tie keep the order that they have here.
  setRows(columns, rows, textOf) {
    Object.assign(this, { columns, rows, textOf });
    this.head.text("");
    for (const column of columns) {
      const cell = this.head.append("th").datum(column).classed("text", !column.format);
      addButton(cell, column.title, () => this.sortBy(column)).attr("title", column.help);
    }
    this.order = null;
    this.sortBy(columns.find((column) => column.isDefault));
  }

  sortBy(column) {
    this.isDescending = column === this.order ? !this.isDescending : Boolean(column.format);
    this.order = column;
    const direction = this.isDescending ? "descending" : "ascending";
    this.head.selectAll("th").attr("aria-sort", (other) => (other === column ? direction : null));
    const compare = column.format
      ? (a, b) => a - b
      : new Intl.Collator("en", { numeric: true }).compare;
    const sign = this.isDescending ? -1 : 1;
    this.sorted = [...this.rows].sort((a, b) => sign * compare(column.value(a), column.value(b)));
    this.search(this.query);
  }

  search(query) {
    this.query = query;
    const matches = matcherOf(query);
    this.found = query ? this.sorted.filter((row) => matches(this.textOf(row))) : this.sorted;
    this.largest = this.order.format ? d3.max(this.found, this.order.value) : 0;
    this.showPage(0);
  }

  showPage(page) {
    this.page = page;
    const first = page * this.rowsPerPage;
    const shown = this.found.slice(first, first + this.rowsPerPage);
    this.body.text("");
    for (const row of shown) {
      const line = this.body.append("tr");
      for (const column of this.columns) this.fill(line.append("td"), column, column.value(row));
    }
    const [last, all] = [first + shown.length, this.found.length];
    const range = all > shown.length ? `${formatCount(first + 1)} to ${formatCount(last)} of ` : "";
    this.count.text(all ? range + countOf(all, "row") : "Nothing matches.");
    this.previous.property({ disabled: page === 0, hidden: !range });
    this.next.property({ disabled: last === all, hidden: !range });
  }

  fill(cell, column, value) {
    if (!column.format) return cell.classed("text", true).attr("title", value).text(value);
    cell.text(column.format(value)).classed("zero", value === 0);
    if (column.format === formatBytes) cell.attr("title", countOf(value, "byte"));
    if (column === this.order && !column.isIndex && this.largest > 0) {
      cell.classed("sorted", true).style("--share", `${(100 * value) / this.largest}%`);
    }
  }
}

const textColumn = (title, value) => ({ title, value });
const bytesColumn = (title, key, help) => ({
  title,
  help,
  value: (row) => row[key],
  format: formatBytes,
});
const countColumn = (title, key, help) => ({
  ...bytesColumn(title, key, help),
  format: formatCount,
});
