"""The forms of a rehearsal that programs read. Add JSON fields, but never change or drop one."""

from collections.abc import Iterator
from dataclasses import asdict

from lockprobe.diagnosis.migration_findings import MigrationFinding, findings_of
from lockprobe.model.errors import ExitCode
from lockprobe.model.migration import (
    Evidence,
    MigrationCell,
    MigrationResult,
    StatementResult,
    Verdict,
)
from lockprobe.report.junit import Case, Suite, render_junit
from lockprobe.report.migration_details import statement_callout
from lockprobe.report.run_json import Json, document
from lockprobe.sql.shorten import shorten


def migration_json(result: MigrationResult) -> str:
    cells = [
        {
            "engine": cell.server.engine,
            "version": cell.server.version or None,
            "status": cell.status,
            "reason": cell.reason,
            "notes": cell.notes,
            "findings": [_finding(each) for each in findings_of(cell.statements)],
            "statements": [_statement(each) for each in cell.statements],
        }
        for cell in result.cells
    ]
    return document({"passed": bool(result), "notes": result.notes, "cells": cells})


def migration_junit(result: MigrationResult) -> str:
    return render_junit(suite for cell in result.cells for suite in _suites(cell))


def _finding(finding: MigrationFinding) -> Json:
    return {
        "concern": finding.concern,
        "file": finding.first.where.file,
        "lines": [each.where.line for each in finding.statements],
    }


def _statement(each: StatementResult) -> Json:
    return {
        "file": each.where.file,
        "line": each.where.line,
        "sql": each.sql,
        "verdict": each.verdict,
        "error": each.error
        and {key: getattr(each.error, key) for key in ("kind", "code", "message")},
        "reason": each.reason,
        "locks": [asdict(lock) | {"taken_by": str(lock.taken_by)} for lock in each.locks],
        "held_until": each.held_until,
        "blocks": [stop.name for stop in each.blocks],
        "queues": [stop.name for stop in each.queues],
        "timeout": each.timeout and asdict(each.timeout),
        "rewrites": each.rewrites,
        "scans": each.scans,
        "rewritten": each.rewritten,
        "scanned": each.scanned,
        "rows": each.rows,
        "estimate": each.estimate,
        "algorithm": each.algorithm,
        "lock_level": each.lock_level,
        "evidence": {
            "blocks": each.blocks_evidence,
            "queues": Evidence.OBSERVED,
            "rewrites": each.work_evidence,
            "scans": each.work_evidence,
        },
        "failing": [{"name": one.name, "message": one.error.message} for one in each.failing],
        "problems": [asdict(problem) for problem in each.problems],
        "acceptance": each.acceptance,
    }


def _suites(cell: MigrationCell) -> Iterator[Suite]:
    for file in dict.fromkeys(each.where.file for each in cell.statements):
        cases = [_case(each) for each in cell.statements if each.where.file == file]
        yield Suite(f"{file} on {cell.server}", file, cases)
    if cell.reason:
        yield Suite(str(cell.server), "", [Case("rehearsal", "error", cell.reason)])


def _case(statement: StatementResult) -> Case:
    name = f"line {statement.where.line}: {shorten(statement.sql, 80)}"
    if statement.verdict is Verdict.SKIPPED:
        return Case(name, "skipped", statement.reason or "")
    if statement.exit_code is ExitCode.OK:
        return Case(name)
    messages = [problem.message for problem in statement.open_problems]
    message = statement.error.message if statement.error else " ".join(messages)
    return Case(
        name,
        "failure" if statement.exit_code is ExitCode.GATE_FAILED else "error",
        message or "The rehearsal ended before this statement.",
        [statement_callout(statement)],
    )
