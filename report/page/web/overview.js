// What stands above and below the tabs: what ran, the four answers, and the notes.

import {
  add,
  addCode,
  addNotice,
  data,
  document,
  find,
  formatTime,
  run,
  setStyle,
} from "./common.js";
import { drawHistory } from "./history.js";

const ENDING_TONES = { exit: "good", running: "warning", snapshot: "warning", killed: "bad" };

export function drawHeader() {
  const { report, words } = data;
  document.title = `${words.program} · tfmon`;
  find("h1").textContent = words.program;
  const ending = words.ending.replace(/^(is|was) /, "") + (report.paused ? ", paused" : "");
  add(find("h1"), `span.${ENDING_TONES[report.ended]}`, ending, { id: "ended" });
  const duration = report.ended !== "snapshot" && formatTime(report.seconds * 1e9);
  const facts = [words.label, `pid ${report.pid}`, duration, words.introduction];
  find("#facts").textContent = facts.filter(Boolean).join(" · ");
}

function addAnswerTable(parent, { columns, rows }) {
  const table = add(add(parent, "div.scroll"), "table");
  const places = [...columns.keys()].filter((place) => rows.some((row) => row[place]));
  const nameOf = (tag, place) => columns[place].isText ? `${tag}.text` : tag;
  const head = add(add(table, "thead"), "tr");
  for (const place of places) add(head, nameOf("th", place), columns[place].heading);
  const body = add(table, "tbody");
  for (const row of rows) {
    const line = add(body, "tr");
    for (const place of places) {
      // The log draws the share beside it as a row of marks.
      const isBar = rows.some((other) => /^#+$/.test(other[place]));
      if (isBar) setStyle(add(line, "td.share"), { "--share": row[place - 1] });
      else add(line, nameOf("td", place), row[place]);
    }
  }
}

// Gives a promise if the statement is a chart.
function addStatement(card, { kind, tone, text, table, history }) {
  if (history) return drawHistory(card, history);
  if (kind === "table") addAnswerTable(card, table);
  else if (kind === "command") addCode(card, text);
  else if (kind === "code") add(card, "pre.source", text);
  else add(card, `p.${tone}`, text.replace(/(\d) ([kMGT]?B)\b/g, "$1\u00a0$2"));
}

// The answers are the log's own. They stand in two columns, to be read down and then across.
export async function drawAnswers(parent) {
  parent.ariaBusy = true;
  const columns = data.answers.slice(0, 2).map(() => add(parent, "div"));
  const charts = data.answers.flatMap(({ question, statements }, index) => {
    const card = add(columns[index < 2 ? 0 : 1], "section.answer");
    add(card, "h2", question);
    return statements.map((statement) => addStatement(card, statement));
  });
  await Promise.all(charts);
  parent.ariaBusy = false;
}

export function drawNotices(parent, notices) {
  for (const { tone, text } of notices) addNotice(parent, tone, text);
}

export function drawFooter(footer) {
  const started = new Date(data.report.started_unix_seconds * 1000).toUTCString();
  for (const line of data.words.process) add(footer, "p", line);
  add(footer, "p", `Started ${started}. 1 MB is 1,000,000 bytes. Page by tfmon ${run.version}.`);
}
