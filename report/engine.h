// The report engine, as the library sees it. The shim includes no other header of report/.
//
// A report is made in three steps:
//
//   Snapshot snapshot(tables, &ledger);
//   auto facts = ReadFacts(snapshot, true);    // What the capture says.
//   auto report = Analyze(std::move(*facts));  // Adds the verdict, findings, remedies and notes.
//   std::string text = RenderLog(*report);     // Or RenderCsv, RenderJson, RenderOneLine.
//
// The library also shares the command's reading of settings, and its escaping and units.
#pragma once

#include "report/analysis/analyze.h"
#include "report/analysis/applied.h"
#include "report/analysis/leaks/leaks.h"
#include "report/model/names.h"
#include "report/read/read_facts.h"
#include "report/render/views.h"
#include "report/strings/escape.h"
#include "report/strings/setting_text.h"
#include "report/strings/units.h"
