"""`dq explain`"""

from __future__ import annotations

import argparse
from typing import Any

from python_gate import cli
from python_gate.contract import Contract, Project
from python_gate.errors import ContractError
from python_gate.outputs.guards import guards, lending, summary, tally


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", nargs="?", help="a source table or a model (default: every source)")
    cli.command(parser, run, "dq explain shop.orders", as_json=True)


def run(args: argparse.Namespace) -> int:
    gate = cli.open_gate(args)
    project = gate.project
    if args.table:
        contract = project.tables.get(args.table) or project.source(args.table)
        if fault := gate.faults().get(contract.name):
            raise ContractError(fault)
        cli.show(args, _in_full(project, contract), _document(contract))
        return 0
    faults = gate.faults()
    sources = sorted((table for table in project.tables.values() if table.kind == "source"), key=lambda each: each.name)
    lines = [f"{table.name}: {_in_short(table, table.name in faults)}" for table in sources]
    lines += [f"{summary(project)}.", *faults.values()]
    cli.show(args, "\n".join(lines), {"sources": [*map(_document, sources)], "faults": faults})
    return ContractError.exit_code if faults else 0


def _in_short(contract: Contract, is_faulty: bool) -> str:
    if is_faulty:
        return "FAULTY"
    return "not served" if contract.unserved else tally(guards(contract))


def _in_full(project: Project, contract: Contract) -> str:
    found = guards(contract)
    return "\n".join([f"{contract.name}: {tally(found)}", *map(str, found), *lending(project, contract)])


def _document(contract: Contract) -> dict[str, Any]:
    models = [{"name": model.name, "lends": True, "reason": None} for model in contract.models]
    models += [{"name": name, "lends": False, "reason": reason} for name, reason in contract.other_models]
    tests = [guard.to_dict() for guard in guards(contract)]
    return {"table": contract.name, "tests": tests, "models": models, "unserved": contract.unserved}
