// The report engine, as the library sees it. The shim includes no other header of report/.
//
// A report is made in three steps: ReadReport gives a capture's facts, Analyze draws conclusions
// from them, and the Render functions give text.
#pragma once

#include "report/analysis/leaks/measure_verdict.h"
#include "report/model/names.h"
#include "report/read/notes.h"
#include "report/read/python_functions.h"
#include "report/read/read_report.h"
#include "report/render/measure.h"
#include "report/render/views.h"
#include "report/strings/escape.h"
#include "report/strings/setting_text.h"
#include "report/strings/units.h"
